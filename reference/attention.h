#pragma once

#include "reference/elementwise.h"
#include "reference/normalize.h"
#include "reference/scope.h"

// Attention is softmax(scale q k^T + bias) v. A key's bias is what the mask adds to its score, and -inf hides the key:
// its k and v then count for nothing, whatever they hold.
namespace tpcheck::reference {

// The operands of an Attention node.
enum AttentionOperand : uint8_t { kQueries, kKeys, kValues, kScale, kMask };

inline bool has_bool_mask(const Program& program, const Node& node) {
  return node.operands.size() > kMask && program.nodes[node.operands[kMask]].type == Scalar::Bool;
}

// The first cell of the matrix of an operand that serves the result's matrix at `at`. One formula broadcasts a batch
// axis and groups the heads.
int64_t first_of_matrix(const Shape& operand, const Shape& result, const Shape& at);

template <class Real>
Interval<Real> hidden_unless(const Interval<Real>& condition, const Interval<Real>& bias = point<Real>(0)) {
  return choice(condition, bias, nothing<Real>(kMinusInfinity));
}

template <class Real>
bool may_be_visible(const Interval<Real>& bias) {
  return has_reals(bias) || may_be(bias, kPlusInfinity | kNotANumber);
}

template <class Real>
Interval<Real> logit(const Interval<Real>& dot, const Interval<Real>& scale, const Interval<Real>& bias) {
  if (!may_be_visible(bias)) return bias;
  const Interval<Real> seen = dot * scale + with_specials(bias, bias.specials & ~kMinusInfinity);
  return with_specials(seen, seen.specials | (bias.specials & kMinusInfinity));
}

// What a key that may be visible adds to an output.
template <class Real>
Interval<Real> contribution(const Interval<Real>& weight, const Interval<Real>& value, const Interval<Real>& bias) {
  return may_be(bias, kMinusInfinity) ? hull(weight * value, point<Real>(0)) : weight * value;
}

// Some queries of one head, and the first keys, beyond which `causal` hides all from them.
struct AttentionBlock {
  Shape at;  // Of the first query, in the result.
  int64_t rows;
  int64_t keys;
};

// The softmax of a block. Each grid is [rows, keys].
struct AttentionScores {
  Grid<Enclosure> dots;
  Grid<Enclosure> biases;
  Grid<Enclosure> logits;
  Grid<Enclosure> weights;
  std::vector<bool> may_be_empty;  // For each row: that no key has any weight.

  Extent copies() const { return logits.copies(1); }
};

// The outputs of a block, whose values are `v`.
Grid<Enclosure> weighted_sums(const AttentionScores& scores, const Grid<Enclosure>& v);

// Cuts an attention into blocks, so that only a few rows of scores exist at once. Where a proof would have too many
// scores, it merges the cells of all queries, then those of all heads, and last those of all keys.
class AttentionBlocks {
 public:
  // Each operand's grids broadcast to its shape in `stored`.
  AttentionBlocks(const Program& program, const Node& node, const std::vector<Shape>& stored, const Scope& scope);

  // Facts of the operands, with the merged axes in one cell.
  template <class T>
  std::vector<Grid<T>> merged(std::vector<Grid<T>> operands) const {
    for (const auto& [operand, axis] : merged_axes_) operands[operand] = collapsed(operands[operand], axis);
    return operands;
  }

  // The block's part of each of those: q [rows, D], k^T [D, keys], v [keys, E], the scale, and the mask [rows, keys].
  template <class T>
  std::vector<Grid<T>> cut(const AttentionBlock& block, const std::vector<Grid<T>>& operands) const {
    const Run rows = rows_of(block);
    const Run keys = {0, block.keys, key_cells_ == 1 ? keys_ : Extent{block.keys, block.keys}};
    const Grid<T>& k = operands[kKeys];
    std::vector<Grid<T>> parts = {part(operands[kQueries], block, rows, last_axis(operands[kQueries])),
                                  part(k, block, last_axis(k), keys, true),
                                  part(operands[kValues], block, keys, columns()), operands[kScale]};
    if (operands.size() > kMask) parts.push_back(part(operands[kMask], block, rows, keys));
    return parts;
  }

  // The block's part of a grid of the result.
  template <class T>
  Grid<T> cut(const AttentionBlock& block, const Grid<T>& result) const {
    return part(result, block, rows_of(block), columns());
  }

  AttentionScores scores(const AttentionBlock& block, const std::vector<Grid<Enclosure>>& parts) const;

  // The result, from `of_block`, which gives a block's part of it.
  template <class T>
  Grid<T> map(const std::function<Grid<T>(const AttentionBlock&)>& of_block) const {
    Grid<T> result(extents_, shape_);
    for_each([&](const AttentionBlock& block, int64_t first_cell) {
      const Grid<T> cells = expanded(of_block(block), {block.rows, shape_.back()});
      std::copy(cells.cells().begin(), cells.cells().end(), &result[first_cell]);
    });
    return result;
  }

 private:
  // Cells along an axis, and the length that they stand for.
  struct Run {
    int64_t first;
    int64_t count;
    Extent length;
  };

  Run rows_of(const AttentionBlock& block) const {
    return {block.at[query_axis_], block.rows, {block.rows, block.rows}};
  }

  Run columns() const { return {0, shape_.back(), extents_.back()}; }

  template <class T>
  static Run last_axis(const Grid<T>& grid) {
    return {0, grid.shape().back(), grid.extents().back()};
  }

  template <class T>
  Grid<T> part(const Grid<T>& grid, const AttentionBlock& block, const Run& down, const Run& across,
               bool transposed = false) const {
    const Shape all = broadcast_strides(grid.shape(), grid.shape());
    const Shape strides = transposed ? Shape{all.back(), all[query_axis_]} : Shape{all[query_axis_], all.back()};
    const int64_t first =
        first_of_matrix(grid.shape(), shape_, block.at) + down.first * strides[0] + across.first * strides[1];
    return strided(grid, first, strides, {down.length, across.length}, {down.count, across.count});
  }

  void for_each(const std::function<void(const AttentionBlock&, int64_t)>& body) const;

  Extents extents_;
  Shape shape_;
  int query_axis_;
  Extent keys_;
  int64_t key_cells_ = 1;
  bool has_bool_mask_;
  std::optional<Extent> lookahead_;  // Under `causal`, query t sees the keys up to t plus this.
  std::vector<std::pair<AttentionOperand, int>> merged_axes_;
};

Grid<Enclosure> attention(const Program& program, const Node& node, const std::vector<Grid<Enclosure>>& operands,
                          const Scope& scope);

}  // namespace tpcheck::reference
