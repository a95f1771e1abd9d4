cmake_path(GET TPCHECK_NVCC PARENT_PATH nvcc_folder)
file(GLOB conda_includes ${nvcc_folder}/../targets/*/include)
find_path(TPCHECK_CUDA_INCLUDE cuda.h HINTS ${nvcc_folder}/../include ${conda_includes} REQUIRED)

add_library(mock_driver MODULE driver.cc)
set_target_properties(mock_driver PROPERTIES CXX_VISIBILITY_PRESET default)
target_include_directories(mock_driver SYSTEM PRIVATE ${TPCHECK_CUDA_INCLUDE})
target_link_libraries(mock_driver PRIVATE tpcheck_ptx)

foreach(test test_device test_kernels)
  add_dependencies(${test} mock_driver)
  target_compile_definitions(${test} PRIVATE TPCHECK_MOCK_DRIVER="$<TARGET_FILE:mock_driver>")
endforeach()
