// Below, s is a block's exact scale, L its largest code, and t = v / s an element's exact ratio. Each rule widens t by
// the error of computing it before it rounds, which permits either tie rule, and only one code away from ties.
#include "checkers/rules/quantizer.h"

#include <numbers>

#include "checkers/rules/accuracy.h"
#include "checkers/rules/rounding.h"

namespace tpcheck::rules {
namespace {

struct Extremes {
  Enclosure least;
  Enclosure greatest;

  explicit Extremes(std::span<const Enclosure> block) : least(block[0]), greatest(block[0]) {
    for (const Enclosure& x : block) {
      least = minimum(least, x);
      greatest = maximum(greatest, x);
    }
  }

  // The largest magnitude.
  Enclosure size() const { return maximum(maximum(greatest, -least), point(0)); }
};

Mag division_error(const Plan& plan) { return plan.fast() ? kFastDivisionError : kHalfUlp; }

// A scale is a / L, a times a rounded 1 / L, or 1 / (L / a), where a itself may be a rounded difference or constant.
Mag scale_error(const Plan& plan) { return compounded(division_error(plan) * 2 + kHalfUlp); }

// A ratio divides by that scale, or multiplies by its reciprocal. Its dividend may be a rounded difference.
Mag ratio_error(const Plan& plan) { return compounded(scale_error(plan) + division_error(plan) + kUlp); }

Enclosure computed_scale(const Enclosure& exact, const Plan& plan) {
  return rounded(widened(exact, Drift::of(0, scale_error(plan))), {}, plan).allowed;
}

// The exact scales that may be computed as normal numbers.
Enclosure regular_part(const Enclosure& scale) { return restricted(scale, kLeastNormal / 2, kInfinity); }

// A subnormal scale has few bits or is flushed, and its reciprocal may be infinite. Ordinary kernels then saturate,
// wrap or clear their codes, so any finite codes are permitted. Both the element and its value are below this reach.
Outcome in_tiny_block(double largest_code) {
  const double reach = largest_code * kLeastNormal;
  return {between(-reach, reach), Drift::of(Mag(reach) * 2)};
}

// A fast L / a is zero for an a above 2^126, and so is every code.
bool may_vanish(const Extremes& block, const Plan& plan) {
  return plan.fast() && plan.any_kernel() && block.size().hi > 0x1p126;
}

// The value may be anything down to zero.
Outcome or_vanished(const Outcome& outcome, const Enclosure& x) {
  return hull(outcome, Outcome{{0, 0, kNoQuantum, kNoSpecial}, Drift::of(magnitude(x))});
}

// Intervals forget that an element and its scale move together, and the drift does not.
Outcome near(const Enclosure& x, const Outcome& outcome) {
  return {intersection(outcome.allowed, widened(x, outcome.drift)), outcome.drift};
}

// A block format decodes to f32.
Outcome decoded_to_f32(const Outcome& outcome, const Plan& plan) {
  const Outcome held = rounded(outcome.allowed, {}, plan);
  return {held.allowed, Drift::of(outcome.drift.absolute + held.drift.absolute)};
}

// Evenly spaced codes.
struct Levels {
  enum class Span {
    Symmetric,      // From -L to L, with s = max |v| / L.
    SignedExtreme,  // The same s, but only the side of the element of largest magnitude reaches L; the other, L - 1.
    FromMinimum,    // From 0 to L, with s = (max v - min v) / L, above a stored minimum.
  };
  Span span = Span::Symmetric;
  double limit = kInt8Limit;
  Scalar scale_type = Scalar::F32;
  double least_size = 0;
  bool decodes_to_f32 = false;
};

// A bias and 1/2 may be added to the ratio in f32.
Drift error_of_ratio(double limit, const Plan& plan) {
  return Drift::of(Mag(2 * limit + 1) * kHalfUlp, ratio_error(plan));
}

// A code is within 1/2 + d of t, where d is the ratio's error. The stored scale s'
// then gives |s' code - v| <= s (1/2 + d) + L |s' - s|. An element that stops at L - 1 loses at most |v| / L.
class EvenCodes {
 public:
  EvenCodes(const Levels& levels, const Extremes& block, const Plan& plan)
      : levels_(levels), block_(block), plan_(plan), top_(point(levels.limit)), bottom_(-top_) {
    Enclosure width = maximum(block.size(), point(levels.least_size));
    if (levels.span == Levels::Span::FromMinimum) {
      width = maximum(block.greatest - block.least, point(0));
      bottom_ = point(0);
      origin_ = block.least;
    } else if (levels.span == Levels::Span::SignedExtreme) {
      top_ = reach_of_side(block.greatest, -block.least);
      bottom_ = -reach_of_side(-block.least, block.greatest);
    }
    exact_ = width / point(levels.limit);
    const Enclosure scale = computed_scale(exact_, plan);
    is_tiny_ = scale.lo <= kLeastNormal && width.hi > 0;
    stored_ = rounded(scale, {levels.scale_type}, plan).allowed;
    const Outcome origin = rounded(origin_, {levels.scale_type}, plan);
    stored_origin_ = origin.allowed;
    const Mag of_storing =
        levels.scale_type == Scalar::F32 ? 0 : rounding_error(max(scale.hi, exact_.hi), {Scalar::F16});
    of_fields_ = (scale_error(plan) * exact_.hi + of_storing) * levels.limit + origin.drift.absolute;
    of_ratio_ = error_of_ratio(levels.limit, plan);
  }

