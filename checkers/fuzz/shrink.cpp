#include "checkers/fuzz/shrink.h"

#include <rapidcheck/Seq.h>
#include <rapidcheck/seq/SeqIterator.h>
#include <rapidcheck/shrink/Shrink.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "checkers/fuzz/script.h"
#include "checkers/witness/recipe.h"
#include "data/rearranged.h"
#include "program/dim_index.h"

namespace tpcheck {
namespace {

// In the units of case_cost: about a second. A dear case gets a few tries however much they cost.
constexpr double kShrinkingWork = 1.2e7;
constexpr int kFewestTries = 4;
constexpr int64_t kMostBytes = 1 << 26;
constexpr int kRounds = 4;

// Lower is simpler: zero, one, and then by significant bits and by distance from one.
std::tuple<int, int, bool> complexity(double x) {
  if (x == 0) return {0, 0, std::signbit(x)};
  if (std::isinf(x)) return {1, 2000, x < 0};
  return {exponent_of(x) - quantum_of(x) + 1, std::abs(exponent_of(x)), x < 0};
}

// The values of the type and the range that are simpler than `x` and like it, the simplest first.
std::vector<double> simpler_than(double x, Scalar type, Range range) {
  std::vector<double> all = {std::clamp(0.0, range.lo, range.hi), 1, -1, -x};
  if (std::isfinite(x) && x != 0) {
    const int exponent = std::max(exponent_of(x), -1000);
    for (const int other : rc::shrink::towards(exponent, 0)) all.push_back(std::ldexp(x, other - exponent));
    for (int bits = 0; bits < format_of(type).precision; bits += 1 + bits / 3) {
      const double step = power_of_two(exponent - bits);
      all.insert(all.end(), {std::floor(x / step) * step, std::ceil(x / step) * step});
    }
  }
  std::erase_if(all, [&](double y) {
    return !(y >= range.lo && y <= range.hi) || round_to(y, type) != y || complexity(y) >= complexity(x);
  });
  std::ranges::sort(all, {}, complexity);
  all.erase(std::unique(all.begin(), all.end()), all.end());
  return all;
}

Tensor full_of(double value, const Tensor& model) {
  return Tensor::rounded(model.type(), model.shape(), std::vector<double>(model.size(), value));
}

class Shrinker {
 public:
  Shrinker(const Plan& plan, const Target& target, Exhibit exhibit, const std::atomic<bool>& stop)
      : plan_(plan),
        program_(plan.program),
        target_(target),
        stop_(stop),
        best_(std::move(exhibit)),
        script_(program_, best_.trial.input, 1) {}

  Exhibit run() && {
    if (script_.bytes() * (script_.steps - 1) > kMostBytes) return std::move(best_);
    script_ = Script(program_, best_.trial.input, script_.steps);
    script_.origin += ", shrunk";
    for (int round = 0; round < kRounds && std::exchange(has_gained_, false); ++round) {
      drop_steps(0, script_.steps - 1);
      shrink_sizes();
      shrink_steps();
      if (Script plain = script_; std::exchange(plain.choice_seed, 0) != 0) attempt(std::move(plain));
      for_each_tensor(&Shrinker::flatten);
      shrink_sizes();
      for_each_tensor(&Shrinker::simplify);
    }
    return std::move(best_);
  }

 private:
  // One tensor of the script.
  struct Place {
    size_t part;
    int index;
  };

  bool can_try() const { return !stop_ && (work_ > 0 || tries_ < kFewestTries); }

  bool is_same_fault(const Trial& trial, const Finding& finding) const {
    const Finding& known = best_.finding;
    return finding.kind == known.kind && finding.tensor == known.tensor && finding.source.line == known.source.line &&
           trial.judgement.within_plan == best_.trial.judgement.within_plan;
  }

