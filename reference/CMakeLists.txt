tpcheck_layer(reference . PUBLIC tpcheck_program)
