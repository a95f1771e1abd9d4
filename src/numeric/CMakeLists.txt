tpcheck_layer(numeric . PUBLIC tpcheck_core PkgConfig::highway PkgConfig::mpfr Boost::headers PRIVATE PkgConfig::sleef)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  tpcheck_file_options("-mavx2;-mfma" library_avx2.cpp)
  tpcheck_file_options(-mavx512f library_avx512.cpp)
endif()
# Loops with comparisons of floats become vectors only where exception flags need not be kept.
tpcheck_file_options("-O3;-fno-trapping-math" block_packing.cpp tensor_core_tile.cpp)
