#include "checkers/rules/summation.h"

#include "checkers/rules/rounding.h"

namespace tpcheck::rules {
namespace {

using op::Order;

// Bounds on the magnitudes of the computed partial sums.
struct Partials {
  Mag each;  // A partial sum of k terms is at most k * each + offset,
  Mag offset;
  Mag most;  // and never above this.
};

// Rounding is monotone, so a sum of k terms of at most t stays at most k t if the type holds every such k t: round t
// up until it does. Otherwise allow for growth by the rounding errors.
Mag step_bound(Mag largest, int64_t count, Mag growth, Scalar type) {
  const int spare_bits = format_of(type).precision - static_cast<int>(std::bit_width(static_cast<uint64_t>(count - 1)));
  if (spare_bits < 1 || !(largest > 0x1p-900 && largest < 0x1p900)) return largest * growth;
  const double step = power_of_two(std::max(exponent_of(largest.value) + 1 - spare_bits, spacing_exponent(type, 0)));
  return min(largest * growth, std::ceil(largest.value / step) * step);
}

// Each addition errs by at most half an ulp of its result. Sort the additions of any tree by the terms under them: the
// i-th has at most i + 1. So no tree errs more than the sequential one, whose steps are counted binade by binade.
Mag any_tree_error(int64_t count, const Partials& partials, const Rounding& acc) {
  const auto additions = static_cast<double>(count - 1);
  if (!(partials.most * 16 > partials.each * additions) || !(partials.most < 0x1p1000)) {
    return rounding_error(partials.most, acc) * additions;
  }
  Mag error;
  double counted = 1;
  double ceiling = power_of_two(std::max(exponent_of((partials.each + partials.offset).value), -1022) + 1);
  for (; counted <= additions; ceiling *= 2) {
    const double fitting = std::floor(quotient_ends(excess(ceiling, partials.offset), partials.each.value).down);
    const double reached = ceiling >= partials.most ? additions + 1 : std::clamp(fitting, counted, additions + 1);
    error += rounding_error(min(ceiling, partials.most), acc) * (reached - counted);
    counted = reached;
  }
  return error;
}

// In a tree of depth d, at most 2^(d - h) additions have height h, and each has at most 2^h terms under it.
Mag pairwise_error(int depth, const Partials& partials, const Rounding& acc) {
  Mag error;
  for (int height = 1; height <= depth; ++height) {
    error +=
        rounding_error(min(partials.each * power_of_two(height), partials.most), acc) * power_of_two(depth - height);
  }
  return error;
}

// A partial sum is at most the sum of its terms of one sign, times (1 + u) for each rounding above it. To nearest,
// that growth is at most linear in any order (Jeannerod and Rump, 2013); toward zero there is none.
Mag growth_of(int64_t roundings, const Rounding& acc) {
  if (acc.mode == Rounding::Mode::TowardZero) return 1 + 2 * kHalfUlp;
  const Mag first_order = unit_roundoff(acc) * static_cast<double>(roundings);
  return acc.mode == Rounding::Mode::Nearest || first_order <= 1 ? 1 + first_order * 2 : 1 + expm1(first_order);
}

// Terms round to f32 where they are products, and then to the accumulator. Each loses half an ulp of the largest, or
// all lose u of their magnitudes.
Drift term_error(const Terms& terms, const Summation& summation, const Rounding& rounding) {
  if (holds(rounding.type, terms.quantum, terms.largest)) return {};
  const auto count = static_cast<double>(terms.count);
  const Mag floor = terms.quantum < spacing_exponent(rounding.type, 0) ? underflow_error(rounding) * count : 0;
  if (summation.term_bits <= format_of(rounding.type).precision) return Drift::of(floor);
  const Mag u = unit_roundoff(rounding);
  return {min(floor + u * terms.magnitude, rounding_error(terms.largest, rounding) * count), floor, u};
}

// Integer sums wrap, which gives the same result in every order. Saturating ones do not.
Outcome integer_sum(const Enclosure& exact, const Terms& terms, const Rounding& acc, const Step& step) {
  const Format& format = format_of(acc.type);
  if (acc.saturate && (terms.positive > format.highest || terms.negative > -format.lowest)) {
    return or_skipped(wrapped(anything(), acc.type), exact);
  }
  return acc.type == step.node.type ? integer_result(exact, step) : or_skipped(wrapped(exact, acc.type), exact);
}

}  // namespace

void Terms::add(const Enclosure& x, int64_t copies) {
  if (tpcheck::magnitude(x) == 0) return;
  const auto times = static_cast<double>(copies);
  count += copies;
  largest = max(largest, tpcheck::magnitude(x));
  positive += Mag(std::max(x.hi, 0.0)) * times;
  negative += Mag(std::max(-x.lo, 0.0)) * times;
  magnitude += Mag(tpcheck::magnitude(x)) * times;
  quantum = std::min<int>(quantum, x.quantum);
}

// The shortest instructions are mma.m16n8k8 for f16 and bf16, and mma.m16n8k4 for tf32, which also holds a mix.
int tensor_core_block(const op::Accumulation& accumulation, Scalar a, Scalar b) {
  const auto fits = [](Scalar type) { return format_of(type).precision <= format_of(Scalar::TF32).precision; };
  if (accumulation.order != Order::Any || accumulation.acc.type == Scalar::F64 || !fits(a) || !fits(b)) return 0;
  const auto is = [&](Scalar type) { return a == type || b == type; };
  return is(Scalar::TF32) || (is(Scalar::F16) && is(Scalar::BF16)) ? 4 : 8;
}

double least_normal_factor(Scalar type) {
  return type == Scalar::BF16 || type == Scalar::TF32 ? kLeastNormal : 0x1p-14;
}

int64_t depth_of(Order order, int64_t count) {
  return order == Order::Pairwise ? static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(count - 1))) : count - 1;
}

