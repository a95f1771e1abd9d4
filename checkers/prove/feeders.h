#pragma once

#include "checkers/prove/splitting.h"

namespace tpcheck {

// Premises about `node` alone, in which splitting has sharpened the chains that feed its other operations, as in
// `sum(x * (1 - x))`. None where that gains little. The effort is in cells.
std::optional<Premises> with_sharper_feeders(const Premises& premises, NodeId node, double effort);

}  // namespace tpcheck
