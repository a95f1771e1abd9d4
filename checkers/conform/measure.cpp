#include "checkers/conform/measure.h"

#include <fmt/core.h>

#include "checkers/conform/describe.h"
#include "program/values.h"
#include "reference/evaluate.h"

namespace tpcheck {
namespace {

using reference::enclose;

// An infinity is at no distance from itself, and NaN is infinitely far from everything. Empty if the ideal is
// undefined.
Enclosure distance(const Enclosure& computed, const Enclosure& ideal) {
  if (!may_be_defined(ideal)) return nothing();
  if (computed.specials == kNoSpecial) return abs(computed - with_specials(ideal, ideal.specials & ~kNotANumber));
  const Enclosure far = point(kInfinity);
  if (may_be(computed, kNotANumber) || !may_be(ideal, computed.specials)) return far;
  return has_reals(ideal) || ideal.specials != computed.specials ? hull(point(0), far) : point(0);
}

class ClaimTester {
 public:
  ClaimTester(const Program& program, const Claim& claim, const Sizes& sizes, const Tensor& computed,
              reference::Ideal& ideal)
      : claim_(claim),
        tensor_(program.tensors[claim.tensor]),
        computed_(computed),
        ideal_(ideal),
        first_(enclose<double>(claim.first.value(sizes))),
        second_(enclose<double>(claim.second.value(sizes))) {}

  ClaimTest run() {
    ClaimTest result;
    for (int64_t i = 0; i < computed_.size(); ++i) {
      const Enclosure value = enclose(computed_, i);
      Enclosure broken = breaks(value, ideal_[tensor_.node][i]);
      if (!is_point(broken)) broken = breaks(value, ideal_.refine(tensor_.node, i));
      if (broken.lo == 1) return {violation_at(i)};
      if (broken.hi == 1 && result.doubt.empty()) {
        result.doubt = fmt::format("the reference only knows that the ideal of {} is in {}", element(i),
                                   describe(ideal_[tensor_.node][i]));
      }
    }
    return claim_.kind == Claim::Kind::RmsError && result.doubt.empty() ? test_rms() : result;
  }

 private:
  // Whether one element breaks the claim: 0, 1, or both if the ideal is too wide to tell.
  Enclosure breaks(const Enclosure& value, const Enclosure& ideal) const {
    if (!may_be_defined(ideal)) return point(1);
    const Enclosure broken = with_specials(breaks_if_defined(value, ideal), kNoSpecial);
    return may_be(ideal, kNotANumber) ? hull(broken, point(1)) : broken;
  }

  Enclosure breaks_if_defined(const Enclosure& value, const Enclosure& ideal) const {
    switch (claim_.kind) {
      case Claim::Kind::Finite: return point(value.specials == kNoSpecial ? 0 : 1);
      case Claim::Kind::Exact: return less(point(0), distance(value, ideal));
      case Claim::Kind::InRange:
        return may_be(value, kNotANumber) ? point(1) : maximum(less(value, first_), less(second_, value));
      case Claim::Kind::Error: {
        const Enclosure size = has_reals(ideal) ? abs(with_specials(ideal, kNoSpecial)) : point(0);
        return less(first_ + second_ * size, distance(value, ideal));
      }
      case Claim::Kind::RmsError: break;
    }
    return point(0);
  }

  // Scaled by the limit, so that no square near it overflows or vanishes.
  Enclosure root_mean_square(bool refined) {
    const Enclosure scale = point(power_of_two(first_.hi > 0 ? std::clamp(exponent_of(first_.hi), -1000, 1000) : -200));
    Enclosure squares = point(0);
    for (int64_t i = 0; i < computed_.size(); ++i) {
      const Enclosure exact = refined ? ideal_.refine(tensor_.node, i) : ideal_[tensor_.node][i];
      squares = squares + square(distance(enclose(computed_, i), exact) / scale);
    }
    return sqrt(squares / point(static_cast<double>(computed_.size()))) * scale;
  }

