#include "checkers/rules/block_leaf.h"

#include "checkers/rules/parts.h"
#include "checkers/rules/quantize.h"
#include "checkers/rules/quantizer.h"
#include "data/block_groups.h"
#include "numeric/block_coding.h"
#include "program/block_values.h"
#include "program/case.h"

namespace tpcheck::rules {
namespace {

// Spreads a fact about each group of a block tensor over the group's elements.
template <class Function>
Grid<Mag> of_each_group(const Extents& extents, const Shape& shape, int length, const Function& function) {
  Grid<Mag> grid(extents, shape);
  parallel_for(grid.size() / length, kTaskCells / length, [&](int64_t begin, int64_t end) {
    for (int64_t group = begin; group < end; ++group) std::fill_n(&grid[group * length], length, function(group));
  });
  return grid;
}

// A field that is not finite bounds nothing.
Mag size_of(double field) { return std::isfinite(field) ? std::abs(field) : kInfinity; }

Parts parts_of_blocks(BlockFormat format, const Tensor& blocks, const Plan& plan) {
  const BlockGroups groups = groups_of(blocks);
  const GroupForm& form = groups.form;
  const auto offset = [&](int64_t group) {
    return Mag(size_of(groups.scales[group])) * form.bias + size_of(groups.offsets[group]);
  };
  Mag largest;
  for (int64_t group = 0; group < std::ssize(groups.scales); ++group) {
    const Mag size = size_of(groups.scales[group]) * std::max(-form.least_code, form.greatest_code) + offset(group);
    if (size.bounded()) largest = max(largest, size);
  }
  const Extents extents = extents_of(blocks.shape());
  Parts parts = without_offsets(factors_of(format, largest, largest, plan), extents);
  if (parts.factors.parts > 1) parts.offsets = of_each_group(extents, blocks.shape(), form.length, offset);
  if (groups.sums.empty()) return parts;
  parts.gaps = of_each_group(extents, blocks.shape(), kSumLength, [&](int64_t group) {
    const Enclosure sum = point(groups.scales[group]) * point(groups.code_sum(group * kSumLength, kSumLength));
    return std::isfinite(groups.sums[group]) ? farthest(point(groups.sums[group]), sum) / kSumLength : kUnbounded;
  });
  return parts;
}

// The largest magnitude that finite fields can encode.
double largest_encodable(BlockFormat format) {
  const BlockCoding coding = coding_of(format);
  const double half = format_of(Scalar::F16).highest;
  if (coding.scale_kind != BlockCoding::Scale::F16 && coding.scale_kind != BlockCoding::Scale::One) return kInfinity;
  double multiplier = 0;
  for (int stored = 0; stored < coding.multipliers; ++stored)
    multiplier = std::max<double>(multiplier, std::abs(coding.multiplier(static_cast<uint8_t>(stored))));
  const double code = std::max(-coding.least_code, coding.greatest_code) + group_form(format).delta;
  const double minimum = coding.counts == 0 ? 0 : half * std::max(coding.counts - 1, 1);
  return round_to((coding.scale_kind == BlockCoding::Scale::One ? 1 : half) * multiplier * code + minimum, Scalar::F32,
                  Direction::Up);
}

// The values of the blocks that are valid for a range. Without a minimum, a scale must keep the last code of each sign
// inside it, so an uneven range is not filled; nor is one whose end is no power of two times MXFP4's last code. The
// margin covers the rounding of Q8_K's products.
Enclosure reach_of_valid_blocks(BlockFormat format, Range range) {
  const BlockCoding coding = coding_of(format);
  if (coding.counts != 0 || !(range.lo <= 0 && range.hi >= 0 && range.hi - range.lo < 0x1p127)) return anything();
  const Mag below = -coding.least_code + group_form(format).delta;
  const Mag above = coding.greatest_code + group_form(format).delta;
  const auto largest_scale = [&](Mag toward_lo, Mag toward_hi) {
    const Mag scale = min(Mag(-range.lo) / toward_lo.value, Mag(range.hi) / toward_hi.value) * (1 + kUlp) + 0x1p-149;
    return coding.scale_kind == BlockCoding::Scale::PowerOfTwo ? Mag(power_of_two(exponent_of(scale.value))) : scale;
  };
  const Mag positive = largest_scale(below, above);
  const Mag negative = largest_scale(above, below);
  const auto end = [](Mag size) { return round_unbounded(size.value, Scalar::F32, Direction::Up); };
  return between(-end(max(positive * below, negative * above)), end(max(positive * above, negative * below)));
}

// Only these formats have scales that are subnormal in f32. A kernel that flushes one decodes its whole block to zeros.
Bound or_flushed_scales(BlockFormat format, Bound values, const Plan& plan) {
  if (!plan.fast() || !plan.any_kernel() || (format != BlockFormat::MXFP4 && format != BlockFormat::Q8_K))
    return values;
  const double reach = -group_form(format).least_code * kLeastNormal;
  const auto may_vanish = [&](const Enclosure& x) { return magnitude(x) > 0 && mignitude(x) < reach; };
  const auto drift = [&](const Enclosure& x, const Drift& before) {
    return may_vanish(x) ? then(before, Drift::of(reach)) : before;
  };
  const auto value = [&](const Enclosure& x) { return may_vanish(x) ? hull(x, point(0)) : x; };
  const Extents extents = values.computed.extents();
  if (values.tracks_error()) values.drift = map_cells(extents, drift, values.computed, values.drift);
  values.computed = map_cells(extents, value, values.computed);
  return values;
}

// A block that is given has a finite sum. One that a step of the run quantizes may not.
Mag gap_of_any_block(const TensorDecl& tensor, Mag largest) {
  const Mag sum = largest * kSumLength;
  const Mag gap = Mag(largest_sum_gap((largest / kInt8Limit).value, sum.value)) * kLibraryMargin;
  return tensor.role == Role::State && sum + gap > format_of(Scalar::F16).highest ? kUnbounded : gap;
}

}  // namespace

Bound with_stored_blocks(const Tensor& decoded, Bound values, const Plan& plan) {
  const Encoding& encoding = decoded.encoded()->encoding;
  const auto* format = std::get_if<BlockFormat>(&encoding);
  values.parts = format ? parts_of_blocks(*format, decoded, plan) : parts_of_quantized(encoding, values.computed, plan);
  return format ? or_flushed_scales(*format, std::move(values), plan) : values;
}

// An offset is a value that its scales can encode, so it lies in the range of a valid block; and a quantizer gives it
// to its block's extreme. Blocks that are fitted to constant data have scales that only span their values.
Bound with_any_blocks(const TensorDecl& tensor, Bound values, const Plan& plan) {
  constexpr double kReachOfFit = 4;
  const SizeBox all_sizes = whole_box(plan.program);
  const BlockFormat format = *tensor.blocks;
  const double limit = largest_encodable(format);
  const Enclosure valid = tensor.varies() && tensor.role != Role::State
                              ? reach_of_valid_blocks(format, value_range(tensor, all_sizes))
                              : anything();
  // A part of the range, as the prover splits it, may have no valid value.
  const auto encodable = [&](const Enclosure& x) {
    const Enclosure within = restricted(x, -limit, limit);
    return within.lo <= valid.hi && within.hi >= valid.lo ? restricted(within, valid.lo, valid.hi) : within;
  };
  const Extents extents = values.computed.extents();
  values.computed = map_cells(extents, encodable, values.computed);
  if (hull_of(values.drift.cells()).is_zero()) values.ideal = map_cells(extents, encodable, values.ideal);
  const bool is_fitted = !tensor.varies() && !layout_of(format).has_quantizer;
  const Mag largest = Mag(magnitude(hull_of(values.computed.cells()))) * (is_fitted ? kReachOfFit : 1);
  Parts parts = without_offsets(factors_of(format, largest, largest, plan), extents);
  if (parts.factors.parts > 1) parts.offsets = Grid<Mag>::uniform(extents, largest);
  if (format == BlockFormat::Q8_1)
    parts.gaps = Grid<Mag>::uniform(extents, gap_of_any_block(tensor, largest) / kSumLength);
  values.parts = parts;
  return or_flushed_scales(format, std::move(values), plan);
}

// No quantizer made those blocks, so their offsets and stored sums are limited only by their fields.
Bound with_foreign_blocks(BlockFormat format, Bound values, const Plan& plan) {
  const Mag limit = max(largest_encodable(format), magnitude(hull_of(values.computed.cells())));
  const Mag largest = limit.bounded() ? limit : magnitude(hull_of(values.computed.cells()));
  const Extents extents = values.computed.extents();
  Parts parts = without_offsets(factors_of(format, largest, limit, plan), extents);
  if (parts.factors.parts > 1) parts.offsets = Grid<Mag>::uniform(extents, limit);
  if (format == BlockFormat::Q8_1) parts.gaps = Grid<Mag>::uniform(extents, kUnbounded);
  values.parts = parts;
  return or_flushed_scales(format, std::move(values), plan);
}

}  // namespace tpcheck::rules
