execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS binding/*.cpp)
nanobind_add_module(tpcheck_python NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(tpcheck_python PRIVATE tpcheck_cli)
# A group names its files by absolute paths, which nanobind's messages would carry into the wheel.
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD OFF)
set_target_properties(tpcheck_python PROPERTIES OUTPUT_NAME _core)

add_executable(tpcheck_launcher launcher/main.cpp)
set_target_properties(tpcheck_launcher PROPERTIES OUTPUT_NAME tpcheck)
target_compile_definitions(tpcheck_launcher PRIVATE
  TPCHECK_PYTHON_NAME="python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}")

if(SKBUILD)
  install(TARGETS tpcheck_python DESTINATION tpcheck)
  install(TARGETS tpcheck DESTINATION tpcheck/bin)
  install(TARGETS tpcheck_launcher DESTINATION ${SKBUILD_SCRIPTS_DIR})
  # scripts/build-wheel gathers them.
  if(EXISTS "${TPCHECK_LICENSES}")
    install(DIRECTORY ${TPCHECK_LICENSES}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses)
  endif()
else()
  # For PYTHONPATH=python.
  set_target_properties(tpcheck_python PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/tpcheck)
endif()
