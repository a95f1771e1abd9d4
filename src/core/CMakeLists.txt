tpcheck_layer(core . PUBLIC fmt::fmt TBB::tbb PRIVATE Boost::headers)
if(TPCHECK_SANITIZER STREQUAL "thread")
  # See handover.h.
  set_source_files_properties(parallel.cpp pipeline.cpp
                              PROPERTIES COMPILE_OPTIONS "-fno-sanitize=thread;-DTPCHECK_THREAD_SANITIZER")
endif()
