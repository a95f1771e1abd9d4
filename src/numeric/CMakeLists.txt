tpcheck_layer(numeric . PUBLIC tpcheck_core PkgConfig::highway PkgConfig::mpfr Boost::headers PRIVATE PkgConfig::sleef)
