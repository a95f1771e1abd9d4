# Defines the library tpcheck_NAME from the .cpp files under FOLDER. The other arguments go to target_link_libraries.
function(tpcheck_layer name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/*.cpp)
  add_library(tpcheck_${name} STATIC ${sources})
  target_include_directories(tpcheck_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR})
  target_link_libraries(tpcheck_${name} ${ARGN})
endfunction()
