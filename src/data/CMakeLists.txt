tpcheck_layer(data . PUBLIC tpcheck_numeric PRIVATE nlohmann_json::nlohmann_json)
set_source_files_properties(encoded.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
