# Python reads its options with the same code.
add_library(tpcheck_cli STATIC arguments.cpp execute.cpp progress.cpp report_files.cpp)
target_link_libraries(tpcheck_cli PUBLIC tpcheck_commands PRIVATE CLI11::CLI11)

add_executable(tpcheck main.cpp)
target_link_libraries(tpcheck PRIVATE tpcheck_cli)
set_target_properties(tpcheck PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
