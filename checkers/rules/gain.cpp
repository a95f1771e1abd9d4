#include "checkers/rules/gain.h"

#include <numeric>

#include "reference/layout.h"
#include "reference/matmul.h"

namespace tpcheck::rules {
namespace {

// Each halves the exponent of the slack, which starts as the fourth root of the rank.
constexpr int kSquarings = 3;
// In multiply-adds of the Gram matrix: about 0.3 s.
constexpr double kMostWork = 0x1p33;

Grid<Enclosure> transposed(const Grid<Enclosure>& matrices) {
  op::Transpose transpose = {std::vector<int>(matrices.rank())};
  std::iota(transpose.axes.begin(), transpose.axes.end(), 0);
  std::swap(transpose.axes.rbegin()[0], transpose.axes.rbegin()[1]);
  Extents extents = matrices.extents();
  std::swap(extents.rbegin()[0], extents.rbegin()[1]);
  return reference::rearrange(transpose, std::vector{matrices}, extents, {});
}

// No eigenvalue of a square matrix is above its largest sum along a row, or its Frobenius norm.
Mag largest_eigenvalue(const Grid<Enclosure>& squares) {
  const int64_t side = squares.shape().back();
  Mag largest;
  for (int64_t first = 0; first < squares.size(); first += side * side) {
    Mag of_rows;
    Mag energy;
    for (int64_t row = 0; row < side; ++row) {
      Mag sum;
      for (const Enclosure& x : squares.cells().subspan(first + row * side, side)) {
        const Mag size = is_finite(x) ? magnitude(x) : kUnbounded;
        sum += size;
        energy += size * size;
      }
      of_rows = max(of_rows, sum);
    }
    largest = max(largest, min(of_rows, sqrt(energy)));
  }
  return largest;
}

bool reaches_product(const Program& program, NodeId id) {
  std::vector<bool> reached(program.nodes.size());
  reached[id] = true;
  for (size_t later = id + 1; later < reached.size(); ++later) {
    const Node& node = program.nodes[later];
    // A normalisation knows its own norms.
    if (std::holds_alternative<op::Normalize>(node.operation)) continue;
    reached[later] = std::ranges::any_of(node.operands, [&](NodeId operand) { return reached[operand]; });
    if (reached[later] && std::holds_alternative<op::Matmul>(node.operation)) return true;
  }
  return false;
}

bool is_known_matrix(const Grid<Enclosure>& grid) {
  const int64_t side = std::min(grid.shape().rbegin()[0], grid.shape().rbegin()[1]);
  const auto is_narrow = [](const Enclosure& x) { return x.hi - x.lo <= 0x1p-4 * magnitude(x); };
  return side > 1 && static_cast<double>(side) * static_cast<double>(grid.size()) <= kMostWork &&
         std::ranges::all_of(grid.cells(), is_narrow);
}

}  // namespace

// With s that value, s^2 is the largest eigenvalue of the Gram matrix G, and s^(2k) that of G^k.
Mag spectral_norm(const Grid<Enclosure>& matrices) {
  const bool is_wide = matrices.shape().rbegin()[1] <= matrices.shape().back();
  const Grid<Enclosure> other = transposed(matrices);
  Extents extents = matrices.extents();
  extents.rbegin()[0] = extents.rbegin()[1] = extents.rbegin()[is_wide ? 1 : 0];
  Grid<Enclosure> power = reference::matmul(is_wide ? matrices : other, is_wide ? other : matrices, extents);
  Mag best = kUnbounded;
  for (int squarings = 0;; ++squarings) {
    Mag root = largest_eigenvalue(power);
    for (int i = 0; i <= squarings; ++i) root = sqrt(root);
    best = min(best, root);
    if (squarings == kSquarings || !root.bounded()) return best;
    power = reference::matmul(power, power, extents);
  }
}

Gain gain_of(const Step& step) {
  if (!std::holds_alternative<op::Matmul>(step.node.operation)) return {};
  for (const int side : {1, 0}) {
    const Bound& weights = step.operands[side];
    if (!is_known_matrix(weights.ideal) || !reaches_product(step.plan.program, step.id)) continue;
    const Mag ideal = spectral_norm(weights.ideal);
    if (hull_of(weights.drift.cells()).is_zero()) return {side, ideal, 0};
    // A matrix stretches no more than one of greater magnitudes does.
    const auto error = [](const Enclosure&, const Drift& drift) { return point(drift.absolute.value); };
    return {side, ideal, spectral_norm(map_cells(weights.ideal.extents(), error, weights.ideal, weights.drift))};
  }
  return {};
}

}  // namespace tpcheck::rules
