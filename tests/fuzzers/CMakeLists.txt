add_library(fuzz_subjects OBJECT subject.cpp checkpoints.cpp programs.cpp ptx.cpp ../device/probes.cpp)
target_compile_definitions(fuzz_subjects PRIVATE TPCHECK_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(fuzz_subjects PRIVATE -O1)
target_link_libraries(fuzz_subjects PUBLIC tpcheck_device)

tpcheck_tests(fuzzers tests fuzz_subjects)

# scripts/sanitize builds and runs it.
add_executable(fuzzer main.cpp)
target_link_libraries(fuzzer PRIVATE fuzz_subjects)
if(TPCHECK_SANITIZER STREQUAL "fuzzer")
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  foreach(layer core data program ptx)
    target_compile_options(tpcheck_${layer} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
endif()
