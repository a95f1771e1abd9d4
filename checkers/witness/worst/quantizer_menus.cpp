#include "checkers/witness/worst/quantizer_menus.h"

#include <numbers>
#include <set>

#include "checkers/witness/block_patterns.h"
#include "data/block_groups.h"
#include "data/encoded.h"
#include "numeric/block_packing.h"

namespace tpcheck::witness {
namespace {

constexpr int kBisections = 24;
constexpr int kScatteredSeeds = 24;
constexpr int kSeedsAtEachEnd = 8;

using Values = std::vector<double>;

// The ends, the value nearest to zero, halvings of the way to each end, and some that follow no pattern.
Values seeds_in(Range range) {
  Values seeds = {std::clamp(0.0, range.lo, range.hi), range.lo, range.hi};
  for (int i = 1; i <= kSeedsAtEachEnd; ++i) {
    for (const double part : {power_of_two(-1 - i), 1 - power_of_two(-1 - i)})
      seeds.push_back(std::lerp(range.lo, range.hi, part));
  }
  for (int i = 1; i <= kScatteredSeeds; ++i)
    seeds.push_back(std::lerp(range.lo, range.hi, std::fmod(i * std::numbers::phi, 1)));
  return seeds;
}

// Takes values through the stages, in blocks that each start with the anchors.
class MenuChain {
 public:
  explicit MenuChain(std::span<const Stage> stages) : stages_(stages) {
    for (const Stage& stage : stages) encoding_ = stage.encoding ? stage.encoding : encoding_;
  }

  const std::optional<Encoding>& encoding() const { return encoding_; }
  bool is_linear() const {
    return std::ranges::none_of(stages_, [](const Stage& stage) { return static_cast<bool>(stage.function); });
  }

  // NaN for a value that would take the scale from the anchors.
  Values computed(const Values& anchors, const Values& given) const {
    Values all = anchors;
    all.insert(all.end(), given.begin(), given.end());
    for (size_t later = stages_.size(); later > 0; --later) {
      const Stage& stage = stages_[later - 1];
      if (stage.function) stage.function(all);
      for (double& x : all) x = stage.result(x);
      if (stage.encoding) quantize(short_tiles(*stage.encoding), anchors.size(), all);
    }
    return {all.begin() + std::ssize(anchors), all.end()};
  }

  std::vector<Pick> picks(const Values& anchors, const Values& given) const {
    Values ideals = given;
    for (size_t later = stages_.size(); later > 0; --later) {
      const Stage& stage = stages_[later - 1];
      if (stage.function) stage.function(ideals);
      for (double& x : ideals) x *= stage.gains[0];
    }
    std::vector<Pick> picks;
    const Values results = computed(anchors, given);
    for (size_t i = 0; i < given.size(); ++i) {
      if (std::isfinite(results[i] - ideals[i])) picks.push_back({given[i], ideals[i], results[i]});
    }
    return picks;
  }

 private:
  // A longer tile with the same anchors has the same scale.
  static Encoding short_tiles(const Encoding& encoding) {
    const auto* scaled = std::get_if<ScaledCodes>(&encoding);
    return scaled ? Encoding(ScaledCodes{scaled->code}) : encoding;
  }

  // The first of the values are the anchors.
  static void quantize(const Encoding& encoding, size_t anchors, Values& values) {
    const auto [least, greatest] = std::ranges::minmax(std::span(values).first(anchors));
    const auto fits = [&, least = least, greatest = greatest](double x) {
      return anchors == 1 ? std::abs(x) <= std::abs(least) : x >= least && x <= greatest;
    };
    const size_t length = tiles_of(encoding).columns;
    const auto place = [&](size_t i) { return i / (length - anchors) * length + anchors + i % (length - anchors); };
    Values blocks((place(values.size()) / kMaxBlockValues + 1) * kMaxBlockValues, values[0]);
    for (size_t first = 0; first < blocks.size(); first += length) std::copy_n(values.begin(), anchors, &blocks[first]);
    for (size_t i = 0; i < values.size(); ++i) blocks[place(i)] = fits(values[i]) ? values[i] : values[0];
    const Tensor coded = quantized(encoding, Tensor::rounded(Scalar::F32, {std::ssize(blocks)}, blocks));
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = fits(values[i]) ? coded.value(static_cast<int64_t>(place(i))) : kNaN;
  }

