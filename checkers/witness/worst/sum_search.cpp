// Follows a kernel's order with concrete terms. A lane is built greedily: it climbs to a binade, where roundings are
// large, and then takes whatever loses the most. A tree keeps a pool for each of its sums, with the worst of each size
// and pattern of last bits, since an addition can round only where its operands' last bits let it.
#include "checkers/witness/worst/sum_search.h"

#include <algorithm>
#include <deque>

#include "numeric/interval.h"

namespace tpcheck::witness {
namespace {

using Join = SumOrder::Join;
using Lane = SumOrder::Lane;

// Terms or pairs tried in about a second.
constexpr double kTrials = 1.5e7;
constexpr double kMostOwnPools = 0x1p17;
constexpr int kMostBreadth = 32;

// A term, or a sum of parts.
struct Part {
  Term term;  // A sum has only a value and a loss.
  const Part* left = nullptr;
  const Part* right = nullptr;
  const std::vector<const Part*>* run = nullptr;
};

void flatten(const Part& part, const std::function<void(const Term&)>& take) {
  if (part.run) {
    for (const Part* piece : *part.run) flatten(*piece, take);
  } else if (part.right) {
    if (part.left) flatten(*part.left, take);
    flatten(*part.right, take);
  } else {
    take(part.term);
  }
}

// Ways to form one sum.
struct Pool {
  double full = 0;   // The sum of its largest terms,
  double scale = 0;  // and of their magnitudes.
  std::vector<Part> parts;
};

// The start of the binade of the values just below a size.
double top_binade(double size) { return power_of_two(std::max(exponent_of(next_down(std::abs(size))), -1000)); }

double remainder_of(double x, double modulus) { return x - std::floor(x / modulus) * modulus; }

// How finely a pool tells sums apart.
struct Detail {
  int sizes = 0;  // In each of the top two binades.
  int zeros = 0;  // At the end of a value.
  size_t most = 0;
};

// Keeps the worst sum of each kind.
class Sieve {
 public:
  Sieve(const Pool& shape, const Detail& detail, Scalar type)
      : shape_{shape.full, shape.scale},
        detail_(detail),
        top_(top_binade(shape.scale)),
        ulp_(spacing_exponent(type, top_binade(shape.full))),
        worth_(power_of_two(-format_of(type).precision)),
        patterns_(10 + 2 * detail.zeros),
        kept_(static_cast<size_t>(2 * detail.sizes + 5) * patterns_) {}

  // The place for the sum, if it is the worst of its kind so far.
  Part* place_for(double value, double loss) {
    if (!std::isfinite(value) || !std::isfinite(loss)) return nullptr;
    std::optional<Part>& kept = kept_[size_of(value) * patterns_ + pattern_of(value)];
    if (kept && !(loss - kept->term.loss > (kept->term.value - value) * worth_ / 4)) return nullptr;
    kept = Part{{.value = value, .loss = loss}};
    return &*kept;
  }

  Pool pool() const {
    Pool pool = shape_;
    for (const std::optional<Part>& part : kept_) {
      if (part) pool.parts.push_back(*part);
    }
    if (pool.parts.size() <= detail_.most) return pool;
    std::ranges::stable_sort(pool.parts, std::greater<>(),
                             [&](const Part& part) { return part.term.loss + part.term.value * worth_ * 4; });
    pool.parts.resize(detail_.most);
    return pool;
  }

 private:
  int size_of(double value) const {
    const double size = value - shape_.full + shape_.scale;
    const auto among = [&](double from, double to) {
      return std::min(static_cast<int>((from - size) / (from - to) * detail_.sizes), detail_.sizes - 1);
    };
    if (size >= std::max(shape_.scale * 0.99, top_)) return 0;
    if (size >= top_) return 1 + among(shape_.scale, top_);
    if (size >= top_ / 2) return 1 + detail_.sizes + among(top_, top_ / 2);
    return 1 + 2 * detail_.sizes + (size < top_ / 4 ? 1 : 0) + (size < top_ / 64 ? 1 : 0);
  }

