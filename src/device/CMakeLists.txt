find_program(TPCHECK_NVCC nvcc PATHS $ENV{CUDA_HOME}/bin /usr/local/cuda/bin REQUIRED DOC "The CUDA compiler")

tpcheck_layer(device . PUBLIC tpcheck_program tpcheck_ptx PRIVATE nlohmann_json::nlohmann_json Boost::headers ${CMAKE_DL_LIBS})
set_source_files_properties(nvcc.cpp PROPERTIES COMPILE_DEFINITIONS TPCHECK_NVCC="${TPCHECK_NVCC}")

file(GLOB triton_driver CONFIGURE_DEPENDS tpcheck_triton/*.py)
tpcheck_embed(tpcheck_device triton_driver.inc ${triton_driver})
set_source_files_properties(triton.cpp PROPERTIES COMPILE_DEFINITIONS TPCHECK_TOOLS="${PROJECT_SOURCE_DIR}/.tools")
