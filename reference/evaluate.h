#pragma once

#include <array>
#include <map>
#include <vector>

#include "numeric/interval.h"
#include "program/case.h"
#include "reference/row.h"
#include "reference/scope.h"
#include "reference/window.h"

// The first tier of the reference: whole tensors, with ends that are doubles.
namespace tpcheck::reference {

// One stored element. An undefined one is NaN.
template <class Real = double>
Interval<Real> enclose(const Tensor& tensor, int64_t index) {
  if (tensor.undefined() != nullptr && (*tensor.undefined())[index]) return nothing<Real>(kNotANumber);
  if (tensor.type() == Scalar::I64) return enclose_integer<Real>(static_cast<int64_t>(tensor.bits(index)));
  return point<Real>(tensor.value(index));
}

Grid<Enclosure> enclose(const Tensor& tensor);
Grid<Enclosure> enclose(const Tensor& tensor, const Window& window);

// The tensor that is the ideal of an input or param in a case.
const Tensor& ideal_leaf(const Case& input, int tensor);

using Chunks = std::array<RowView<double>, 3>;

// Calls `body(begin, chunks)` on the threads for each chunk of up to three grids broadcast to `shape`.
void for_each_chunk(const std::vector<Grid<Enclosure>>& grids, const Shape& shape,
                    const std::function<void(int64_t, const Chunks&)>& body);

// Encloses the exact result of a node that is no Leaf, for all operands within the enclosures.
Grid<Enclosure> evaluate(const Program& program, const Node& node, const std::vector<Grid<Enclosure>>& operands,
                         const Scope& scope);
// The same in a window of these extents, from the operands' windows. See tiles.h.
Grid<Enclosure> evaluate(const Program& program, const Node& node, const std::vector<Grid<Enclosure>>& operands,
                         const Scope& scope, const Extents& extents);

// Encloses the ideal of each of `nodes` in the first step of a case.
std::map<NodeId, Grid<Enclosure>> evaluate(const Program& program, const Case& input, const std::vector<NodeId>& nodes);

}  // namespace tpcheck::reference
