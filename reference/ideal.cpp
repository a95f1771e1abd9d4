#include "reference/ideal.h"

#include "numeric/big_float.h"
#include "reference/evaluate.h"
#include "reference/narrow_values.h"
#include "reference/precise_states.h"

namespace tpcheck::reference {
namespace {

constexpr double kAsNarrowAsDoubles = 0x1p-51;

// About 256 and 4096 bits, and the cost of an operation in each.
using Long = BigFloat<77>;
using VeryLong = BigFloat<1233>;
constexpr int64_t kLongCost = 1;
constexpr int64_t kVeryLongCost = 16;

template <class Real>
typename SecondTier<Real>::StateReader reader_of(const Trajectory& trajectory) {
  return [&trajectory](int tensor, int64_t index) {
    const Enclosure x = trajectory.start(tensor, index);
    return between(Real(x.lo), Real(x.hi), x.quantum, x.specials);
  };
}

}  // namespace

struct Ideal::Tiers {
  SecondTier<Long> first;
  SecondTier<VeryLong> second;
};

struct Ideal::StateTiers {
  std::optional<PreciseStates<Long>> first;
  std::optional<PreciseStates<VeryLong>> second;
};

Ideal::Ideal(const Program& program, const Case& input, const std::vector<NodeId>& nodes, int64_t effort)
    : program_(program),
      input_(input),
      effort_(effort),
      trajectory_(program, input, nodes),
      grids_(trajectory_.step(input)),
      state_tiers_(std::make_unique<StateTiers>()) {
  state_tiers_->first.emplace(program, input, state_effort_, kLongCost);
  state_tiers_->second.emplace(program, input, state_effort_, kVeryLongCost);
}

Ideal::~Ideal() = default;

Ideal::Tiers& Ideal::tiers() {
  if (!tiers_) {
    tiers_ =
        std::make_unique<Tiers>(Tiers{{program_, input_, reader_of<Long>(trajectory_), effort_, kLongCost},
                                      {program_, input_, reader_of<VeryLong>(trajectory_), effort_, kVeryLongCost}});
  }
  return *tiers_;
}

// A tier that leaves the states blurred is used up.
void Ideal::sharpen_states() {
  const auto sharpen_with = [&](auto& tier) {
    if (!tier || !trajectory_.is_blurred()) return;
    for (const auto& [tensor, values] : tier->after(step_)) {
      Grid<Enclosure> grid = enclose(input_.values.at(tensor));
      for (int64_t i = 0; i < grid.size(); ++i) grid[i] = to_doubles(values[i]);
      trajectory_.sharpen(tensor, grid);
    }
    if (trajectory_.is_blurred()) tier.reset();
  };
  try {
    sharpen_with(state_tiers_->first);
    sharpen_with(state_tiers_->second);
  } catch (const EffortSpent&) {
    state_effort_ = 0;
  }
}

void Ideal::advance(const std::map<int, Tensor>& inputs) {
  ++step_;
  tiers_.reset();
  if (state_effort_ > 0) sharpen_states();
  take_inputs(input_, inputs);
  grids_.clear();
  grids_ = trajectory_.step(input_);
}

// Each element of a state takes several operations a step, and a run that could not finish is not begun.
void Ideal::allow_for_states(int64_t effort) {
  double least_work = 0;
  for (const auto& [tensor, values] : input_.values)
    least_work += program_.tensors[tensor].role == Role::State ? 8 * static_cast<double>(values.size()) : 0;
  state_effort_ = least_work * static_cast<double>(input_.steps) <= static_cast<double>(effort) ? effort : 0;
}

void Ideal::allow(int64_t effort) { effort_ = effort; }

Enclosure Ideal::refine(NodeId node, int64_t index) {
  Enclosure value = has(node) ? grids_.at(node)[index] : anything();
  const auto narrow_with = [&](auto& tier) {
    if (effort_ < 0 || is_narrow(value, kAsNarrowAsDoubles)) return;
    value = intersection(value, to_doubles(tier.value(node, index)));
  };
  try {
    narrow_with(tiers().first);
    narrow_with(tiers().second);
  } catch (const EffortSpent&) {
    effort_ = -1;
  }
  if (has(node)) grids_.at(node)[index] = value;
  was_lacking_ |= !has(node) && effort_ < 0;
  return value;
}

bool Ideal::differs(NodeId node, int64_t index, int64_t value) {
  try {
    return effort_ >= 0 && !overlap(tiers().first.value(node, index), enclose_integer<Long>(value));
  } catch (const EffortSpent&) {
    return false;
  }
}

// A node that was not asked for at the start needs no grid, unless the second tier has much to do.
Ideal::Values Ideal::values(NodeId node) {
  constexpr double kEightDigits = 0x1p-27;
  constexpr int64_t kLittleEffort = 300'000;
  constexpr int64_t kSmallTensor = 4096;
  double largest = 0;
  const auto widen_scale = [&](const Enclosure& x) {
    largest = has_reals(x) ? std::max(largest, mignitude(x)) : largest;
  };
  const auto is_certain = [&](const Enclosure& x) {
    return is_narrow(x, kEightDigits) || (x.specials == kNoSpecial && x.hi - x.lo <= kEightDigits * largest);
  };
  if (!has(node) && element_count(shape_at(program_.nodes[node].shape, input_.sizes)) > kSmallTensor) {
    const auto plain = std::make_shared<NarrowValues>(narrow_values(program_, input_, node, kEightDigits));
    largest = plain->largest;
    for (const auto& other : plain->others) widen_scale(other.second);
    if (std::ranges::all_of(plain->others, [&](const auto& other) { return is_certain(other.second); })) {
      allow(kLittleEffort);
      for (const auto& [i, x] : plain->others) {
        const double value = representative(is_narrow(x, kEightDigits) ? x : intersection(x, refine(node, i)));
        plain->middles[i] = std::bit_cast<double>(encode(value, Scalar::F64));
      }
      return {Tensor(Scalar::F64, plain->middles.shape(), std::as_bytes(plain->middles.cells()), plain)};
    }
  }
  if (!has(node)) grids_[node] = evaluate(program_, input_, {node}).at(node);
  const Grid<Enclosure>& grid = grids_.at(node);
  std::ranges::for_each(grid.cells(), widen_scale);
  const auto refine_unless = [&](const auto& is_good, int64_t effort) {
    if (step_ == 0) allow(effort);
    for (int64_t i = 0; i < grid.size(); ++i) {
      if (!is_good(grid[i])) refine(node, i);
    }
  };
  // Much effort goes to the uncertain elements, and a little to the small ones and to a small tensor's last digits.
  refine_unless(is_certain, 30'000'000 + 100 * grid.size());
  refine_unless([](const Enclosure& x) { return is_narrow(x, kEightDigits); }, kLittleEffort);
  if (grid.size() <= kSmallTensor)
    refine_unless([](const Enclosure& x) { return is_narrow(x, 0x1p-44); }, kLittleEffort);
  const auto cells = grid.cells();
  const auto uncertain = std::find_if_not(cells.begin(), cells.end(), is_certain);
  return {Tensor::rounded(Scalar::F64, grid.shape(), each(representative, cells)),
          uncertain == cells.end() ? std::nullopt : std::optional<int64_t>(uncertain - cells.begin())};
}

bool is_narrow(const Enclosure& x, double relative) {
  if (!has_reals(x)) return std::has_single_bit(x.specials);
  if (x.specials != kNoSpecial) return false;
  return x.hi <= next_up(next_up(x.lo)) || x.hi - x.lo <= relative * mignitude(x);
}

double representative(const Enclosure& x) {
  if (!has_reals(x)) return x.specials == kPlusInfinity ? kInfinity : x.specials == kMinusInfinity ? -kInfinity : kNaN;
  if (x.specials != kNoSpecial) return kNaN;
  if (may_be_zero(x)) return 0;
  return x.lo == x.hi ? x.lo : x.lo / 2 + x.hi / 2;
}

std::vector<double> representatives(const Grid<Enclosure>& grid) {
  std::vector<double> values(grid.size());
  std::ranges::transform(grid.cells(), values.begin(), representative);
  return values;
}

}  // namespace tpcheck::reference
