find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS binding/*.cpp)
nanobind_add_module(tpcheck_python NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(tpcheck_python PRIVATE tpcheck_cli)
set_target_properties(tpcheck_python PROPERTIES OUTPUT_NAME _core)
if(NOT SKBUILD)
  # For PYTHONPATH=python.
  set_target_properties(tpcheck_python PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/tpcheck)
endif()
