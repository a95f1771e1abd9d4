tpcheck_layer(rdu . PUBLIC tpcheck_device Boost::headers)
set_source_files_properties(machine/matrix_unit.cpp machine/transfer.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fopenmp-simd")
