tpcheck_layer(ptx . PUBLIC tpcheck_numeric PRIVATE PkgConfig::sleef)
# Loops with comparisons of floats become vectors only where exception flags need not be kept. A loop over a warp's
# lanes is then two or four vectors long, and is best unrolled. Vectors in the scalar code around it only slow it.
target_compile_options(tpcheck_ptx PRIVATE -fno-trapping-math -fno-tree-slp-vectorize $<$<CXX_COMPILER_ID:GNU>:-fpeel-loops>)
# Threading would make branches of the selections in those loops.
target_compile_options(tpcheck_ptx PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-thread-jumps>)
# GCC would copy and clear 16 bytes at a time, and a wider load of those bytes then waits for the stores.
include(CheckCXXCompilerFlag)
check_cxx_compiler_flag(-mmove-max=512 TPCHECK_HAS_WIDE_MOVES)
if(TPCHECK_HAS_WIDE_MOVES)
  target_compile_options(tpcheck_ptx PRIVATE -mmove-max=512 -mstore-max=512)
endif()
# Where rows are written, GCC would make a loop that copies one into a memcpy, which takes it through the stack.
file(GLOB handlers instructions/*.cpp)
set_source_files_properties(${handlers} block.cpp definedness.cpp frames.cpp warp.cpp
                            races/clock.cpp races/detector.cpp races/idle_writes.cpp races/ordering.cpp
                            PROPERTIES COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fno-tree-loop-distribute-patterns>)
