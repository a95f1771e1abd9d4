#pragma once

#include <array>

#include "numeric/enclosure_rows.h"
#include "program/program.h"

namespace tpcheck::reference {

// What `elementwise` gives for up to kChunk cells, or nearly, with the common functions and operands in vectors.
void elementwise_each(const Node& node, const std::array<Enclosures, 3>& operands, Enclosure* results);

}  // namespace tpcheck::reference