  ClaimTest test_rms() {
    Enclosure rms = root_mean_square(false);
    if (!is_point(less(first_, rms))) rms = root_mean_square(true);
    const Enclosure broken = less(first_, rms);
    if (broken.lo == 1) return {refutation(fmt::format("rms_error({}) is {:.6g}", tensor_.name, least(rms)))};
    if (broken.hi == 1)
      return {std::nullopt, fmt::format("the reference only knows that the error is in {}", describe(rms))};
    return {};
  }

  std::string element(int64_t index) const { return element_name(tensor_.name, computed_.shape(), index); }

  Finding refutation(const std::string& evidence) const {
    return {.kind = FindingKind::Refuted,
            .message = fmt::format("`{}` is false: {}", claim_.text, evidence),
            .source = claim_.location,
            .tensor = tensor_.name};
  }

  Finding violation_at(int64_t index) {
    const Enclosure value = enclose(computed_, index);
    const Enclosure ideal = ideal_.refine(tensor_.node, index);
    const bool about_error = claim_.kind == Claim::Kind::Error || claim_.kind == Claim::Kind::Exact;
    Finding finding =
        refutation(!may_be_defined(ideal) ? fmt::format("the ideal of {} is undefined", element(index))
                   : about_error ? fmt::format("{} is off by {:.6g}", element(index), least(distance(value, ideal)))
                                 : fmt::format("{} is {}", element(index), describe(computed_, index)));
    finding.details = {
        {"element", element(index)}, {"computed", describe(computed_, index)}, {"ideal", describe_ideal(ideal)}};
    return finding;
  }

  const Claim& claim_;
  const TensorDecl& tensor_;
  const Tensor& computed_;
  reference::Ideal& ideal_;
  Enclosure first_;
  Enclosure second_;
};

}  // namespace

Measurement measure(NodeId node, const Tensor& computed, reference::Ideal& ideal) {
  // The least and greatest error of an element, to a double's precision; none counts where the ideal may be undefined.
  const auto error_at = [&](int64_t i, const Enclosure& exact) -> Range {
    const Enclosure value = enclose(computed, i);
    if ((value.specials | exact.specials) == kNoSpecial) {
      return {std::max({value.lo - exact.hi, exact.lo - value.hi, 0.0}),
              std::max(value.hi - exact.lo, exact.hi - value.lo)};
    }
    if (!may_be_defined(exact)) return {0, 0};
    const Enclosure error = distance(value, exact);
    return may_be(exact, kNotANumber) ? Range{0, kInfinity} : Range{least(error), greatest(error)};
  };
  const Grid<Enclosure>& exact = ideal[node];
  std::vector<Range> errors(computed.size());
  parallel_for(computed.size(), kTaskCells, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) errors[i] = error_at(i, exact[i]);
  });
  double largest = 0;
  for (const Range& error : errors) largest = std::max(largest, error.lo);
  // An element is refined if its error might be well above all that are certain, and above the reference's own.
  for (int64_t i = 0; i < computed.size(); ++i) {
    if (errors[i].hi > largest * 1.001 + 0x1p-900 + 0x1p-45 * mignitude(exact[i]))
      errors[i] = error_at(i, ideal.refine(node, i));
    largest = std::max(largest, errors[i].lo);
  }
  if (largest == 0 || std::isinf(largest)) return {largest, largest};
  double squares = 0;
  for (const Range& error : errors) squares += (error.lo / largest) * (error.lo / largest);
  return {largest, largest * std::sqrt(squares / static_cast<double>(errors.size()))};
}

ClaimTest test_claim(const Program& program, const Claim& claim, const Sizes& sizes, const Tensor& computed,
                     reference::Ideal& ideal) {
  return ClaimTester(program, claim, sizes, computed, ideal).run();
}

}  // namespace tpcheck
