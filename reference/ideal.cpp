#include "reference/ideal.h"

#include "numeric/big_float.h"
#include "reference/second_tier.h"

namespace tpcheck::reference {
namespace {

constexpr double kAsNarrowAsDoubles = 0x1p-51;

}  // namespace

// About 256 and 4096 bits.
struct Ideal::Tiers {
  Tiers(const Program& program, const Case& input, int64_t limit)
      : effort(limit), first(program, input, effort, 1), second(program, input, effort, 16) {}

  int64_t effort;
  SecondTier<BigFloat<77>> first;
  SecondTier<BigFloat<1233>> second;
};

Ideal::Ideal(const Program& program, const Case& input, const std::vector<NodeId>& nodes, int64_t effort)
    : grids_(evaluate(program, input, nodes)), tiers_(std::make_unique<Tiers>(program, input, effort)) {}

Ideal::~Ideal() = default;

void Ideal::allow(int64_t effort) { tiers_->effort = effort; }

Enclosure Ideal::refine(NodeId node, int64_t index) {
  Enclosure value = has(node) ? grids_.at(node)[index] : anything();
  const auto narrow_with = [&](auto& tier) {
    if (tiers_->effort < 0 || is_narrow(value, kAsNarrowAsDoubles)) return;
    value = intersection(value, to_doubles(tier.value(node, index)));
  };
  try {
    narrow_with(tiers_->first);
    narrow_with(tiers_->second);
  } catch (const EffortSpent&) {
    tiers_->effort = -1;
  }
  if (has(node)) grids_.at(node)[index] = value;
  return value;
}

bool Ideal::differs(NodeId node, int64_t index, int64_t value) {
  try {
    return tiers_->effort >= 0 && !overlap(tiers_->first.value(node, index), enclose_integer<BigFloat<77>>(value));
  } catch (const EffortSpent&) {
    return false;
  }
}

Ideal::Values Ideal::values(NodeId node) {
  const Grid<Enclosure>& grid = grids_.at(node);
  double largest = 0;
  for (const Enclosure& x : grid.cells()) largest = has_reals(x) ? std::max(largest, mignitude(x)) : largest;
  const auto is_certain = [&](const Enclosure& x) {
    return is_narrow(x, 0x1p-27) || (x.specials == kNoSpecial && x.hi - x.lo <= 0x1p-27 * largest);
  };
  const auto refine_unless = [&](const auto& is_good, int64_t effort) {
    allow(effort);
    for (int64_t i = 0; i < grid.size(); ++i) {
      if (!is_good(grid[i])) refine(node, i);
    }
  };
  // Much effort goes to the uncertain elements, and a little to the small ones and to a small tensor's last digits.
  refine_unless(is_certain, 30'000'000 + 100 * grid.size());
  refine_unless([](const Enclosure& x) { return is_narrow(x, 0x1p-27); }, 300'000);
  if (grid.size() <= 4096) refine_unless([](const Enclosure& x) { return is_narrow(x, 0x1p-44); }, 300'000);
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

}  // namespace tpcheck::reference
