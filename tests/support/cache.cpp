// Tests, and the programs that they start, keep compiled kernels in the build folder and not in the user's cache.
#include <cstdlib>

namespace {

[[maybe_unused]] const int kStatus = setenv("TPCHECK_CACHE", TPCHECK_TEST_CACHE, 1);

}  // namespace