  // The bits around the last that the largest sum keeps; or, if those are zero, the next two that are not.
  int pattern_of(double value) const {
    // NaN where the scaling overflows, as it may if the largest sum is zero. Those bits are then zero.
    const double last = remainder_of(value * power_of_two(-ulp_), 4);
    if (last > 0) return std::min(static_cast<int>(last * 2), 7);
    if (value == 0) return patterns_ - 1;
    const int quantum = quantum_of(value);
    const int next_bit = remainder_of(value * power_of_two(-quantum), 4) >= 2 ? 1 : 0;
    return 8 + 2 * std::clamp(quantum - ulp_ - 2, 0, detail_.zeros) + next_bit;
  }

  Pool shape_;
  Detail detail_;
  double top_;
  int ulp_;
  double worth_;  // Of a larger value, in loss to come.
  int patterns_;
  std::vector<std::optional<Part>> kept_;
};

// What is added in turn: a lane's terms, or the lanes.
struct Chain {
  int64_t count = 0;
  std::function<double(int64_t i)> largest;
  std::function<void(int64_t i, double start, double spacing, std::vector<Part>& parts)> offer;
  int64_t alike_before = 0;  // Those before this one all have the same offers.
  std::optional<TensorCore> unit;
};

// While the sum is below `goal`, a larger term is worth this much loss for each unit of its value.
struct Climb {
  double goal = 0;
  double worth = 0;
};

class SumSearcher {
 public:
  using Sum = const Pool*;

  explicit SumSearcher(const SumTask& task) : task_(task), order_(task.order), add_(fused_add(task.acc)) {
    const bool alike = task.source.alike();
    const double trials = kTrials * task.effort;
    // Alike terms are chosen a few times in each binade, and their trees have few shapes.
    const double width = alike ? std::sqrt(trials / 4000) : trials / static_cast<double>(order_.length) / 16;
    breadth_ = static_cast<int>(std::clamp<double>(width, 2, kMostBreadth));
    const double joins = alike ? 64 : static_cast<double>(order_.lanes * (order_.lane == Lane::Scan ? order_.run : 1));
    const double parts = std::clamp(std::sqrt(trials / joins), 8.0, 600.0);
    // An addition far up rounds only if some sum below it ends in a bit that far up. In a tree, any will do if the
    // terms have all their bits.
    const TermSource& source = task.source;
    const bool has_few_bits = format_of(source.a.type).precision < format_of(task.acc.type).precision;
    const bool looks_up = order_.join == Join::InTurn || (has_few_bits && parts >= 100);
    const int levels = std::bit_width(static_cast<uint64_t>(order_.lane == Lane::Scan ? order_.length : order_.lanes));
    detail_ = {parts >= 200 ? 5 : parts >= 60 ? 2 : 1, looks_up ? 1 + levels : 1, static_cast<size_t>(parts)};
  }

  Sum lane(int64_t lane) {
    const std::optional<TensorCore> unit =
        order_.lane == Lane::TensorCores ? std::optional(order_.unit(task_.generation)) : std::nullopt;
    return in_chain(of_terms(
        order_.terms_in(lane), [&](int64_t i) { return order_.term(lane, i); }, unit));
  }

  Sum term(int64_t index) {
    return in_chain(of_terms(
        1, [&](int64_t) { return index; }, std::nullopt));
  }

  Sum join(Sum left, Sum right) {
    Sieve sieve({left->full + right->full, left->scale + right->scale}, detail_, task_.acc.type);
    for (const Part& a : left->parts) {
      for (const Part& b : right->parts) {
        const double sum = add_(b.term.value, 1, a.term.value);
        Part* place = sieve.place_for(sum, a.term.loss + b.term.loss + lost_in(a.term.value, b.term.value, sum));
        if (place) *place = {place->term, &a, &b};
      }
    }
    return &pools_.emplace_back(sieve.pool());
  }

  Sum in_turn(int64_t count, const auto& sum_of) {
    std::vector<Sum> lanes(count);
    for (int64_t i = 0; i < count; ++i) lanes[i] = sum_of(i);
    const auto offer = [&](int64_t i, double, double, std::vector<Part>& parts) { parts = lanes[i]->parts; };
    return in_chain({count, [&](int64_t i) { return lanes[i]->full; }, offer, task_.source.alike() ? count - 1 : 0});
  }

