#pragma once

#include <cstdint>

#include "ptx/request.h"

namespace tpcheck::ptx {

// Holds an access to a writable region against the earlier ones, and records it. A strong one also acquires and
// releases. `values` has the bytes that each lane is about to write, `stride` apart; it is null for a read or an
// atomic operation. Throws the Fault of a race.
void check_races(Warp& warp, const Instruction& instruction, const Request& request, const Access& access,
                 const uint8_t* values = nullptr, uint32_t stride = 0);

}  // namespace tpcheck::ptx
