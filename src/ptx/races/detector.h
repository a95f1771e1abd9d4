#pragma once

#include <cstdint>

#include "ptx/request.h"

namespace tpcheck::ptx {

// The lanes whose bytes a race has left undefined, and the shadow byte that says so.
struct Spoilt {
  Lanes lanes = 0;
  uint8_t origin = 0;
};

// Each holds an access to a writable region against the earlier ones, and records it. A strong one also acquires or
// releases. A race is a Fault, unless it only spoils a value that can be followed, and may never matter.
Spoilt check_read(Warp& warp, const Instruction& instruction, const Request& request, const Access& access);
// `values` has the bytes that each lane is about to write, `stride` apart. It is null for an atomic operation.
// Returns whether `spoil_contested_bytes` must be called once they are written.
bool check_write(Warp& warp, const Instruction& instruction, const Request& request, const Access& access,
                 const uint8_t* values = nullptr, uint32_t stride = 0);
void spoil_contested_bytes(const Access& access, uint32_t size);

}  // namespace tpcheck::ptx