  Outcome operator()(const Enclosure& x) const {
    if (!is_finite(stored_) || !is_finite(stored_origin_)) return unrestricted();
    Outcome outcome = scaled_code(x);
    // An f16 scale is zero long before it is tiny, which `of_fields_` counts.
    if (is_tiny_ && levels_.scale_type == Scalar::F32) outcome = hull(outcome, in_tiny_block(levels_.limit + 1));
    if (may_vanish(block_, plan_)) outcome = or_vanished(outcome, x);
    outcome.allowed = outcome.allowed + stored_origin_;
    if (levels_.span == Levels::Span::FromMinimum)
      outcome = limited(outcome, -kInfinity, sum_ends(block_.greatest.hi, of_fields_.value).up);
    return levels_.decodes_to_f32 ? decoded_to_f32(near(x, outcome), plan_) : near(x, outcome);
  }

 private:
  // The last code on the side whose largest magnitude is `own`. Where both sides tie, either may be the extreme.
  Enclosure reach_of_side(const Enclosure& own, const Enclosure& other) const {
    return between(levels_.limit - (other.hi >= own.lo ? 1 : 0), levels_.limit - (own.hi >= other.lo ? 0 : 1), 0);
  }

  Outcome scaled_code(const Enclosure& x) const {
    const Enclosure divisor = regular_part(exact_);
    if (!has_reals(divisor)) return {point(0), Drift::of(of_fields_ + Mag(exact_.hi) * levels_.limit)};
    const Enclosure ratio = minimum(maximum(widened((x - origin_) / divisor, of_ratio_), bottom_), top_);
    const Mag of_rounding = (0.5 + of_ratio_.at(levels_.limit)) * exact_.hi;
    const bool stops_short = levels_.span == Levels::Span::SignedExtreme;
    // That needs an element of the other sign that is as large.
    const Mag cut = std::max({std::min(x.hi, -block_.least.lo), std::min(-x.lo, block_.greatest.hi), 0.0});
    return {stored_ * to_integer(ratio, Direction::Nearest),
            Drift::of(max(of_rounding, stops_short ? cut / levels_.limit : 0) + of_fields_)};
  }

  Levels levels_;
  Extremes block_;
  const Plan& plan_;
  Enclosure top_;  // The last code at each end.
  Enclosure bottom_;
  Enclosure origin_ = point(0);
  Enclosure stored_origin_;
  Enclosure exact_;  // The scale.
  Enclosure stored_;
  bool is_tiny_ = false;
  Mag of_fields_;  // What the errors of the stored scale and minimum add to a value.
  Drift of_ratio_;
};

// The ratio's error, the code's rounding in units of s, and the scale's error follow each other. Saturating only brings
// a ratio back toward t.
class Fp8Codes {
 public:
  Fp8Codes(Scalar type, const Extremes& block, const Plan& plan)
      : rounding_{type, Rounding::Mode::Nearest, true},
        limit_(format_of(type).highest),
        plan_(plan),
        exact_(block.size() / point(limit_)),
        scale_(computed_scale(exact_, plan)),
        may_vanish_(may_vanish(block, plan)) {}

  Outcome operator()(const Enclosure& x) const {
    if (magnitude(x) == 0) return {x, {}};
    Outcome outcome = scaled_code(x);
    // A scale that vanishes is raised to the least normal number.
    if (scale_.lo <= kLeastNormal || may_vanish_) outcome = hull(outcome, in_tiny_block(limit_ + 1));
    return with_sign_of(x, near(x, may_vanish_ ? or_vanished(outcome, x) : outcome));
  }

