tpcheck_layer(data . PUBLIC tpcheck_numeric PRIVATE nlohmann_json::nlohmann_json)
tpcheck_file_options("-O3;-fno-trapping-math" block_quantizers.cpp encoded.cpp)
