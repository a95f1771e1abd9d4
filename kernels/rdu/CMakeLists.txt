tpcheck_layer(rdu . PUBLIC tpcheck_device Boost::headers)
tpcheck_file_options("-O3;-fopenmp-simd" machine/matrix_unit.cpp machine/transfer.cpp)
