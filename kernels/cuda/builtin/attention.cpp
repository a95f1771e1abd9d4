#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "kernels/cuda/builtin/convert.h"
#include "kernels/cuda/builtin/families.h"
#include "kernels/cuda/builtin/kernel_choice.h"
#include "kernels/cuda/device/attention_arguments.h"

namespace tpcheck::cuda {
namespace {

// The FMA kernels keep a query in shared memory.
constexpr int64_t kMostDepth = 1 << 14;

int64_t rows_of(const Value& matrices) { return matrices.shape.rbegin()[1]; }
int round_up(int64_t count, int64_t multiple) { return static_cast<int>(count_parts(count, multiple) * multiple); }

struct Operands {
  Value q;
  Value k;
  Value v;
};

// The calls for one Attention node.
class AttentionCalls {
 public:
  AttentionCalls(Step& step, const op::Attention& attention)
      : step_(step),
        attention_(attention),
        given_{step.operands[0], step.operands[1], step.operands[2]},
        scale_(cast(step, step.operands[3], Scalar::F32)),
        result_(step.allocate(Scalar::F32, step.shape)),
        heads_(step.shape.begin(), step.shape.end() - 2),
        queries_(rows_of(given_.q)),
        keys_(rows_of(given_.k)),
        depth_(given_.q.shape.back()),
        width_(given_.v.shape.back()) {
    if (depth_ > kMostDepth) {
      throw Unsupported(step.location,
                        fmt::format("the built-in attention takes heads of at most {} elements", kMostDepth));
    }
    if (step.operands.size() == 4) return;
    const Value& mask = step.operands[4];
    mask_ = mask.type == Scalar::Bool ? mask : cast(step, mask, Scalar::F32);
  }

  Value run() {
    if (!is_online(attention_)) {
      by_fma("declared", count_parts(width_, kWarp), 1, false);
    } else if (const std::optional<Scalar> type = tensor_core_type()) {
      on_tensor_cores(*type);
      // There a hidden value still meets its weight of zero, so an infinity or NaN spoils rows that do not see it.
      if (mask_ || attention_.causal) by_fma("online", slabs(), 1, true);
    } else {
      by_fma("online", slabs(), attention_splits(step_.shape, keys_), false);
    }
    return result_;
  }

 private:
  int64_t rows() const { return element_count(heads_) * queries_; }
  int64_t slabs() const { return count_parts(width_, kSlabColumns); }

  std::optional<Scalar> tensor_core_type() const {
    return attention_tile_type(attention_, {given_.q.type, given_.k.type, given_.v.type}, queries_, depth_);
  }

  // The operand in `type`, or in fp8 if the kernel may widen it, with rows that start where cp.async can read.
  Value for_tiles(const Value& operand, Scalar type, bool may_widen) {
    Shape padded = operand.shape;
    padded.back() = round_up(padded.back(), kCopyBytes / 2);
    const bool is_fp8 = operand.type == Scalar::E4M3 || operand.type == Scalar::E5M2;
    if (padded == operand.shape && (operand.type == type || (may_widen && is_fp8))) return operand;
    Value result = step_.allocate(type, padded);
    copy(step_, operand.shape, view_of(result), view_of(operand));
    return result;
  }

  void on_tensor_cores(Scalar type) {
    const auto warps = static_cast<int>(
        std::min<int64_t>(count_parts(queries_, AttentionTiles::kWarpQueries), AttentionTiles::kMostWarps));
    const int block_queries = warps * AttentionTiles::kWarpQueries;
    const auto pitch = [](int64_t length) { return 2 * round_up(length, 16) + kCopyBytes; };
    AttentionTiles tiles = {pitch(depth_), pitch(std::min<int64_t>(width_, kSlabColumns))};
    tiles.first_stage = block_queries * tiles.key_pitch;
    tiles.stage_bytes = kBlockKeys * (tiles.key_pitch + tiles.value_pitch);
    const auto arguments = arguments_for(
        {for_tiles(given_.q, type, false), for_tiles(given_.k, type, true), for_tiles(given_.v, type, true)}, false);
    const int64_t blocks = element_count(heads_) * count_parts(queries_, block_queries) * slabs();
    step_.launch("attention_mma",
                 fmt::format("{}_{}", attention_.probabilities.type == type ? "rounded" : "split", name_of(type)),
                 shape_for_blocks(blocks, warps * kWarp, tiles.first_stage + 2 * tiles.stage_bytes),
                 [=](Addresses addresses) {
                   return TiledAttentionArguments{arguments(addresses), tiles};
                 });
  }

