tpcheck_layer(device . PUBLIC tpcheck_program tpcheck_ptx PRIVATE nlohmann_json::nlohmann_json Boost::headers ${CMAKE_DL_LIBS})

# driver.h declares the driver's C functions with types of its own, which have the same layout but other names.
if(TPCHECK_SANITIZER)
  target_compile_options(tpcheck_device PRIVATE -fno-sanitize=function)
endif()

# A wheel is built in a temporary folder or on another machine, so it remembers no path.
if(SKBUILD)
  set(paths TPCHECK_NVCC="" TPCHECK_TOOLS="")
else()
  set(paths TPCHECK_NVCC="${TPCHECK_NVCC}" TPCHECK_TOOLS="${PROJECT_SOURCE_DIR}/.tools")
endif()
set_source_files_properties(tools.cpp PROPERTIES COMPILE_DEFINITIONS "${paths}")

file(GLOB triton_driver CONFIGURE_DEPENDS tpcheck_triton/*.py)
tpcheck_embed(tpcheck_device triton_driver.inc ${triton_driver})
