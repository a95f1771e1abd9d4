#include "reference/attention.h"

#include "core/arithmetic.h"
#include "program/algebra.h"
#include "reference/layout.h"
#include "reference/matmul.h"

namespace tpcheck::reference {
namespace {

// Enough queries to repay reading k and v for them.
constexpr int64_t kBlockRows = 64;
// What a score costs in a proof, in cells of any other node.
constexpr int64_t kCellsPerScore = 16;

// A matrix product would multiply a hidden NaN by its weight of zero, so values that may not be finite are added one by
// one.
Grid<Enclosure> products(const AttentionScores& scores, const Grid<Enclosure>& v) {
  const int64_t rows = scores.weights.shape()[0];
  const int64_t keys = v.shape()[0];
  const int64_t columns = v.shape()[1];
  const auto finite_part = [](const Enclosure& x) { return is_finite(x) ? x : point(0); };
  const Extents extents = {scores.weights.extents()[0], v.extents()[1]};
  if (is_finite(hull_of(v.cells()))) return matmul(scores.weights, v, extents);
  Grid<Enclosure> sums = matmul(scores.weights, map_cells(v.extents(), finite_part, v), extents);
  for (int64_t cell = 0; cell < v.size(); ++cell) {
    if (is_finite(v[cell])) continue;
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t score = row * keys + cell / columns;
      if (!may_be_visible(scores.biases[score])) continue;
      Enclosure& sum = sums[row * columns + cell % columns];
      sum = sum + times(contribution(scores.weights[score], v[cell], scores.biases[score]), scores.copies());
    }
  }
  return sums;
}

// As `logit`, for a row. The `buffer` has two rows, and the scale all along the first.
void find_logits(Enclosures dots, Enclosures biases, bool adds_biases, Row<double>& buffer, Enclosure* logits) {
  const std::span<Enclosure> scaled = std::span(buffer).last(dots.size());
  multiply_each(dots, Enclosures(buffer).first(dots.size()), adds_biases ? scaled.data() : logits);
  if (adds_biases) add_each(scaled, biases, logits);
  for (size_t key = 0; key < dots.size(); ++key) {
    if (!is_finite(biases[key])) logits[key] = logit(dots[key], buffer[0], biases[key]);
  }
}

}  // namespace

// The weights sum to 1, which their intervals forget: an output lies among its column's values.
Grid<Enclosure> weighted_sums(const AttentionScores& scores, const Grid<Enclosure>& v) {
  Grid<Enclosure> sums = products(scores, v);
  const Grid<Enclosure> columns = collapsed(v, 0);
  for (int64_t cell = 0; cell < sums.size(); ++cell) {
    const Enclosure& column = columns[cell % columns.size()];
    const Enclosure range = scores.may_be_empty[cell / columns.size()] ? hull(column, point(0)) : column;
    sums[cell] = restricted(sums[cell], range.lo, range.hi);
  }
  return sums;
}

int64_t first_of_matrix(const Shape& operand, const Shape& result, const Shape& at) {
  const size_t batch_rank = result.size() - 2;
  int64_t matrix = 0;
  for (size_t axis = 0; axis < batch_rank; ++axis) {
    matrix = matrix * operand[axis] + at[axis] * operand[axis] / result[axis];
  }
  return matrix * operand[batch_rank] * operand.back();
}

AttentionBlocks::AttentionBlocks(const Program& program, const Node& node, const std::vector<Shape>& stored,
                                 const Scope& scope)
    : extents_(scope.extents(node.shape)),
      shape_(extents_.size(), 1),
      query_axis_(static_cast<int>(extents_.size()) - 2),
      keys_(scope.extents(program.nodes[node.operands[kKeys]].shape)[query_axis_]),
      has_bool_mask_(has_bool_mask(program, node)) {
  if (std::get<op::Attention>(node.operation).causal) {
    lookahead_ = (program.nodes[node.operands[kKeys]].shape[query_axis_] - node.shape[query_axis_]).extent(scope.box);
  }
  shape_.back() = stored[kValues].back();

  // Gives an axis a cell for each element if an operand has, unless its length varies or that is too many scores.
  int64_t scores = kCellsPerScore;
  const auto cells_along = [&](Extent length, std::initializer_list<std::pair<AttentionOperand, int>> places) {
    std::vector<std::pair<AttentionOperand, int>> detailed;
    std::copy_if(places.begin(), places.end(), std::back_inserter(detailed), [&](const auto& place) {
      return place.first < stored.size() && stored[place.first][place.second] > 1;
    });
    if (detailed.empty() || !length.fixed() || !scope.admits({scores, length.hi})) {
      merged_axes_.insert(merged_axes_.end(), detailed.begin(), detailed.end());
      return int64_t{1};
    }
    scores *= length.hi;
    return length.hi;
  };
  key_cells_ = cells_along(keys_, {{kKeys, query_axis_}, {kValues, query_axis_}, {kMask, query_axis_ + 1}});
  for (int axis = 0; axis < query_axis_; ++axis) {
    shape_[axis] = cells_along(extents_[axis], {{kQueries, axis}, {kKeys, axis}, {kValues, axis}, {kMask, axis}});
  }
  shape_[query_axis_] = cells_along(extents_[query_axis_], {{kQueries, query_axis_}, {kMask, query_axis_}});
}

