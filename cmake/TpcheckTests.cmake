# Adds a CTest test, tpcheck.NAME, for each program. `find_package(tpcheck)` includes this file, and so can any project.
#
#   tpcheck_add_tests(PROGRAMS a.tp b.tp [BASELINE report.json] [OPTIONS --target sm_80] [SKIP_UNDECIDED])
#
# Paths are relative to the current source folder, and NAME is a program's path from the top one. An undecided program
# fails, or with SKIP_UNDECIDED is skipped. Failing cases go to tpcheck-out in the current build folder.
function(tpcheck_add_tests)
  cmake_parse_arguments(PARSE_ARGV 0 arg SKIP_UNDECIDED BASELINE "PROGRAMS;OPTIONS")
  if(NOT arg_PROGRAMS OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "use tpcheck_add_tests(PROGRAMS FILE... [BASELINE FILE] [OPTIONS WORD...] [SKIP_UNDECIDED])")
  endif()
  if(TARGET tpcheck::command AND NOT TPCHECK_EXECUTABLE)
    set(TPCHECK_EXECUTABLE tpcheck::command)
  endif()
  find_program(TPCHECK_EXECUTABLE tpcheck HINTS ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../build REQUIRED)
  if(arg_BASELINE)
    list(APPEND arg_OPTIONS --baseline ${arg_BASELINE})
  endif()
  foreach(program IN LISTS arg_PROGRAMS)
    cmake_path(ABSOLUTE_PATH program NORMALIZE OUTPUT_VARIABLE whole)
    cmake_path(RELATIVE_PATH whole BASE_DIRECTORY ${CMAKE_SOURCE_DIR} OUTPUT_VARIABLE name)
    add_test(NAME tpcheck.${name}
      COMMAND ${TPCHECK_EXECUTABLE} check ${program} --out ${CMAKE_CURRENT_BINARY_DIR}/tpcheck-out/${name} ${arg_OPTIONS}
      WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    set_tests_properties(tpcheck.${name} PROPERTIES LABELS tpcheck)
    if(arg_SKIP_UNDECIDED)
      set_tests_properties(tpcheck.${name} PROPERTIES SKIP_RETURN_CODE 3)
    endif()
  endforeach()
endfunction()
