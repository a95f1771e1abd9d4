find_program(TPCHECK_NVCC nvcc PATHS $ENV{CUDA_HOME}/bin /usr/local/cuda/bin REQUIRED DOC "The CUDA compiler")

tpcheck_layer(device . PUBLIC tpcheck_program tpcheck_ptx PRIVATE Boost::headers ${CMAKE_DL_LIBS})
set_source_files_properties(nvcc.cpp PROPERTIES COMPILE_DEFINITIONS TPCHECK_NVCC="${TPCHECK_NVCC}")
