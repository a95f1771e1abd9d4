#include "checkers/audit/weight_figures.h"

#include <fmt/core.h>

#include <algorithm>

#include "checkers/audit/figures.h"
#include "checkers/rules/quantizer.h"
#include "checkers/rules/rounding.h"
#include "core/arithmetic.h"
#include "core/parallel.h"
#include "data/encoded.h"
#include "program/values.h"

namespace tpcheck::auditing {
namespace {

using enum Scalar;
using enum BlockFormat;

// A tile is whole blocks of any format, and stays in the cache through all of them.
constexpr int64_t kTile = 1 << 14;
constexpr int64_t kSlab = 256 * kTile;
constexpr auto kFormats =
    std::to_array<StorageType>({BF16, F16, E4M3, E5M2, Q8_0, Q8_1, Q8_K, Q5_1, Q5_0, Q4_1, Q4_0, MXFP4, NVFP4});
// A value is an outlier beyond this many times the tensor's root mean square.
constexpr double kOutlier = 6;
// The least magnitude that f16 takes to infinity is just above the first, and the second is the greatest that it
// takes to zero.
constexpr double kLargestInHalf = 0x1.ffdffefffffffp15;
constexpr double kFlushedInHalf = 0x1p-25;

// Adds up `of_tile(first, count)` in order.
template <class OfTile>
auto over_tiles(int64_t count, const std::vector<const StoredTensor*>& views, const OfTile& of_tile) {
  decltype(of_tile(0, 0)) total;
  for (int64_t start = 0; start < count; start += kSlab) {
    const int64_t length = std::min(kSlab, count - start);
    std::vector<decltype(total)> parts(count_parts(length, kTile));
    parallel_for(length, kTile,
                 [&](int64_t begin, int64_t end) { parts[begin / kTile] = of_tile(start + begin, end - begin); });
    for (const auto& part : parts) total.add(part);
    // A fault also maps pages of the slab before.
    const int64_t before = std::min(start, kSlab);
    for (const StoredTensor* view : views) release_pages(run_of(*view, start - before, before + length).bytes.bytes());
  }
  return total;
}

// What needs nothing but the values.
struct Survey {
  ValueSums sums;
  int64_t lost = 0;
  int64_t flushed = 0;
  std::optional<std::string> not_finite;
  std::optional<std::string> first_lost;

  void add(const Survey& later) {
    sums.add(later.sums);
    lost += later.lost;
    flushed += later.flushed;
    if (!not_finite) not_finite = later.not_finite;
    if (!first_lost) first_lost = later.first_lost;
  }
};

Survey survey(const Weight& weight, int64_t first, int64_t count) {
  const StoredTensor& whole = weight.stored;
  const StoredTensor tile = run_of(whole, first, count);
  const Tensor values = values_of(tile);
  Survey result = {ValueSums(values)};
  const auto first_where = [&](const auto& is_it) {
    int64_t i = 0;
    while (!is_it(values.value(i))) ++i;
    const double value = values.value(i);
    return fmt::format("{} is {}", element_name(weight.name, whole.shape, first + i),
                       std::isnan(value) ? "NaN" : fmt::format("{}", value));
  };
  const ValueFigures figures = result.sums.figures();
  if (figures.nans + figures.infinities > 0)
    result.not_finite = first_where([](double x) { return !std::isfinite(x); });
  if (tile.blocks) {
    const int64_t in_row = whole.shape.back() / layout_of(*tile.blocks).values;
    if (const auto bad = first_bad_field(*tile.blocks, tile.bytes.bytes())) {
      const int64_t block = first / layout_of(*tile.blocks).values + bad->first;
      result.not_finite =
          fmt::format("block {} of row {} of {} has {}", block % in_row, block / in_row, weight.name, bad->second);
    }
    return result;
  }
  // A record has floats as f16, and integers as i16.
  const bool is_whole = !is_float(values.type());
  const auto is_lost = [&](double x) {
    return is_whole ? round_to(x, I16) != x : std::abs(x) > kLargestInHalf && std::isfinite(x);
  };
  for (int64_t i = 0; (is_lost(figures.lo) || is_lost(figures.hi)) && i < count; ++i)
    result.lost += is_lost(values.value(i)) ? 1 : 0;
  if (result.lost > 0) result.first_lost = first_where(is_lost);
  result.flushed = count_between(values, 0, kFlushedInHalf);
  return result;
}

// Neighbours share a scale in every format, so the least gap among a few of them is at least their quantizer's step,
// and is that step where it is coarse. Rounding to a step errs by step / sqrt(12).
struct Gaps {
  static constexpr int kRun = 16;
  static constexpr int64_t kRunsOfTile = 16;

  Gaps() = default;
  explicit Gaps(std::span<const float> values) {
    const size_t stride = std::max<size_t>(values.size() / kRun / kRunsOfTile, 1) * kRun;
    for (size_t first = 0; first + kRun <= values.size(); first += stride) {
      std::array<double, kRun> run;
      std::copy_n(&values[first], kRun, run.begin());
      std::ranges::sort(run);
      double gap = kInfinity;
      for (int i = 1; i < kRun; ++i) gap = run[i] > run[i - 1] ? std::min(gap, run[i] - run[i - 1]) : gap;
      if (gap == kInfinity) continue;
      errors += gap * gap / 12;
      for (const double x : run) squares += x * x / kRun;
    }
  }

