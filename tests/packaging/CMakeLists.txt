# The tests that need Python's packages. `ctest --label-exclude python` leaves them out.
add_test(NAME wheel COMMAND ${PROJECT_SOURCE_DIR}/scripts/build-wheel)
set_tests_properties(wheel PROPERTIES FIXTURES_SETUP wheel LABELS python COST 1000)

function(tpcheck_python_tests name path cost)
  add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/scripts/test-wheel ${PROJECT_SOURCE_DIR}/tests/${path} -ra)
  set_tests_properties(${name} PROPERTIES FIXTURES_REQUIRED wheel LABELS python COST ${cost}
    ENVIRONMENT "OMP_NUM_THREADS=1;TPCHECK_BUILD=${PROJECT_BINARY_DIR}")
endfunction()

tpcheck_python_tests(python python 900)
tpcheck_python_tests(packaging packaging 800)
add_dependencies(tests tpcheck tpcheck_api)

# test_cmake_package.py builds this against the installed library. The target gives clang-tidy and editors its flags.
add_library(test_api OBJECT project/api_test.cpp)
target_link_libraries(test_api PRIVATE tpcheck::tpcheck Catch2::Catch2)
target_compile_definitions(test_api PRIVATE PROGRAMS="project")
