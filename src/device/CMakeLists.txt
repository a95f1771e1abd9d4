tpcheck_layer(device . PUBLIC tpcheck_program tpcheck_ptx PRIVATE ${CMAKE_DL_LIBS})