 private:
  Outcome scaled_code(const Enclosure& x) const {
    const Enclosure divisor = regular_part(exact_);
    if (!has_reals(divisor)) return {nothing(), {}};
    const Drift of_ratio = Drift::of(0, ratio_error(plan_));
    const Enclosure value = scale_ * rounded(widened(x / divisor, of_ratio), rounding_, plan_).allowed;
    const Drift of_code = {rounding_error(limit_, rounding_) * exact_.hi, underflow_error(rounding_) * exact_.hi,
                           unit_roundoff(rounding_)};
    const Drift of_scale = Drift::of(0, scale_error(plan_)).within(Mag(exact_.hi) * limit_);
    return {value, then(then(of_ratio.within(magnitude(x)), of_code), of_scale).within(magnitude(x))};
  }

  Rounding rounding_;
  double limit_;
  const Plan& plan_;
  Enclosure exact_;
  Enclosure scale_;
  bool may_vanish_;
};

constexpr double kFp4Limit = 6;

// E2M1 has the magnitudes 0, 0.5, 1, 1.5, 2, 3, 4 and 6.
double nearest_fp4(double t) {
  const double size = std::min(std::abs(t), kFp4Limit);
  const double step = size < 2 ? 0.5 : size < 4 ? 1 : 2;
  return std::copysign(std::round(size / step) * step, t);
}

// The scales that a block of E2M1 codes may get. They are chosen first, and the codes are taken from the stored one.
struct Fp4Scales {
  double least = 0;
  double greatest = 0;
  bool are_neighbours = false;  // No scale lies between the two.
  bool is_tiny = false;
  Drift saturation;  // What an element may lose by stopping at the last code, where that is more than a step's half.
};

// 2^(floor(log2 a) - 2), as the OCP specification and ggml's reference have it, or with the logarithm rounded to
// nearest, as in ggml's CUDA code. An f32 logarithm errs by less than 2^-15, and only a fast one falls short of a whole
// number. So t < 8.001, and saturating loses little more than a quarter. If the largest a has at least
// the scale s, it loses a - 6 s, and an a with a lower scale is little more than 4 s. Below 2^-122 half a scale is
// subnormal.
Fp4Scales mxfp4_scales(const Enclosure& size, const Plan& plan) {
  constexpr double kLogSlack = 0x1p-15;
  constexpr double kLeastRegular = 0x1p-122;
  const auto scale_at = [&](double a) { return power_of_two(exponent_of(std::max(a, kLeastRegular)) - 2); };
  const auto least_at = [&](double a) { return scale_at(a * (plan.fast() && plan.any_kernel() ? 1 - kLogSlack : 1)); };
  const double least = least_at(size.lo);
  const Mag most_lost = std::max(sum_ends(size.hi, -kFp4Limit * least_at(size.hi)).up, 1.001 * least_at(size.hi));
  const double greatest = scale_at(size.hi * (1 + kLogSlack) * (plan.any_kernel() ? std::numbers::sqrt2 : 1));
  return {least, greatest, greatest <= 2 * least, size.lo <= 2 * kLeastRegular, Drift{most_lost, 0, 0.2501}};
}

// a / 6 rounded to e4m3, saturating. ggml also takes every scale from 256 up as 448, and a subnormal one that would
// round up to 2^-6 as the largest subnormal. A normal scale is within 1 / 16 of a / 6, so saturating loses less than
// half a step, short of the largest scale; a subnormal one is within 2^-9.
Fp4Scales nvfp4_scales(const Enclosure& size, const Plan& plan) {
  constexpr Rounding kRounding = {Scalar::E4M3, Rounding::Mode::Nearest, true};
  constexpr Format kFormat = format_of(Scalar::E4M3);
  const double least_normal = power_of_two(kFormat.min_exponent);
  const double least_step = power_of_two(spacing_exponent(Scalar::E4M3, 0));
  const Enclosure wanted = computed_scale(size / point(kFp4Limit), plan);
  const Enclosure scale = rounded(wanted, kRounding, plan).allowed;
  const double least = wanted.lo < least_normal ? std::min(scale.lo, least_normal - least_step) : scale.lo;
  const double greatest = scale.hi >= 256 ? kFormat.highest : scale.hi;
  const Mag of_subnormal = least < least_normal ? min(size.hi, Mag(least_step) * kFp4Limit) : 0;
  const Mag beyond = std::max(sum_ends(size.hi, -kFp4Limit * kFormat.highest).up, 0.0);
  return {least, greatest, greatest - least <= power_of_two(spacing_exponent(Scalar::E4M3, least)), false,
          Drift::of(max(of_subnormal, beyond))};
}

// The widest step is 2 s.
Outcome fp4_value(const Enclosure& x, const Fp4Scales& scales, const Plan& plan) {
  if (magnitude(x) == 0) return {x, {}};
  const Drift of_ratio = Drift::of(0, ratio_error(plan));
  const auto with_scale = [&](const Enclosure& scale) {
    if (scale.hi == 0) return point(0);
    const Enclosure ratio = widened(x / scale, of_ratio);
    return scale * between(nearest_fp4(ratio.lo), nearest_fp4(ratio.hi), -1);
  };
  const Enclosure value = scales.are_neighbours
                              ? hull(with_scale(point(scales.least)), with_scale(point(scales.greatest)))
                              : with_scale(between(scales.least, scales.greatest));
  const Mag of_rounding = (1 + of_ratio.at(kFp4Limit)) * scales.greatest;
  Outcome outcome = {value, Drift::of(max(of_rounding, scales.saturation.at(magnitude(x))))};
  if (scales.is_tiny) outcome = hull(outcome, in_tiny_block(kInt8Limit + 1));
  // ggml compares distances to each value in f32, and far beyond the last one they are all the same.
  if (magnitude(x) > 0x1p32 && magnitude(x) > 0x1p22 * scales.greatest) outcome = or_vanished(outcome, x);
  return decoded_to_f32(with_sign_of(x, near(x, outcome)), plan);
}

std::optional<Levels> levels_of(const Encoding& encoding) {
  using Span = Levels::Span;
  if (const auto* scaled = std::get_if<ScaledCodes>(&encoding)) {
    // The low word rounds what the high one left, so 128 h + l is the nearest integer to 128 t.
    if (scaled->code == ScaledCodes::Code::TwoInt8)
      return Levels{.limit = 128 * kInt8Limit, .least_size = kLeastTwoWordSize};
    return scaled->code == ScaledCodes::Code::Int8 ? std::optional(Levels{}) : std::nullopt;
  }
  switch (std::get<BlockFormat>(encoding)) {
    case BlockFormat::Q4_0: return Levels{Span::SignedExtreme, 8, Scalar::F16};
    case BlockFormat::Q5_0: return Levels{Span::SignedExtreme, 16, Scalar::F16};
    case BlockFormat::Q4_1: return Levels{Span::FromMinimum, 15, Scalar::F16, 0, true};
    case BlockFormat::Q5_1: return Levels{Span::FromMinimum, 31, Scalar::F16, 0, true};
    case BlockFormat::Q8_0:
    case BlockFormat::Q8_1: return Levels{.scale_type = Scalar::F16};
    // The sign of its scale changes no value.
    case BlockFormat::Q8_K: return Levels{.decodes_to_f32 = true};
    default: return std::nullopt;
  }
}

}  // namespace

BlockQuantizer quantizer_of(const Encoding& encoding, std::span<const Enclosure> block, const Plan& plan) {
  const Enclosure all = hull_of(block);
  if (!is_finite(all) || (magnitude(all) > format_of(Scalar::F32).highest && plan.overflows) ||
      magnitude(all) == kInfinity) {
    return [](const Enclosure&) { return unrestricted(); };
  }
  // Any scale will do for a block of zeros.
  if (magnitude(all) == 0) return [](const Enclosure& x) { return Outcome{x, {}}; };
  const Extremes extremes(block);
  if (const std::optional<Levels> levels = levels_of(encoding)) return EvenCodes(*levels, extremes, plan);
  if (const auto* scaled = std::get_if<ScaledCodes>(&encoding)) return Fp8Codes(scaled->type(), extremes, plan);
  const BlockFormat format = std::get<BlockFormat>(encoding);
  TPCHECK_ASSERT(format == BlockFormat::MXFP4 || format == BlockFormat::NVFP4);
  const Fp4Scales scales = (format == BlockFormat::MXFP4 ? mxfp4_scales : nvfp4_scales)(extremes.size(), plan);
  return [scales, &plan](const Enclosure& x) { return fp4_value(x, scales, plan); };
}

// The terms of EvenCodes, each taken as linear in a.
std::optional<BlockError> block_error(const Encoding& encoding, const Plan& plan) {
  const std::optional<Levels> levels = levels_of(encoding);
  if (!levels || levels->span != Levels::Span::Symmetric) return std::nullopt;
  const double limit = levels->limit;
  const Rounding storing = {levels->scale_type};
  const Mag of_scale = compounded(scale_error(plan) + unit_roundoff(storing) + kUlp);
  const Mag relative = (0.5 + error_of_ratio(limit, plan).at(limit)) / limit + of_scale;
  const Mag tiny = in_tiny_block(limit + 1).drift.absolute;
  const auto* format = std::get_if<BlockFormat>(&encoding);
  return BlockError{format ? layout_of(*format).values : static_cast<int>(ScaledCodes().columns),
                    relative * levels->least_size + underflow_error(storing) * limit + tiny, relative};
}

Enclosure int8_scale(std::span<const Enclosure> block, const Plan& plan) {
  return computed_scale(Extremes(block).size() / point(kInt8Limit), plan);
}

}  // namespace tpcheck::rules
