#include "checkers/conform/measure.h"

#include <fmt/core.h>

#include "checkers/conform/describe.h"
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

// Each element's error, refined while `is_clear` does not accept it.
template <class IsClear>
std::vector<Enclosure> errors_of(NodeId node, const Tensor& computed, reference::Ideal& ideal,
                                 const IsClear& is_clear) {
  std::vector<Enclosure> errors(computed.size());
  for (int64_t i = 0; i < computed.size(); ++i) {
    errors[i] = distance(enclose(computed, i), ideal[node][i]);
    if (!is_clear(errors[i])) errors[i] = distance(enclose(computed, i), ideal.refine(node, i));
  }
  return errors;
}

// Scaled by a power of two, so that squares neither overflow nor vanish.
Enclosure root_mean_square(const std::vector<Enclosure>& errors) {
  double largest = 0;
  for (const Enclosure& error : errors) largest = std::max(largest, magnitude(error));
  const Enclosure scale = point(power_of_two(std::clamp(exponent_of(largest), -1000, 1000)));
  Enclosure squares = point(0);
  int64_t count = 0;
  for (const Enclosure& error : errors) {
    if (!may_be_defined(error)) continue;
    squares = squares + square(error / scale);
    ++count;
  }
  return sqrt(squares / point(static_cast<double>(std::max<int64_t>(count, 1)))) * scale;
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

  ClaimTest test_rms() {
    Enclosure rms = root_mean_square(errors_of(tensor_.node, computed_, ideal_, [](const Enclosure&) { return true; }));
    if (!is_point(less(first_, rms))) {
      rms =
          root_mean_square(errors_of(tensor_.node, computed_, ideal_, [](const Enclosure& e) { return is_point(e); }));
    }
    const Enclosure broken = less(first_, rms);
    if (broken.lo == 1) return {refutation(fmt::format("rms_error({}) is {:.6g}", tensor_.name, least(rms)))};
    if (broken.hi == 1)
      return {std::nullopt, fmt::format("the reference only knows that the error is in {}", describe(rms))};
    return {};
  }

  std::string element(int64_t index) const { return describe_element(tensor_.name, computed_.shape(), index); }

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
                                 : fmt::format("{} is {}", element(index), describe(value)));
    finding.details = {{"element", element(index)}, {"computed", describe(value)}, {"ideal", describe_ideal(ideal)}};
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
  // An error matters if it might be well above all that are certain.
  double certain = 0;
  for (int64_t i = 0; i < computed.size(); ++i) {
    const Enclosure error = distance(enclose(computed, i), ideal[node][i]);
    if (may_be_defined(error) && !may_be(ideal[node][i], kNotANumber)) certain = std::max(certain, least(error));
  }
  const auto is_clear = [&](const Enclosure& error) {
    return !may_be_defined(error) || greatest(error) <= std::max(least(error), certain) * 1.001 + 0x1p-900;
  };
  std::vector<Enclosure> errors = errors_of(node, computed, ideal, is_clear);
  double largest = 0;
  for (int64_t i = 0; i < computed.size(); ++i) {
    errors[i] = may_be(ideal[node][i], kNotANumber) ? nothing() : point(least(errors[i]));
    if (may_be_defined(errors[i])) largest = std::max(largest, least(errors[i]));
  }
  return {largest, least(root_mean_square(errors))};
}

ClaimTest test_claim(const Program& program, const Claim& claim, const Sizes& sizes, const Tensor& computed,
                     reference::Ideal& ideal) {
  return ClaimTester(program, claim, sizes, computed, ideal).run();
}

}  // namespace tpcheck
