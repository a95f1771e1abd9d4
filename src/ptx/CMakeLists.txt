tpcheck_layer(ptx . PUBLIC tpcheck_numeric)
