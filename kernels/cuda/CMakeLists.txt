tpcheck_layer(kernels . PUBLIC tpcheck_device)

# Each family of built-in kernels is one .cu file. Its PTX for sm_80 serves every target, and is embedded as text.
# --fmad=false keeps each rounding where the source has it.
file(GLOB kernel_sources CONFIGURE_DEPENDS device/*.cu)
foreach(source ${kernel_sources})
  cmake_path(GET source STEM family)
  add_custom_command(
    OUTPUT ${family}.ptx
    COMMAND ${TPCHECK_NVCC} -ptx -std=c++20 -arch=compute_80 --fmad=false -I${PROJECT_SOURCE_DIR}
            -I${PROJECT_SOURCE_DIR}/src -MMD -MF ${family}.d ${source} -o ${CMAKE_CURRENT_BINARY_DIR}/${family}.ptx
    DEPENDS ${source}
    DEPFILE ${family}.d
    VERBATIM)
  list(APPEND ptx_files ${family}.ptx)
endforeach()

add_custom_command(
  OUTPUT embedded_ptx.cpp
  COMMAND ${CMAKE_COMMAND} "-DFILES=${ptx_files}" -DOUTPUT=embedded_ptx.cpp -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS ${ptx_files} embed.cmake
  VERBATIM)
target_sources(tpcheck_kernels PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded_ptx.cpp)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/embedded_ptx.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