  void by_fma(std::string kernel, int64_t blocks_per_row, int64_t warps, bool only_repairs) {
    const auto readable = [&](const Value& x) { return AttentionTypes::has(x.type) ? x : cast(step_, x, Scalar::F32); };
    const int query_bytes = round_up(depth_, kGroup) * static_cast<int>(sizeof(float));
    step_.launch("attention_fma", std::move(kernel),
                 shape_for_blocks(rows() * blocks_per_row, static_cast<int>(warps) * kWarp, query_bytes),
                 arguments_for({readable(given_.q), readable(given_.k), readable(given_.v)}, only_repairs));
  }

  // Along each leading axis, an operand's matrices serve equal runs of the result's.
  Value head_offsets(const Operands& operands) {
    std::vector<HeadOffsets> offsets(element_count(heads_));
    for (int64_t head = 0; head < std::ssize(offsets); ++head) {
      const Shape at = coordinates(heads_, head);
      const auto offset = [&](const Value& operand) {
        const View view = view_of(operand);
        int64_t sum = 0;
        for (size_t axis = 0; axis < at.size(); ++axis)
          sum += at[axis] * operand.shape[axis] / heads_[axis] * view.strides[axis];
        return sum;
      };
      offsets[head] = {offset(operands.q), offset(operands.k), offset(operands.v), mask_ ? offset(*mask_) : 0};
    }
    return step_.constant(std::as_bytes(std::span(offsets)));
  }

  std::function<AttentionArguments(Addresses)> arguments_for(const Operands& operands, bool only_repairs) {
    const AttentionArguments known = {.mask_stride = mask_ && mask_->shape.back() > 1 ? 1 : 0,
                                      .queries = static_cast<int>(queries_),
                                      .keys = static_cast<int>(keys_),
                                      .depth = static_cast<int>(depth_),
                                      .width = static_cast<int>(width_),
                                      .lookahead = static_cast<int>(attention_.causal ? keys_ - queries_ : keys_),
                                      .probabilities = step_.rounder(attention_.probabilities),
                                      .summation = {step_.rounder(attention_.accumulation.acc), 1,
                                                    attention_.accumulation.order != op::Order::Sequential},
                                      .only_repairs = only_repairs};
    return [known, operands, heads = head_offsets(operands), mask = mask_, scale = scale_,
            result = result_](Addresses addresses) {
      const auto pitched = [&](const Value& x) {
        return PitchedArray{x.array(addresses), rows_of(x) > 1 ? x.shape.back() : 0};
      };
      AttentionArguments arguments = known;
      arguments.heads = heads.pointer<HeadOffsets>(addresses);
      arguments.result = result.pointer<float>(addresses);
      arguments.q = pitched(operands.q);
      arguments.k = pitched(operands.k);
      arguments.v = pitched(operands.v);
      if (mask) arguments.mask = pitched(*mask);
      arguments.scale = scale.pointer<float>(addresses);
      arguments.probabilities = at_step(known.probabilities, addresses);
      arguments.summation.acc = at_step(known.summation.acc, addresses);
      return arguments;
    };
  }

  Step& step_;
  const op::Attention& attention_;
  Operands given_;
  Value scale_;
  std::optional<Value> mask_;
  Value result_;
  Shape heads_;  // The result's leading axes.
  int64_t queries_;
  int64_t keys_;
  int64_t depth_;
  int64_t width_;
};

}  // namespace

Value schedule(Step& step, const op::Attention& attention) { return AttentionCalls(step, attention).run(); }

}  // namespace tpcheck::cuda
