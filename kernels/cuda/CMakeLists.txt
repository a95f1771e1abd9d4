tpcheck_layer(kernels . PUBLIC tpcheck_device)
