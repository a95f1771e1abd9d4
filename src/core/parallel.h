#pragma once

#include <cstdint>
#include <functional>

namespace tpcheck {

// Calls `body(begin, end)` on the threads for consecutive parts of [0, count), each `grain` long except the last.
// The parts do not depend on the number of threads.
void parallel_for(int64_t count, int64_t grain, const std::function<void(int64_t, int64_t)>& body);

}  // namespace tpcheck
