#pragma once

#include <memory>

#include "device/target.h"

namespace tpcheck::test {

// Runs each case on a kernel that the plan permits, drawn from the case's choice seed. It shows every node, in f64.
std::unique_ptr<Target> make_emulator(const Program& program);

// The emulator computes in doubles, wraps integers at 32 bits, and has no integer powers.
bool can_emulate(const Program& program);

}  // namespace tpcheck::test
