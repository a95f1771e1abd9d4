tpcheck_layer(program . PUBLIC tpcheck_data)
