add_executable(tpcheck_bench main.cpp)
target_link_libraries(tpcheck_bench PRIVATE tpcheck_commands CLI11::CLI11)
set_target_properties(tpcheck_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

file(GLOB mutants CONFIGURE_DEPENDS mutants/*.cpp)
add_executable(tpcheck_mutants ${mutants})
target_link_libraries(tpcheck_mutants PRIVATE tpcheck_commands CLI11::CLI11)
set_target_properties(tpcheck_mutants PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_executable(tpcheck_gpu gpu.cpp)
target_link_libraries(tpcheck_gpu PRIVATE tpcheck_kernels)
set_target_properties(tpcheck_gpu PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
