#include "checkers/conform/claim_test.h"

#include <fmt/core.h>

#include "checkers/conform/describe.h"
#include "program/values.h"
#include "reference/evaluate.h"

namespace tpcheck {

using reference::enclose;

struct ClaimTest::Values {
  NodeId node;
  const Tensor& computed;
  reference::Ideal& ideal;
};

ClaimTest::ClaimTest(const Program& program, const Claim& claim, const Case& input)
    : claim_(&claim),
      tensor_(&program.tensors[claim.tensor]),
      first_(enclose<double>(claim.first.value(input.sizes))),
      second_(enclose<double>(claim.second.value(input.sizes))),
      has_one_step_(input.steps == 1),
      scale_(point(power_of_two(first_.hi > 0 ? std::clamp(exponent_of(first_.hi), -1000, 1000) : -200))),
      mean_squares_(point(0)) {}

bool ClaimTest::is_plainly_met(const Measurement& errors) const {
  if (errors.largest_limit == kInfinity) return false;
  switch (claim_->kind) {
    case Claim::Kind::Finite:
    case Claim::Kind::RmsError: return true;
    case Claim::Kind::Exact: return errors.largest_limit == 0;
    case Claim::Kind::Error: return errors.largest_limit <= first_.lo;
    case Claim::Kind::InRange: break;
  }
  return false;
}

bool ClaimTest::observe(NodeId node, const Tensor& computed, const Measurement& errors, reference::Ideal& ideal) {
  if (violation) return false;
  const Values values = {node, computed, ideal};
  for (int64_t i = 0, count = is_plainly_met(errors) ? 0 : computed.size(); i < count; ++i) {
    const Enclosure value = enclose(computed, i);
    Enclosure broken = breaks(value, ideal[node][i]);
    if (!is_point(broken)) broken = breaks(value, ideal.refine(node, i));
    if (broken.lo == 1) {
      violation = violation_at(values, i);
      return true;
    }
    if (broken.hi == 1 && doubt.empty()) {
      doubt = fmt::format("the reference only knows that the ideal of {} is in {}",
                          element_name(tensor_->name, computed.shape(), i), describe(ideal[node][i]));
    }
  }
  if (claim_->kind == Claim::Kind::RmsError && doubt.empty()) add_mean_square(values, errors);
  return false;
}

// Whether one element breaks the claim: 0, 1, or both if the ideal is too wide to tell.
Enclosure ClaimTest::breaks(const Enclosure& value, const Enclosure& ideal) const {
  if (!may_be_defined(ideal)) return point(1);
  const Enclosure broken = with_specials(breaks_if_defined(value, ideal), kNoSpecial);
  return may_be(ideal, kNotANumber) ? hull(broken, point(1)) : broken;
}

Enclosure ClaimTest::breaks_if_defined(const Enclosure& value, const Enclosure& ideal) const {
  switch (claim_->kind) {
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

Enclosure ClaimTest::mean_square(const Values& values, bool refined) const {
  Enclosure squares = point(0);
  for (int64_t i = 0; i < values.computed.size(); ++i) {
    const Enclosure exact = refined ? values.ideal.refine(values.node, i) : values.ideal[values.node][i];
    squares = squares + square(distance(enclose(values.computed, i), exact) / scale_);
  }
  return squares / point(static_cast<double>(values.computed.size()));
}

// The measurement is enough, unless it leaves a single step open: that is worth the second tier.
void ClaimTest::add_mean_square(const Values& values, const Measurement& errors) {
  const auto is_open = [&](const Enclosure& mean) {
    return has_one_step_ && !is_point(less(first_, sqrt(mean) * scale_));
  };
  const bool is_known = errors.rms_limit < kInfinity;
  Enclosure mean = is_known ? square(between(errors.rms, errors.rms_limit) / scale_) : mean_square(values, false);
  if (is_open(mean)) mean = mean_square(values, true);
  mean_squares_ = mean_squares_ + mean;
  ++steps_;
}

void ClaimTest::finish() {
  if (steps_ == 0 || violation || !doubt.empty()) return;
  const Enclosure rms = sqrt(mean_squares_ / point(static_cast<double>(steps_))) * scale_;
  const Enclosure broken = less(first_, rms);
  if (broken.lo == 1) {
    violation = refutation(fmt::format("rms_error({}) is {:.6g}", tensor_->name, least(rms)));
  } else if (broken.hi == 1) {
    doubt = fmt::format("the reference only knows that the error is in {}", describe(rms));
  }
}

Finding ClaimTest::refutation(const std::string& evidence) const {
  return {.kind = FindingKind::Refuted,
          .message = fmt::format("`{}` is false: {}", claim_->text, evidence),
          .source = claim_->location,
          .tensor = tensor_->name};
}

Finding ClaimTest::violation_at(const Values& values, int64_t index) const {
  const std::string element = element_name(tensor_->name, values.computed.shape(), index);
  const Enclosure value = enclose(values.computed, index);
  const Enclosure ideal = values.ideal.refine(values.node, index);
  const bool about_error = claim_->kind == Claim::Kind::Error || claim_->kind == Claim::Kind::Exact;
  Finding finding =
      refutation(!may_be_defined(ideal) ? fmt::format("the ideal of {} is undefined", element)
                 : about_error          ? fmt::format("{} is off by {:.6g}", element, least(distance(value, ideal)))
                                        : fmt::format("{} is {}", element, describe(values.computed, index)));
  finding.details = {
      {"element", element}, {"computed", describe(values.computed, index)}, {"ideal", describe_ideal(ideal)}};
  return finding;
}

}  // namespace tpcheck