void AttentionBlocks::for_each(const std::function<void(const AttentionBlock&, int64_t)>& body) const {
  const int64_t rows = shape_[query_axis_];
  const int64_t per_matrix = count_parts(rows, kBlockRows);
  const int64_t matrices = element_count(shape_) / (rows * shape_.back());
  parallel_for(matrices * per_matrix, 1, [&](int64_t number, int64_t) {
    const int64_t first_row = number % per_matrix * kBlockRows;
    const int64_t first_cell = (number / per_matrix * rows + first_row) * shape_.back();
    AttentionBlock block = {coordinates(shape_, first_cell), std::min(kBlockRows, rows - first_row), key_cells_};
    if (lookahead_ && rows > 1)
      block.keys = std::clamp<int64_t>(first_row + block.rows + lookahead_->hi, 1, key_cells_);
    body(block, first_cell);
  });
}

AttentionScores AttentionBlocks::scores(const AttentionBlock& block, const std::vector<Grid<Enclosure>>& parts) const {
  const Extents extents = {parts[kQueries].extents()[0], parts[kKeys].extents()[1]};
  const Shape shape = {block.rows, block.keys};
  AttentionScores scores = {.dots = matmul(parts[kQueries], parts[kKeys], extents),
                            .biases = {extents, shape},
                            .logits = {extents, shape},
                            .may_be_empty = std::vector<bool>(block.rows, true)};
  const bool has_mask = parts.size() > kMask;
  const int64_t copies = scores.copies().hi;
  Row<double> buffer(2 * block.keys, parts[kScale][0]);
  for (int64_t row = 0; row < block.rows; ++row) {
    const int64_t first_query = block.at[query_axis_] + row;
    const int64_t last_query = shape_[query_axis_] == 1 ? extents_[query_axis_].hi - 1 : first_query;
    const Enclosures dots = scores.dots.cells().subspan(row * block.keys, block.keys);
    const std::span biases(&scores.biases[row * block.keys], block.keys);
    if (!has_mask) std::ranges::fill(biases, point(0));
    for (int64_t key = 0; has_mask && key < block.keys; ++key) {
      const Enclosure& mask = parts[kMask][row * block.keys + key];
      biases[key] = has_bool_mask_ ? hidden_unless(mask) : mask;
    }
    // The cells whose first key is surely seen, and those whose keys all are.
    const auto seen = [&](int64_t keys) {
      return lookahead_ ? std::clamp<int64_t>(first_query + lookahead_->lo + 2 - keys, 0, block.keys) : block.keys;
    };
    for (int64_t key = 0; key < seen(1) && scores.may_be_empty[row]; ++key)
      scores.may_be_empty[row] = !is_finite(biases[key]) || !is_finite(dots[key]) || !is_finite(buffer[0]);
    for (int64_t key = seen(copies); key < block.keys; ++key)
      biases[key] = hidden_unless(truth<double>(true, key <= last_query + lookahead_->hi, kNoSpecial), biases[key]);
    find_logits(dots, biases, has_mask, buffer, &scores.logits[row * block.keys]);
  }
  scores.weights = normalize_rows({}, scores.logits, extents);
  return scores;
}

Grid<Enclosure> attention(const Program& program, const Node& node, const std::vector<Grid<Enclosure>>& operands,
                          const Scope& scope) {
  const auto shape_of = [](const Grid<Enclosure>& operand) { return operand.shape(); };
  const AttentionBlocks blocks(program, node, each(shape_of, operands), scope);
  const std::vector<Grid<Enclosure>> merged = blocks.merged(operands);
  return blocks.map<Enclosure>([&](const AttentionBlock& block) {
    const std::vector<Grid<Enclosure>> parts = blocks.cut(block, merged);
    return weighted_sums(blocks.scores(block, parts), parts[kValues]);
  });
}

}  // namespace tpcheck::reference
