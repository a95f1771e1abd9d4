add_executable(tpcheck main.cpp progress.cpp report_files.cpp)
target_link_libraries(tpcheck PRIVATE tpcheck_commands CLI11::CLI11)
set_target_properties(tpcheck PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
