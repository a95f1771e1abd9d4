#include "checkers/rules/chain/sampling.h"

#include <numeric>
#include <set>

#include "numeric/random.h"
#include "program/values.h"
#include "reference/elementwise.h"
#include "reference/ideal.h"

namespace tpcheck::rules {
namespace {

using F = op::Function;

// In cells.
constexpr double kCostOfSample = 2;
constexpr double kCostOfArithmetic = 0.15;
constexpr double kCostOfOther = 4;

// The best samples, from which others are bred.
constexpr size_t kParents = 16;
// One bisection, which takes about 32 samples, is tried for each so many that are bred.
constexpr int64_t kSamplesPerJump = 128;

bool is_arithmetic(const Node& node) {
  return is_function(node, {F::Add, F::Subtract, F::Multiply, F::Divide, F::Negate}) ||
         std::holds_alternative<op::Convert>(node.operation);
}

bool may_jump(const Node& node) { return is_function(node, {F::Round, F::Floor, F::Ceil, F::Less, F::LessEqual}); }

double result_of(const Node& node, const std::array<double, 3>& x) {
  const auto* elementwise = std::get_if<op::Elementwise>(&node.operation);
  if (!elementwise) return x[0];
  const F function = elementwise->function;
  if (function == F::Add) return x[0] + x[1];
  if (function == F::Subtract) return x[0] - x[1];
  if (function == F::Multiply) return x[0] * x[1];
  if (function == F::Divide) return x[0] / x[1];
  if (function == F::Negate) return -x[0];
  const std::array points = {point(x[0]), point(x[1]), point(x[2])};
  std::array<reference::RowView<double>, 3> rows;
  for (size_t i = 0; i < node.operands.size(); ++i) rows[i] = {&points[i], 1};
  return reference::representative(reference::elementwise<double>(node, rows)[0]);
}

double stored(double x, const Node& node) {
  const auto* convert = std::get_if<op::Convert>(&node.operation);
  const Rounding rounding = convert ? convert->rounding : Rounding{node.type};
  const bool wraps = !is_float(node.type) && node.type != Scalar::Bool && !rounding.saturate && std::abs(x) < 0x1p62;
  if (wraps && x == std::floor(x)) return decode(encode(x, node.type), node.type);
  return round_to(x, rounding.type, direction_of(rounding), rounding.saturate);
}

class Sampler {
 public:
  Sampler(const Program& program, const Chain& chain, const std::vector<Sources>& cells, const Hunt& hunt)
      : nodes_(program.nodes),
        chain_(chain),
        cells_(cells),
        hunt_(hunt),
        random_(hunt.seed, "formula"),
        computed_(chain.places()),
        ideal_(chain.places()) {}

  std::vector<Sample> run() {
    for (const Box& box : hunt_.starts) {
      Sample& start = starts_.emplace_back(Sample{box.cell});
      for (size_t i = 0; i < box.parts.size(); ++i) start.values.push_back(value_in(box.cell, i, box.parts[i]));
      offer(start);
    }
    if (can_sweep(cells_)) {
      for (size_t cell = 0; cell < cells_.size(); ++cell) {
        Sample sample = {cell, std::vector<double>(chain_.sources.size())};
        sweep(sample, 0);
      }
    } else {
      breed();
    }
    return {best_.begin(), std::next(best_.begin(), static_cast<int64_t>(std::min(best_.size(), hunt_.wanted)))};
  }

 private:
  struct Worse {
    bool operator()(const Sample& a, const Sample& b) const {
      return std::tie(b.score, a.cell, a.values) < std::tie(a.score, b.cell, b.values);
    }
  };

  double value_in(size_t cell, size_t source, const Enclosure& part) const {
    const Enclosure one = cells_[cell][source].sliver(part, Spot::Middle, 0);
    const double value = reference::representative(has_reals(one) ? with_specials(one, kNoSpecial) : one);
    return std::isnan(value) ? 0 : value;
  }

  void offer(Sample& sample) {
    size_t place = 0;
    for (; place < chain_.sources.size(); ++place) {
      ideal_[place] = sample.values[place];
      computed_[place] = round_to(ideal_[place], nodes_[chain_.sources[place]].type);
    }
    for (const Chain::Link& link : chain_.links) {
      const Node& node = nodes_[link.id];
      std::array<double, 3> computed = {};
      std::array<double, 3> ideal = {};
      for (size_t i = 0; i < link.operands.size(); ++i) {
        computed[i] = computed_[link.operands[i]];
        ideal[i] = ideal_[link.operands[i]];
      }
      ideal_[place] = result_of(node, ideal);
      computed_[place] = stored(computed == ideal ? ideal_[place] : result_of(node, computed), node);
      ++place;
    }
    sample.score = hunt_.score(computed_.back(), ideal_.back());
    if (std::isnan(sample.score)) sample.score = -kInfinity;
    const size_t room = std::max(hunt_.wanted, kParents);
    if (best_.size() == room && sample.score <= best_.rbegin()->score) return;
    best_.insert(sample);
    if (best_.size() > room) best_.erase(std::prev(best_.end()));
  }

  void sweep(Sample& sample, size_t source) {
    if (source == sample.values.size()) return offer(sample);
    const auto take = [&](double value) {
      sample.values[source] = value;
      sweep(sample, source + 1);
    };
    const std::optional<Scalar> type = cells_[sample.cell][source].type();
    const Enclosure& all = cells_[sample.cell][source].whole().ideal;
    if (!type) return take(value_in(sample.cell, source, all));
    for (int64_t i = ordinal(all.lo, *type); i <= ordinal(all.hi, *type); ++i) take(value_at(i, *type));
    if (may_be(all, kPlusInfinity)) take(kInfinity);
    if (may_be(all, kMinusInfinity)) take(-kInfinity);
  }

