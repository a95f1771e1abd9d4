#include "tests/checkers/soundness/claims.h"

#include <fmt/core.h>

#include "tests/checkers/rules/breach.h"

namespace tpcheck::test {
namespace {

// The greatest finite `measure(value, ideal)` of a node, or `least` if none is greater.
template <class Measure>
double greatest_of(std::span<const Sighting> sightings, NodeId node, int64_t steps, double least,
                   const Measure& measure) {
  for (const Sighting& sighting : sightings) {
    if (sighting.step >= steps) continue;
    const Sighting::Values& values = sighting.nodes.at(node);
    for (int64_t i = 0; i < values.computed.size(); ++i) {
      const double own = measure(values.computed[i], values.ideal[i]);
      if (std::isfinite(own)) least = std::max(least, own);
    }
  }
  return least;
}

bool breaks(const Claim& claim, const Range& first, const Range& second, const Enclosure& value,
            const Enclosure& ideal) {
  if (!may_be_defined(ideal) || may_be(value, kNotANumber)) return true;
  switch (claim.kind) {
    case Claim::Kind::Finite: return !is_finite(value);
    case Claim::Kind::Exact: return certain_error(value, ideal) > 0;
    case Claim::Kind::InRange: return greatest(value) < first.lo || least(value) > second.hi;
    case Claim::Kind::Error: return certain_error(value, ideal) > (first.hi + Mag(second.hi) * magnitude(ideal)).value;
    case Claim::Kind::RmsError: break;
  }
  TPCHECK_UNREACHABLE();
}

}  // namespace

std::string drawn_claim(const Program& program, std::span<const Sighting> sightings, Random& random) {
  const std::vector<int> results = program.subjects();
  const TensorDecl& tensor = program.tensors[results[random.below(std::ssize(results))]];
  const bool is_limited = program.steps && random.below(2) == 0;
  const int64_t steps = is_limited ? 1 + sightings[random.below(std::ssize(sightings))].step : INT64_MAX;
  const auto seen = [&](double least, const auto& measure) {
    return greatest_of(sightings, tensor.node, steps, least, measure);
  };
  constexpr std::array kMargins = {-1e-9, -1e-9, -1e-9, 1e-9, 0.5, 3.0, 100.0};
  const double margin = kMargins[random.below(kMargins.size())];
  constexpr double kFar = 1e300;
  const auto near = [&](double limit) { return std::clamp(limit + std::abs(limit) * margin, -kFar / 2, kFar / 2); };

  const auto statement = [&]() -> std::string {
    const double error = seen(0, certain_error);
    switch (random.below(8)) {
      case 0: return fmt::format("finite({})", tensor.name);
      case 1: return fmt::format("exact({})", tensor.name);
      case 2: {
        const double top = seen(-kFar, [](const Enclosure& value, const Enclosure&) { return value.lo; });
        return fmt::format("{} in [{:e}, {:.17e}]", tensor.name, -kFar, near(top));
      }
      case 3: {
        const double depth = seen(-kFar, [](const Enclosure& value, const Enclosure&) { return -value.hi; });
        return fmt::format("{} in [{:.17e}, {:e}]", tensor.name, -near(depth), kFar);
      }
      case 4:
      case 5: return fmt::format("error({}) <= {:.17e}", tensor.name, near(error));
      default: break;
    }
    const double floor = error * std::array{0.0, 1e-3, 0.3}[random.below(3)];
    const double relative = seen(0, [&](const Enclosure& value, const Enclosure& ideal) {
      return (certain_error(value, ideal) - floor) / magnitude(ideal);
    });
    return fmt::format("error({0}) <= {1:.17e} + {2:.17e} * abs({0})", tensor.name, floor, near(relative));
  };
  return fmt::format("prove {}{}\n", statement(), is_limited ? fmt::format(" for {} steps", steps) : "");
}

bool is_broken(const Program& program, const Claim& claim, const Sighting& sighting) {
  const Sizes& sizes = sighting.input->sizes;
  if (claim.steps && sighting.step >= claim.steps->integer(sizes)) return false;
  const Range first = claim.first.range(box_of(sizes));
  const Range second = claim.second.range(box_of(sizes));
  for (const NodeId node : nodes_of(program.tensors[claim.tensor])) {
    const Sighting::Values& values = sighting.nodes.at(node);
    for (int64_t i = 0; i < values.computed.size(); ++i) {
      if (breaks(claim, first, second, values.computed[i], values.ideal[i])) return true;
    }
  }
  return false;
}

std::vector<NodeId> nodes_of(const TensorDecl& tensor) {
  if (tensor.role == Role::State) return {tensor.start, tensor.node};
  return {tensor.node};
}

}  // namespace tpcheck::test
