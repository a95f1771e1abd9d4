tpcheck_layer(ptx . PUBLIC tpcheck_numeric PRIVATE PkgConfig::sleef)

# Loops with comparisons of floats become vectors only where exception flags need not be kept. A loop over a warp's
# lanes is then two or four vectors long, and is best unrolled. Vectors in the scalar code around it only slow it.
set(options -fno-trapping-math -fno-tree-slp-vectorize $<$<CXX_COMPILER_ID:GNU>:-fpeel-loops>)
tpcheck_precompiled(ptx_headers)
target_compile_options(ptx_headers PRIVATE ${options})
target_compile_options(tpcheck_ptx PRIVATE ${options})
set_target_properties(tpcheck_ptx PROPERTIES PRECOMPILE_HEADERS_REUSE_FROM ptx_headers)

# Where rows are written, GCC would make a loop that copies one into a memcpy, which takes it through the stack.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  file(GLOB handlers instructions/*.cpp)
  tpcheck_file_options(-fno-tree-loop-distribute-patterns ${handlers} definedness.cpp warp.cpp
                       races/clock.cpp races/detector.cpp races/idle_writes.cpp races/ordering.cpp)
endif()