  // Anywhere in the range, evenly by value or by binade.
  double drawn(const Enclosure& all, Scalar type) {
    const double share = random_.uniform();
    if (random_.below(2) == 0 || format_of(type).bytes == 8) return all.lo * (1 - share) + all.hi * share;
    const int64_t first = ordinal(all.lo, type);
    return value_at(first + random_.below(ordinal(all.hi, type) - first + 1), type);
  }

  // A step of any size, from the whole range down to the last bits. It turns back at an end of the range.
  double nudged(double x, const Enclosure& all, Scalar type) {
    const double scale = random_.below(2) == 0 ? all.hi / 2 - all.lo / 2 : std::abs(x);
    const auto depth = static_cast<int>(random_.below(std::clamp(format_of(type).precision - 4, 1, 20)));
    const double step = scale * power_of_two(-depth) * (2 * random_.uniform() - 1);
    return x + step >= all.lo && x + step <= all.hi ? x + step : x - step;
  }

  void move(Sample& sample, size_t source, bool anywhere) {
    const std::optional<Scalar> type = cells_[sample.cell][source].type();
    const Enclosure& all = cells_[sample.cell][source].whole().ideal;
    double& x = sample.values[source];
    if (!type || all.lo == all.hi) {
      x = type ? all.lo : value_in(sample.cell, source, all);
      return;
    }
    const double aim = anywhere || std::isinf(x) ? drawn(all, *type) : nudged(x, all, *type);
    x = round_unbounded(std::clamp(aim, all.lo, all.hi), *type, Direction::Nearest) + 0.0;
  }

  Sample any_sample() {
    Sample sample = {static_cast<size_t>(random_.below(std::ssize(cells_))),
                     std::vector<double>(chain_.sources.size())};
    for (size_t source = 0; source < sample.values.size(); ++source) move(sample, source, true);
    return sample;
  }

  // Bisects from a sample towards another value of one source, down to two neighbours between which the ideal at
  // `place` jumps. If the computed value jumps elsewhere, it is wrong at one of them.
  void close_in(Sample sample, size_t source, size_t place) {
    const Scalar type = cells_[sample.cell][source].type().value();
    offer(sample);
    const double level = ideal_[place];
    int64_t near = ordinal(sample.values[source], type);
    move(sample, source, true);
    int64_t far = ordinal(sample.values[source], type);
    offer(sample);
    if (ideal_[place] == level) return;
    for (int64_t middle = std::midpoint(near, far); middle != near; middle = std::midpoint(near, far)) {
      sample.values[source] = value_at(middle, type);
      offer(sample);
      (ideal_[place] == level ? near : far) = middle;
    }
  }

  // The error is flat on both sides of a jump, so breeding would not find it.
  void visit_jumps(const std::vector<size_t>& free, int64_t samples) {
    std::vector<size_t> places;
    for (size_t link = 0; link < chain_.links.size(); ++link) {
      if (may_jump(nodes_[chain_.links[link].id])) places.push_back(chain_.sources.size() + link);
    }
    for (int64_t i = 0; !places.empty() && !free.empty() && i < samples / kSamplesPerJump && !is_done(); ++i) {
      const Sample sample = any_sample();
      const size_t source = free[random_.below(std::ssize(free))];
      if (cells_[sample.cell][source].type()) close_in(sample, source, places[random_.below(std::ssize(places))]);
    }
  }

  // A child of a good sample differs in one source, so the roundings that do not depend on it stay as bad as they were.
  void breed() {
    double cost = kCostOfSample;
    for (const Chain::Link& link : chain_.links)
      cost += is_arithmetic(nodes_[link.id]) ? kCostOfArithmetic : kCostOfOther;
    std::vector<size_t> free;
    for (size_t i = 0; i < chain_.sources.size(); ++i) {
      if (cells_[0][i].type() && !is_point(cells_[0][i].whole().ideal)) free.push_back(i);
    }
    const auto samples = static_cast<int64_t>(hunt_.effort / cost);
    visit_jumps(free, samples);
    Sample sample;
    for (int64_t i = 0; best_.empty() || (i < samples && !is_done()); ++i) {
      if (i % 8 == 0 || (i % 8 < 4 && starts_.empty()) || free.empty()) {
        sample = any_sample();
      } else if (i % 8 < 4) {
        sample = starts_[random_.below(std::ssize(starts_))];
        for (const size_t source : free) move(sample, source, false);
      } else {
        sample = *std::next(best_.begin(), random_.below(static_cast<int64_t>(std::min(best_.size(), kParents))));
        move(sample, free[random_.below(std::ssize(free))], false);
      }
      offer(sample);
    }
  }

  bool is_done() const { return best_.size() >= hunt_.wanted && best_.begin()->score >= hunt_.enough; }

  const std::vector<Node>& nodes_;
  const Chain& chain_;
  const std::vector<Sources>& cells_;
  const Hunt& hunt_;
  Random random_;
  std::vector<double> computed_;
  std::vector<double> ideal_;
  std::vector<Sample> starts_;
  std::set<Sample, Worse> best_;
};

}  // namespace

std::vector<Sample> worst_samples(const Program& program, const Chain& chain, const std::vector<Sources>& cells,
                                  const Hunt& hunt) {
  return Sampler(program, chain, cells, hunt).run();
}

double sampled_error(double computed, double ideal) {
  if (computed == ideal) return 0;
  return std::isnan(computed - ideal) ? kInfinity : std::abs(computed - ideal);
}

}  // namespace tpcheck::rules