  // Keeps a candidate that shows the fault.
  bool attempt(std::optional<Script> candidate) {
    if (!candidate || !can_try()) return false;
    ++tries_;
    Trial trial;
    try {
      trial = assess(plan_, target_, candidate->to_case(program_), {.allowance = usual_allowance(plan_)});
    } catch (const LocatedError&) {
      work_ -= best_.trial.work(program_);
      return false;  // Some launch is impossible with it.
    }
    work_ -= trial.work(program_);
    for (Finding& finding : trial.findings()) {
      // A loop that does not end has cost more than all the rest.
      if (finding.kind == FindingKind::Unsupported) std::tie(work_, tries_) = std::pair(0, kFewestTries);
      if (!is_same_fault(trial, finding)) continue;
      script_ = std::move(*candidate);
      script_.steps = trial.input.steps;
      script_.values.resize(1 + script_.steps);
      best_ = {std::move(trial), std::move(finding)};
      return has_gained_ = true;
    }
    return false;
  }

  bool drop_steps(int64_t first, int64_t count) {
    if (count == 0) return false;
    Script candidate = script_;
    candidate.values.erase(candidate.values.begin() + 1 + first, candidate.values.begin() + 1 + first + count);
    candidate.steps -= count;
    return attempt(std::move(candidate));
  }

  // Drops runs of steps, the longest first.
  void shrink_steps() {
    for (int64_t count = script_.steps / 2; count > 0 && can_try(); count /= 2) {
      for (int64_t first = 0; count < script_.steps && first + count <= script_.steps && can_try();) {
        if (!drop_steps(first, count)) first += count;
      }
    }
  }

  // Where the wrong element lies along an axis of this length.
  std::optional<int64_t> wrong_place(const Formula& length) const {
    const std::optional<WrongElement>& wrong = best_.trial.judgement.wrong;
    if (!wrong) return std::nullopt;
    const SymbolicShape& shape = program_.nodes[wrong->node].shape;
    const auto axis = std::ranges::find(shape, length.text(), &Formula::text);
    if (axis == shape.end()) return std::nullopt;
    return coordinates(shape_at(shape, script_.sizes), wrong->index)[axis - shape.begin()];
  }

  // Keeps the part around the wrong element, or the start, the end or the middle of each axis that changes.
  bool crop(const Sizes& sizes) {
    std::set<std::vector<int64_t>> tried;
    for (int way = 0; way < 4 && can_try(); ++way) {
      std::vector<int64_t> starts;
      auto candidate = script_.resized(program_, sizes, [&](int index, int axis, int64_t from, int64_t to) {
        const int64_t spare = std::max<int64_t>(from - to, 0);
        const int64_t around = wrong_place(program_.tensors[index].shape[axis]).value_or(0) - to / 2;
        return starts.emplace_back(
            std::array{std::clamp<int64_t>(around, 0, spare), int64_t{0}, spare, spare / 2}[way]);
      });
      if (tried.insert(starts).second && attempt(std::move(candidate))) return true;
    }
    return false;
  }

  bool shrink_dim(size_t index) {
    const Dim& dim = program_.dims[index];
    const int64_t now = index_near(dim, script_.sizes[index]);
    std::vector<int64_t> places = {1, 2};
    for (const int64_t place : rc::shrink::towards<int64_t>(now, 0)) places.push_back(place);
    // A fault of one class of sizes may recur at a lower multiple of a tile.
    const int64_t tile =
        std::max<int64_t>(static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(script_.sizes[index]))) / 8, 1);
    for (int64_t size = script_.sizes[index] - tile; size > script_.sizes[index] / 2; size -= tile)
      places.push_back(index_near(dim, size));
    for (const int64_t place : std::set(places.begin(), places.end())) {
      Sizes sizes = script_.sizes;
      if (place < now) sizes[index] = dim.size(place);
      if (place < now && crop(sizes)) return true;
    }
    return false;
  }

  // All at once, for dims that must shrink together, and then each alone.
  void shrink_sizes() {
    for (Sizes halves = script_.sizes; can_try(); halves = script_.sizes) {
      for (size_t i = 0; i < halves.size(); ++i)
        halves[i] = program_.dims[i].size(index_near(program_.dims[i], halves[i]) / 2);
      if (halves == script_.sizes || !crop(halves)) break;
    }
    for (size_t dim = 0; dim < program_.dims.size(); ++dim) {
      while (shrink_dim(dim)) {
      }
    }
  }