Outcome summed(const Enclosure& exact, const Terms& own_terms, const Summation& summation, const Step& step) {
  const Rounding& acc = summation.accumulation.acc;
  const Order order = summation.accumulation.order;
  if (!is_float(acc.type)) return integer_sum(exact, own_terms, acc, step);
  if (own_terms.count == 0)
    return {exact, Drift::of(exact.specials == kNoSpecial || format_of(acc.type).has_infinity ? 0 : kUnbounded)};

  Terms terms = own_terms;
  const bool has_start = summation.start && order == Order::Any;
  if (has_start) terms.add(*summation.start);
  const bool on_tensor_cores = summation.tensor_core_block > 0;
  const Mag reach = max(terms.positive, terms.negative);
  // Atomic additions flush subnormals even under `math ieee`.
  const bool flushes = terms.quantum < -126 && (step.plan.fast() || (order == Order::Any && step.plan.any_kernel()));

  // Exact in every order if the accumulator holds each multiple of the quantum that a partial sum can be. A tensor
  // core keeps 24 bits below its largest term.
  Outcome outcome = {exact, {}};
  Mag growth = 1;
  if (flushes || !holds(acc.type, terms.quantum, reach) ||
      (on_tensor_cores && !holds(Scalar::F32, terms.quantum, terms.hidden))) {
    Drift drift;
    if (summation.rounds_terms && acc.type != Scalar::F64 && acc != Rounding{})
      drift = term_error(terms, summation, {});
    if (summation.rounds_terms || acc != Rounding{}) drift = then(drift, term_error(terms, summation, acc));
    const Mag term_growth = 1 + drift.relative;
    const int64_t depth = std::min(terms.count - 1, depth_of(order, summation.length + (has_start ? 1 : 0)));
    growth = growth_of(depth, acc) * term_growth;
    const Mag largest = min(own_terms.largest * term_growth + min(drift.floor, underflow_error(acc) * 2),
                            drift.relative == unit_roundoff(acc) && acc.mode == Rounding::Mode::Nearest
                                ? round_unbounded(own_terms.largest.value, acc.type, Direction::Up)
                                : kInfinity);
    const Mag start = has_start ? magnitude(*summation.start) : 0;
    const Partials partials = {has_start ? largest * growth : step_bound(largest, terms.count, growth, acc.type),
                               start * growth, (reach + drift.floor) * growth};

    Mag relative = unit_roundoff(acc) * static_cast<double>(depth) * growth;
    Mag absolute = any_tree_error(terms.count, partials, acc);
    if (order == Order::Pairwise) {
      absolute = min(absolute, pairwise_error(static_cast<int>(depth_of(order, summation.length)), partials, acc));
    }
    Mag floor = relative * drift.floor + (flushes ? Mag(kLeastNormal) * (2.0 * terms.count) : 0);
    absolute = min(absolute, relative * (terms.magnitude + drift.floor));
    if (on_tensor_cores) {
      // Aligning a term loses less than half an ulp of the largest, as an addition does, unless a subnormal factor
      // hides its size. Each instruction then truncates its result, which loses up to a whole ulp more.
      const auto blocks =
          static_cast<double>(std::min(terms.count - 1, summation.length / summation.tensor_core_block + 2));
      const Mag hidden = terms.hidden * kHalfUlp * static_cast<double>(terms.count);
      absolute += rounding_error(partials.most, {Scalar::F32, Rounding::Mode::TowardZero}) * blocks;
      relative += growth * kUlp * blocks;
      floor += hidden + (terms.quantum < -149 ? Mag(0x1p-148) * static_cast<double>(terms.count) : 0);
    }
    // A relative bound is one on the sum of magnitudes, which is the sum's own only for terms of one sign.
    const bool one_sign = !has_start && (terms.positive == 0 || terms.negative == 0);
    absolute += drift.absolute + floor;
    drift = one_sign ? Drift{absolute, drift.floor + floor, drift.relative + relative} : Drift::of(absolute);
    const Enclosure near = widened(exact, drift);
    outcome = {
        between(one_sign && terms.negative == 0 ? std::max(near.lo, 0.0) : near.lo,
                one_sign && terms.positive == 0 ? std::min(near.hi, 0.0) : near.hi, terms.quantum, exact.specials),
        drift};
  }

  const Format& format = format_of(acc.type);
  const int overflows = (terms.positive * growth > format.highest ? kPlusInfinity : 0) |
                        (terms.negative * growth > format.highest ? kMinusInfinity : 0);
  const bool stops = acc.saturate || acc.mode == Rounding::Mode::TowardZero;
  if ((overflows != 0 && (stops || step.plan.overflows)) ||
      (exact.specials != kNoSpecial && (acc.saturate || !format.has_infinity))) {
    const int specials = exact.specials | overflows;
    const bool clash = (specials & kPlusInfinity) != 0 && (specials & kMinusInfinity) != 0;
    if (stops || !format.has_infinity) return unrestricted();
    outcome = {with_specials(outcome.allowed, specials | (clash ? kNotANumber : 0)), Drift::of(kUnbounded)};
  }
  return outcome;
}

std::vector<Enclosure> sequential_sums(std::span<const Enclosure> terms, const Summation& summation, const Plan& plan) {
  const Rounding& acc = summation.accumulation.acc;
  const auto accumulated = [&](const Enclosure& x) {
    const Enclosure narrow = acc.type == Scalar::F64 ? x : in_f32_or_better(x, plan).allowed;
    return acc == Rounding{} ? narrow : hull(narrow, rounded(narrow, acc, plan).allowed);
  };
  std::vector<Enclosure> sums;
  sums.reserve(terms.size());
  for (const Enclosure& term : terms)
    sums.push_back(sums.empty() ? accumulated(term) : accumulated(sums.back() + accumulated(term)));
  return sums;
}

bool is_worth_following(const Summation& summation, const Step& step, int64_t total_terms) {
  constexpr int64_t kMostTerms = 1 << 21;
  return summation.accumulation.order == Order::Sequential && is_float(summation.accumulation.acc.type) &&
         !step.operands[0].tracks_error() && total_terms <= kMostTerms;
}

}  // namespace tpcheck::rules