 private:
  // The sum so far. On a tensor core, the terms of this block are cut to `grid`.
  struct State {
    double sum = 0;
    double loss = 0;
    double grid = 0;
    bool ends_block = false;
  };

  template <class Index>
  Chain of_terms(int64_t count, Index index, const std::optional<TensorCore>& unit) {
    const TermSource& source = task_.source;
    const auto offer = [this, index](int64_t i, double start, double spacing, std::vector<Part>& parts) {
      terms_.clear();
      task_.source.offer(index(i), start, spacing, breadth_, terms_);
      parts.clear();
      for (const Term& term : terms_) parts.push_back({term});
    };
    const auto largest = [&source, index, first = source.largest(index(0)).value](int64_t i) {
      return source.alike() ? first : source.largest(index(i)).value;
    };
    return {count, largest, offer, source.alike() ? count : 0, unit};
  }

  // The state for the i-th addition.
  static State before(State state, const Chain& chain, int64_t i) {
    if (!chain.unit) return state;
    const int block = chain.unit->block;
    if (i % block == 0) {
      const double leader = std::max(std::abs(state.sum), std::abs(chain.largest(i)));
      state.grid = power_of_two(std::max(exponent_of(leader), chain.unit->least_exponent) - chain.unit->fraction_bits);
    }
    state.ends_block = (i + 1) % block == 0 || i + 1 == chain.count;
    return state;
  }

  State after(State state, const Term& term) const {
    double sum =
        state.grid == 0 ? add_(term.value, 1, state.sum) : state.sum + std::trunc(term.value / state.grid) * state.grid;
    if (state.ends_block) sum = round_unbounded(sum, Scalar::F32, Direction::TowardZero);
    state.loss += term.loss + lost_in(state.sum, term.value, sum);
    state.sum = sum;
    return state;
  }

  double ulp_at(double size) const { return power_of_two(spacing_exponent(task_.acc.type, size)); }
  double spacing_for(const State& state, double largest) const {
    return state.grid > 0 && !state.ends_block ? state.grid : ulp_at(next_down(std::abs(state.sum + largest)));
  }

  // A term that only climbs gives up the loss that it could have had at the goal. A term that loses below the goal
  // loses half of that at most.
  std::vector<Climb> climbs(const Chain& chain, const Pool& shape) const {
    if (chain.count == 1 || shape.scale == 0) return {{}};
    const double top = top_binade(shape.full);
    const double share = chain.unit                                  ? power_of_two(23 - chain.unit->fraction_bits)
                         : task_.acc.mode == Rounding::Mode::Nearest ? 0.5
                                                                     : 1;
    const double worth = 0.75 * share * ulp_at(top) / (shape.scale / static_cast<double>(chain.count));
    return {{top, worth}, {top / 2, worth / 2}, {top, worth * 16}, {kInfinity, worth * 16}};
  }

  // All but the last addition.
  State climbed(const Chain& chain, const Climb& climb, std::vector<const Part*>& run) {
    std::map<std::tuple<int, double, double, bool, bool>, const Part*> known;
    State state;
    for (int64_t i = 0; i + 1 < chain.count; ++i) {
      state = before(state, chain, i);
      const double largest = chain.largest(i);
      const bool is_climbing = state.sum < climb.goal;
      // Within a binade, only the last bits of the sum matter.
      const bool may_leave = exponent_of(state.sum + largest) != exponent_of(state.sum) && known.size() < 256;
      const double bits = may_leave ? state.sum : remainder_of(state.sum, 2 * ulp_at(state.sum));
      const Part* own = nullptr;
      const Part*& best = i < chain.alike_before
                              ? known[{exponent_of(state.sum), bits, state.grid, state.ends_block, is_climbing}]
                              : own;
      if (!best) {
        chain.offer(i, state.sum, spacing_for(state, largest), offers_);
        const double worth = is_climbing ? climb.worth : climb.worth / 256;
        const auto score = [&](const Part& part) {
          return after({state.sum, 0, state.grid, state.ends_block}, part.term).loss + worth * part.term.value;
        };
        best = &parts_.emplace_back(highest(offers_, score));
      }
      run.push_back(best);
      state = after(state, best->term);
    }
    return before(state, chain, chain.count - 1);
  }

