# Defines the library tpcheck_NAME from the .cpp files under FOLDER. The other arguments go to target_link_libraries.
function(tpcheck_layer name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/*.cpp)
  add_library(tpcheck_${name} STATIC ${sources})
  target_include_directories(tpcheck_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR})
  target_link_libraries(tpcheck_${name} ${ARGN})
endfunction()

# Lets a target include NAME, which has a pair of string literals for each file: its name and its text.
function(tpcheck_embed target name)
  foreach(file ${ARGN})
    cmake_path(GET file FILENAME key)
    file(READ ${file} text)
    string(APPEND pairs "{\"${key}\", R\"embedded(${text})embedded\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT ${name} CONTENT "@pairs@" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  target_include_directories(${target} SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()
