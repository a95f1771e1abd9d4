tpcheck_layer(core . PUBLIC fmt::fmt TBB::tbb PRIVATE Boost::headers)
if(TPCHECK_SANITIZER STREQUAL "thread")
  # See handover.h.
  tpcheck_file_options("-fno-sanitize=thread;-DTPCHECK_THREAD_SANITIZER" parallel.cpp pipeline.cpp)
endif()
