tpcheck_layer(data . PUBLIC tpcheck_numeric PRIVATE nlohmann_json::nlohmann_json)
