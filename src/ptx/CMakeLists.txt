tpcheck_layer(ptx . PUBLIC tpcheck_numeric PRIVATE PkgConfig::sleef)
# Loops with comparisons of floats become vectors only where exception flags need not be kept.
target_compile_options(tpcheck_ptx PRIVATE -fno-trapping-math)
