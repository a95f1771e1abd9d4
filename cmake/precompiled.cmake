# Nearly every file includes these headers, so they are compiled once. A user of one must have the same options.
add_custom_target(precompiled)
file(CONFIGURE OUTPUT empty.cpp CONTENT "")

# tpcheck_precompiled(NAME HEADER...) defines the target NAME, for target_precompile_headers(REUSE_FROM).
function(tpcheck_precompiled name)
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/empty.cpp)
  target_link_libraries(${name} PRIVATE fmt::fmt)
  target_precompile_headers(${name} PRIVATE <algorithm> <array> <cmath> <filesystem> <functional> <map> <memory> <mutex>
    <numeric> <optional> <set> <span> <string> <variant> <vector> <fmt/format.h> ${ARGN})
  add_dependencies(precompiled ${name})
endfunction()

tpcheck_precompiled(common_headers)

# tpcheck_file_options(OPTIONS FILE...) compiles some files with more options than their target has.
function(tpcheck_file_options options)
  set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS "${options}" SKIP_PRECOMPILE_HEADERS ON)
endfunction()
