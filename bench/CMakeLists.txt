add_executable(tpcheck_bench main.cpp)
target_link_libraries(tpcheck_bench PRIVATE tpcheck_commands PkgConfig::openblas)
set_target_properties(tpcheck_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
