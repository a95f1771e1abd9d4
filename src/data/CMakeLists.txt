tpcheck_layer(data . PUBLIC tpcheck_numeric PRIVATE nlohmann_json::nlohmann_json)
set_source_files_properties(block_quantizers.cpp encoded.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