  std::span<const Stage> stages_;
  std::optional<Encoding> encoding_;  // The first on the way.
};

// The least values above the seeds at which the computed value changes.
Values ties_above(const MenuChain& chain, const Values& anchors, Values below, double top) {
  const Values levels = chain.computed(anchors, below);
  Values above(below.size(), top);
  Values middles(below.size());
  for (int step = 0; step < kBisections; ++step) {
    std::ranges::transform(below, above, middles.begin(), [](double a, double b) { return std::midpoint(a, b); });
    const Values found = chain.computed(anchors, middles);
    for (size_t i = 0; i < below.size(); ++i) (found[i] == levels[i] ? below : above)[i] = middles[i];
  }
  return above;
}

Menu menu_for(const MenuChain& chain, const Values& anchors, Range range, const MenuRequest& request) {
  Values seeds = seeds_in(range);
  if (request.stays_small) seeds.resize(1);
  Values given;
  const auto add = [&](double x, Direction direction) {
    given.push_back(std::clamp(round_to(x, request.type, direction, true), range.lo, range.hi));
  };
  for (const double seed : seeds) add(seed, Direction::Nearest);
  const double unresolved = (range.hi - range.lo) * power_of_two(-kBisections);
  for (const double tie : ties_above(chain, anchors, seeds, range.hi)) {
    add(tie - std::abs(tie) * request.margin - unresolved, Direction::Down);
    add(tie + std::abs(tie) * request.margin, Direction::Up);
  }
  return {.anchors = chain.picks(anchors, anchors), .picks = chain.picks(anchors, given)};
}

// An end of the range gives the widest steps. A little less may give a scale that is stored worse, and just under a
// power of two, one that is too small for its own block.
std::set<Values> anchors_for(const MenuChain& chain, const Encoding& encoding, const MenuRequest& request) {
  const Range range = request.range;
  const auto* format = std::get_if<BlockFormat>(&encoding);
  if (format && group_form(*format).has_minimum) return {{range.lo, range.hi}};
  std::set<Values> all;
  const double largest = std::max(-range.lo, range.hi);
  for (const double end : {range.lo, range.hi}) {
    if (chain.is_linear() && (std::abs(end) <= largest / 2 || (end == range.lo && end == -range.hi))) continue;
    const auto add = [&](double x) {
      all.insert({std::clamp(round_to(x, request.type, Direction::TowardZero), range.lo, range.hi)});
    };
    add(end);
    for (int i = 1; i <= 3; ++i) add(end * (1 - i * 0x1p-12));
    for (int i = 1; i <= 3; ++i) add(end * (1 - i * 0x1p-5));
    add(std::copysign(power_of_two(exponent_of(end)) * (1 - 0x1p-12), end));
  }
  return all;
}

// Keeps the picks and menus that are the best for some weighing of error against size.
std::vector<Menu> pruned(std::vector<Menu> menus) {
  std::erase_if(menus, [](const Menu& menu) { return menu.picks.empty(); });
  const Reach reach = reach_of(menus);
  if (reach.size == 0) return {};
  std::map<size_t, std::set<size_t>> chosen;
  std::set<size_t> winners;
  for (const double of_error : {1, -1}) {
    for (const double of_size : {0.01, -0.01, 0.25, -0.25, 1.0, -1.0, 4.0, -4.0, 1e3, -1e3}) {
      const auto worth = [&](const Pick& pick) {
        return (reach.error == 0 ? 0 : of_error * (pick.computed - pick.ideal) / reach.error) +
               of_size * pick.ideal / reach.size;
      };
      std::pair<double, size_t> best = {-kInfinity, 0};
      for (size_t i = 0; i < menus.size(); ++i) {
        const auto own = std::ranges::max_element(menus[i].picks, {}, worth);
        chosen[i].insert(own - menus[i].picks.begin());
        if (worth(*own) > best.first) best = {worth(*own), i};
      }
      winners.insert(best.second);
    }
  }
  std::vector<Menu> kept;
  for (const size_t i : winners) {
    for (const size_t pick : chosen[i]) menus[i].extremes.push_back(menus[i].picks[pick]);
    kept.push_back(std::move(menus[i]));
  }
  return kept;
}

}  // namespace

Reach reach_of(std::span<const Menu> menus) {
  Reach reach;
  for (const Menu& menu : menus) {
    for (const Pick& pick : menu.picks)
      reach = {std::max(reach.size, std::abs(pick.ideal)), std::max(reach.error, std::abs(pick.computed - pick.ideal))};
  }
  return reach;
}

std::vector<Menu> menus_of_values(const MenuRequest& request) {
  const MenuChain chain(request.stages);
  if (!chain.encoding()) return pruned({menu_for(chain, {}, request.range, request)});
  std::vector<Menu> menus;
  for (const Values& anchors : anchors_for(chain, *chain.encoding(), request)) {
    Range range = request.range;
    if (anchors.size() == 1 && chain.is_linear()) {
      // An equal magnitude of the other sign might become the anchor.
      const double other = round_to(std::nextafter(-anchors[0], 0), request.type, Direction::TowardZero);
      range = {std::max(range.lo, std::min(anchors[0], other)), std::min(range.hi, std::max(anchors[0], other))};
    }
    Menu menu = menu_for(chain, anchors, range, request);
    if (menu.anchors.size() == anchors.size()) menus.push_back(std::move(menu));
  }
  return pruned(std::move(menus));
}

// Where the decoded values are rounded again, a scale a little below the largest may lose more.
std::vector<Menu> menus_of_blocks(const MenuRequest& request, BlockFormat format) {
  constexpr int kScalesToRound = 8;
  const ValidBlocks valid(format, request.range);
  std::vector<Stage> stages(request.stages.begin(), request.stages.end());
  for (Stage& stage : stages) stage.encoding.reset();
  const bool is_rounded = std::ranges::any_of(stages, [](const Stage& stage) { return stage.rounding.has_value(); });
  std::vector<Menu> menus;
  for (const double direction : {1, -1}) {
    for (int less = 0; less < (is_rounded ? kScalesToRound : 1); ++less) {
      BlockFields scales = widest_scales(valid, direction);
      if (less > 0) valid.set_scale(valid.coding().scale(scales.scale) * (1 - less * 0x1.4p-10), scales);
      Values levels;
      for (const double seed : seeds_in(valid.range())) {
        std::array<float, kMaxBlockValues> values{};
        std::array<std::byte, sizeof(BlockFields)> bytes{};
        values.fill(static_cast<float>(seed));
        valid.set_codes(values, scales);
        pack_block(format, scales, bytes.data());
        decode_blocks(format, bytes.data(), 1, values.data());
        levels.push_back(values[0]);
      }
      menus.push_back({.scales = scales, .picks = MenuChain(stages).picks({}, levels)});
    }
  }
  return pruned(std::move(menus));
}

ScaledCodes tiles_of(const Encoding& encoding) {
  const auto* format = std::get_if<BlockFormat>(&encoding);
  return format ? ScaledCodes{.columns = group_form(*format).length} : std::get<ScaledCodes>(encoding);
}

}  // namespace tpcheck::witness
