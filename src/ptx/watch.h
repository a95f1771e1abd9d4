#pragma once

#include <functional>

#include "ptx/decoder.h"

namespace tpcheck::ptx {

// Calls `decode` for the current statement. Around one that computes floats, it emits instructions that report to the
// launch's Inspection, and that change nothing else.
void decode_watched(Decoder& d, const std::function<void()>& decode);

}  // namespace tpcheck::ptx
