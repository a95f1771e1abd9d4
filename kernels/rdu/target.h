#pragma once

#include <memory>

#include "device/target.h"

namespace tpcheck {

// The built-in tile kernels, on a model of an RDU. A program's own launches play no part. The program must outlive it.
// Starting a run throws InputError where its tensors do not fit the machine.
std::unique_ptr<Target> make_rdu_target(const Program& program, const Rdu& rdu);

}  // namespace tpcheck
