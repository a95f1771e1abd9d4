tpcheck_layer(core . PUBLIC fmt::fmt TBB::tbb)
