cmake_minimum_required(VERSION 3.25)
project(tpcheck VERSION 0.7.0 LANGUAGES CXX)

option(TPCHECK_PYTHON_MODULE "Define the target of Python's extension module, which needs nanobind" OFF)
option(TPCHECK_TESTS "Define the test and benchmark targets" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Position-independent code inlines no function that it exports, and an exported one can clash inside a host process.
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")

# Files that are compiled together parse their headers once. So each file's own names must differ within its target.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile a target's files in groups")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12 CACHE STRING "Files in a group, or 0 for all")
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)

# Enclosures and the executor rely on every floating-point operation rounding exactly as written.
add_compile_options(-ffp-contract=off -fno-math-errno)
# -Werror=switch makes an operation without its entry in some family a compile error.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Werror=switch)

# With paths from the root of the tree, every checkout and every build of a wheel shares one cache.
find_program(TPCHECK_CCACHE ccache)
if(TPCHECK_CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${TPCHECK_CCACHE})
endif()
# An installed copy finds the libraries that it was linked with, wherever they are.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

include(cmake/dependencies.cmake)
include(cmake/layer.cmake)
include(cmake/sanitizers.cmake)

# Each layer imports only layers above it.
add_subdirectory(src/core)
add_subdirectory(src/numeric)
add_subdirectory(src/data)
add_subdirectory(src/program)
add_subdirectory(src/ptx)
add_subdirectory(src/device)
add_subdirectory(reference)
add_subdirectory(kernels/cuda)
add_subdirectory(kernels/rdu)
add_subdirectory(checkers)
add_subdirectory(cli)

if(TPCHECK_PYTHON_MODULE)
  add_subdirectory(python)
endif()
if(NOT SKBUILD)
  add_subdirectory(api)
  include(cmake/install.cmake)
endif()

if(TPCHECK_TESTS)
  enable_testing()
  add_subdirectory(tests EXCLUDE_FROM_ALL)
  add_subdirectory(bench EXCLUDE_FROM_ALL)
endif()