  void for_each_tensor(void (Shrinker::*shrink)(Place)) {
    for (size_t part = 0; part < script_.values.size(); ++part) {
      for (const auto& entry : std::map(script_.values[part])) {
        if (part < script_.values.size() && can_try()) (this->*shrink)({part, entry.first});
      }
    }
  }

  bool exists(Place place) const { return place.part < script_.values.size(); }
  const Tensor& at(Place place) const { return script_.values[place.part].at(place.index); }
  Range range_of(Place place) const { return value_range(program_.tensors[place.index], box_of(script_.sizes)); }

  // Tries `from` in the units that `is_taken` picks.
  bool take(Place place, const Tensor& from, const std::function<bool(int64_t)>& is_taken) {
    if (!exists(place) || !can_try()) return false;
    const Tensor now = at(place);
    const Tensor changed =
        assembled(now, unit_of(now), [&](int64_t unit) { return RunSource(is_taken(unit) ? &from : &now, unit); });
    if (std::ranges::equal(changed.in_memory().bytes(), now.in_memory().bytes())) return true;
    Script candidate = script_;
    candidate.values[place.part][place.index] = changed;
    return attempt(std::move(candidate));
  }

  // Puts `plain` in as much of a tensor as it can, by halving.
  void clear(Place place, const Tensor& plain) {
    std::deque<std::pair<int64_t, int64_t>> parts = {{0, plain.size() / unit_of(plain)}};
    for (; !parts.empty() && can_try() && work_ > kShrinkingWork / 4; parts.pop_front()) {
      const auto [begin, end] = parts.front();
      const auto is_inside = [begin = begin, end = end](int64_t unit) { return unit >= begin && unit < end; };
      if (take(place, plain, is_inside) || end - begin == 1) continue;
      parts.insert(parts.end(), {{begin, (begin + end) / 2}, {(begin + end) / 2, end}});
    }
  }

  // One value for the whole tensor, if that will do: the plainest, one, or its largest. Else zeros in most of it.
  void flatten(Place place) {
    const Tensor now = at(place);
    const Range range = range_of(place);
    const Tensor plain = filled({Pattern::Zeros}, program_.tensors[place.index], now.shape(), range, Random(0));
    const auto everywhere = [](int64_t) { return true; };
    if (take(place, plain, everywhere)) return;
    double largest = 0;
    for (int64_t i = 0; i < now.size(); ++i)
      largest = std::abs(now.value(i)) > std::abs(largest) ? now.value(i) : largest;
    for (const double value : {1.0, largest}) {
      if (!now.encoded() && value >= range.lo && value <= range.hi && take(place, full_of(value, now), everywhere))
        break;
    }
    clear(place, plain);
  }

  // Equal values change together.
  void simplify(Place place) {
    if (at(place).encoded()) return;
    std::set<uint64_t> settled;
    for (int64_t i = 0; exists(place) && i < at(place).size() && can_try(); ++i) {
      for (bool has_changed = true; has_changed && exists(place) && settled.insert(at(place).bits(i)).second;) {
        const Tensor now = at(place);
        const auto is_equal = [&](int64_t other) { return now.bits(other) == now.bits(i); };
        has_changed = std::ranges::any_of(simpler_than(now.value(i), now.type(), range_of(place)),
                                          [&](double value) { return take(place, full_of(value, now), is_equal); });
      }
    }
  }

  const Plan& plan_;
  const Program& program_;
  const Target& target_;
  const std::atomic<bool>& stop_;
  Exhibit best_;
  Script script_;
  double work_ = kShrinkingWork;
  int tries_ = 0;
  bool has_gained_ = true;
};

}  // namespace

Exhibit shrunk(const Plan& plan, const Target& target, Exhibit exhibit, const std::atomic<bool>& stop) {
  return Shrinker(plan, target, std::move(exhibit), stop).run();
}

}  // namespace tpcheck