  static const Part& highest(const std::vector<Part>& parts, const auto& score) {
    const Part* best = &parts.at(0);
    double most = -kInfinity;
    for (const Part& part : parts) {
      if (const double own = score(part); own > most) std::tie(best, most) = std::pair(&part, own);
    }
    return *best;
  }

  // The last addition gives the sum each pattern of last bits that a later one may need.
  Sum in_chain(const Chain& chain) {
    Pool shape;
    for (int64_t i = 0; i < chain.count; ++i) {
      const double largest = chain.largest(i);
      shape = {shape.full + largest, shape.scale + std::abs(largest)};
    }
    Sieve sieve(shape, detail_, task_.acc.type);
    const int64_t last = chain.count - 1;
    std::deque<Part> endings;
    for (const Climb& climb : climbs(chain, shape)) {
      std::vector<const Part*>* run = last > 0 ? &runs_.emplace_back() : nullptr;
      const State state = run ? climbed(chain, climb, *run) : before({}, chain, 0);
      const Part* start = run ? &parts_.emplace_back(Part{.run = run}) : nullptr;
      const int scales = order_.lanes == 1 && order_.lane != Lane::Scan ? 1 : 2 + detail_.zeros;
      for (int scale = 0; scale < scales; ++scale) {
        chain.offer(last, state.sum, std::ldexp(spacing_for(state, chain.largest(last)), scale), offers_);
        for (const Part& part : offers_) {
          const State end = after(state, part.term);
          if (Part* place = sieve.place_for(end.sum, end.loss))
            *place = {place->term, start, &endings.emplace_back(part)};
        }
      }
    }
    Pool& pool = pools_.emplace_back(sieve.pool());
    for (Part& part : pool.parts) part.right = &parts_.emplace_back(*part.right);
    return &pool;
  }

  const SumTask& task_;
  const SumOrder& order_;
  FusedAdd add_;
  int breadth_ = 0;
  Detail detail_;
  std::vector<Term> terms_;
  std::vector<Part> offers_;
  // What parts point to.
  std::deque<Part> parts_;
  std::deque<std::vector<const Part*>> runs_;
  std::deque<Pool> pools_;
};

// The parts of a sum hold its terms lane by lane, in the order of the join.
std::vector<Term> terms_of(const Part& total, const SumOrder& order) {
  std::vector<Term> terms(order.length);
  int64_t place = 0;
  int64_t i = 0;
  flatten(total, [&](const Term& term) {
    for (; i == order.terms_in(order.lane_at(place)); i = 0) ++place;
    terms.at(order.term(order.lane_at(place), i++)) = term;
  });
  return terms;
}

}  // namespace

std::vector<std::vector<Term>> losing_terms(const SumTask& task) {
  const SumOrder& order = task.order;
  const auto pools = static_cast<double>(order.lane == Lane::Scan ? order.length : order.lanes);
  const bool is_too_long =
      pools > kMostOwnPools * task.effort || static_cast<double>(order.length) * 32 > kTrials * task.effort;
  if (!task.source.alike() && is_too_long) return {};

  SumSearcher searcher(task);
  const Pool& pool = *OrderWalk(order, searcher, task.source.alike()).total();
  const auto worst_from = [&](double least) {
    const Part* worst = nullptr;
    for (const Part& part : pool.parts) {
      if (part.term.value >= least && (!worst || part.term.loss > worst->term.loss)) worst = &part;
    }
    return worst;
  };
  const Part* worst = worst_from(-kInfinity);
  if (!worst) return {};
  std::vector<std::vector<Term>> lists = {terms_of(*worst, order)};
  const Part* large = worst_from(std::min(top_binade(pool.full) * 1.01, pool.full * 0.9999));
  if (large && large != worst) lists.push_back(terms_of(*large, order));
  return lists;
}

}  // namespace tpcheck::witness