  double errors = 0;
  double squares = 0;
};

// What needs the tensor's range.
struct TileCosts {
  int64_t outliers = 0;
  Gaps gaps;
  std::array<ErrorSums, kFormats.size()> errors;

  void add(const TileCosts& later) {
    outliers += later.outliers;
    gaps.errors += later.gaps.errors;
    gaps.squares += later.gaps.squares;
    for (size_t i = 0; i < errors.size(); ++i) errors[i].add(later.errors[i]);
  }
};

bool is_fp8(const StorageType& type) { return type == StorageType(E4M3) || type == StorageType(E5M2); }

bool can_be_rounded(const StoredTensor& tensor, const ValueFigures& figures) {
  return is_real(type_of(tensor)) && figures.count > 0 && figures.nans + figures.infinities == 0 &&
         figures.peak() <= format_of(F32).highest;
}

TileCosts costs_of(const StoredTensor& whole, const ValueFigures& figures, int64_t first, int64_t count) {
  const Tensor values = values_of(run_of(whole, first, count));
  TileCosts costs = {count_between(values, kOutlier * figures.rms, std::numeric_limits<double>::max())};
  if (!can_be_rounded(whole, figures)) return costs;
  const Tensor floats = as_floats(values);
  costs.gaps = Gaps(floats_in(floats));
  for (size_t i = 0; i < kFormats.size(); ++i) {
    const StorageType& type = kFormats[i];
    if (!fits(type, whole.shape)) continue;
    const double scale =
        is_fp8(type) && figures.peak() > 0 ? figures.peak() / format_of(std::get<Scalar>(type)).highest : 1;
    // Q8_1 only adds a sum to Q8_0.
    costs.errors[i] =
        type == StorageType(Q8_1) ? costs.errors[i - 1] : ErrorSums(after_rounding(floats, type, scale), values);
  }
  return costs;
}

// For f32 values.
double worst_case(const StorageType& type, const Enclosure& range) {
  const Program none;
  const Plan plan(none, Kernels::BuiltIn);
  const auto* scalar = std::get_if<Scalar>(&type);
  if (scalar != nullptr && !is_fp8(type)) return rules::rounded(range, {*scalar}, plan).drift.absolute.value;
  const Encoding encoding =
      scalar == nullptr
          ? Encoding(std::get<BlockFormat>(type))
          : ScaledCodes{*scalar == E4M3 ? ScaledCodes::Code::E4M3 : ScaledCodes::Code::E5M2, ScaledCodes::kWholeTensor};
  return rules::quantizer_of(encoding, {&range, 1}, plan)(range).drift.absolute.value;
}

}  // namespace

WeightFigures figures_of(const Weight& weight) {
  const StoredTensor& stored = weight.stored;
  const int64_t count = element_count(stored.shape);
  const Survey found =
      over_tiles(count, {&stored}, [&](int64_t first, int64_t length) { return survey(weight, first, length); });
  const ValueFigures figures = found.sums.figures();
  const TileCosts costs = over_tiles(
      count, {&stored}, [&](int64_t first, int64_t length) { return costs_of(stored, figures, first, length); });
  WeightReport report = {.name = weight.name,
                         .type = std::string(stored.type_name()),
                         .shape = stored.shape,
                         .bytes = std::ssize(stored.bytes.bytes()),
                         .values = figures,
                         .outliers = costs.outliers,
                         .lost_in_record = found.lost,
                         .flushed_in_record = found.flushed};
  for (const Scalar type : {F16, BF16, E4M3, E5M2})
    report.headroom.emplace_back(tpcheck::name_of(type), std::log2(format_of(type).highest / figures.peak()));
  // A mask or a table of constants is no quantized matrix.
  if (stored.shape.size() >= 2 && figures.lo < 0 && figures.hi > 0 && costs.gaps.squares > 0)
    report.coarseness = std::sqrt(costs.gaps.errors / costs.gaps.squares);
  // An f64 goes through f32.
  const Mag on_the_way = type_of(stored) == StorageType(F64) ? rules::rounding_error(figures.peak(), {F32}) : 0;
  const Enclosure range = between(round_to(figures.lo, F32), round_to(figures.hi, F32));
  for (size_t i = 0; i < kFormats.size() && can_be_rounded(stored, figures); ++i) {
    if (fits(kFormats[i], stored.shape))
      report.formats.push_back({std::string(name_of(kFormats[i])), costs.errors[i].figures(),
                                (on_the_way + worst_case(kFormats[i], range)).value});
  }
  return {std::move(report), found.not_finite, found.first_lost};
}

ErrorFigures difference(const StoredTensor& values, const StoredTensor& exact, bool are_views) {
  const auto of_tile = [&](int64_t first, int64_t count) {
    return ErrorSums(values_of(run_of(values, first, count)), values_of(run_of(exact, first, count)));
  };
  return over_tiles(element_count(values.shape),
                    are_views ? std::vector{&values, &exact} : std::vector<const StoredTensor*>(), of_tile)
      .figures();
}

}  // namespace tpcheck::auditing
