# Compiles tests/ptx/kernels/SOURCE.cu to NAME.ptx, which the tests load. The other arguments are nvcc's flags.
set(test_ptx_folder ${CMAKE_CURRENT_BINARY_DIR}/ptx)
file(MAKE_DIRECTORY ${test_ptx_folder})
function(tpcheck_test_kernels name source)
  set(path ${CMAKE_CURRENT_SOURCE_DIR}/ptx/kernels/${source}.cu)
  add_custom_command(
    OUTPUT ${test_ptx_folder}/${name}.ptx
    COMMAND ${TPCHECK_NVCC} -ptx -std=c++20 -arch=compute_80 ${ARGN} ${path} -o ${test_ptx_folder}/${name}.ptx
    DEPENDS ${path}
    VERBATIM)
  target_sources(test_ptx PRIVATE ${test_ptx_folder}/${name}.ptx)
endfunction()

tpcheck_test_kernels(programs programs -lineinfo)
tpcheck_test_kernels(programs_debug programs -G)
tpcheck_test_kernels(faults faults -lineinfo)
tpcheck_test_kernels(faults_debug faults -G)
tpcheck_test_kernels(races races -lineinfo)
tpcheck_test_kernels(races_debug races -G)
tpcheck_test_kernels(math math)
tpcheck_test_kernels(math_fast math --use_fast_math)
tpcheck_test_kernels(matrices matrices)
target_compile_definitions(test_ptx PRIVATE TPCHECK_TEST_PTX="${test_ptx_folder}")
