tpcheck_layer(numeric . PUBLIC tpcheck_core PkgConfig::highway PkgConfig::mpfr Boost::headers PRIVATE PkgConfig::sleef)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  set_source_files_properties(library_avx2.cpp PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
  set_source_files_properties(library_avx512.cpp PROPERTIES COMPILE_OPTIONS "-mavx512f")
endif()
# Loops with comparisons of floats become vectors only where exception flags need not be kept.
set_source_files_properties(block_packing.cpp tensor_core_tile.cpp
                            PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
