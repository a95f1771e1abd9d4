# A project of its own, which knows tpcheck only as an installed package.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

find_package(Catch2 REQUIRED)
find_package(tpcheck REQUIRED)

add_executable(api_test api_test.cpp)
set_target_properties(api_test PROPERTIES CXX_STANDARD 17)
target_compile_options(api_test PRIVATE -Wall -Wextra -Werror)
target_compile_definitions(api_test PRIVATE PROGRAMS="${PROJECT_SOURCE_DIR}")
target_link_libraries(api_test PRIVATE tpcheck::tpcheck Catch2::Catch2WithMain)

enable_testing()
add_test(NAME api COMMAND api_test)
tpcheck_add_tests(PROGRAMS product.tp)
