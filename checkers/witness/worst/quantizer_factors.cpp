#include "checkers/witness/worst/quantizer_factors.h"

#include "checkers/rules/rounding.h"
#include "data/scaled_codes.h"
#include "program/block_values.h"
#include "program/valid_blocks.h"

namespace tpcheck::witness {
namespace {

constexpr double kMostFactorElements = 0x1p26;  // Of a tensor to make, for a unit of effort.
constexpr size_t kShortFactorRun = 16;
constexpr size_t kMostAnchors = 2;
// A user's quantizer, or one after a library function, may take a ratio this near to a tie either way.
constexpr double kTieMargin = 0x1p-19;

double worth(const Pick& own, const Line& line, size_t k, DotAim aim) {
  const Pick& other = line.picks[k];
  return (aim.error + aim.size_at(k)) * own.computed * other.computed - aim.error * own.ideal * other.ideal;
}

bool is_same(const Pick& a, const Pick& b) { return a.ideal == b.ideal && a.computed == b.computed; }

// The first few elements of the tile that holds `index`.
std::vector<int64_t> start_of_tile(const ScaledLayout& layout, int64_t index, size_t count) {
  const int64_t row = index / layout.columns;
  const int64_t top = row - row % layout.rows % layout.tile_rows;
  const int64_t left = index % layout.columns / layout.tile_columns * layout.tile_columns;
  const int64_t height = std::min(layout.tile_rows, layout.rows - top % layout.rows);
  const int64_t width = std::min(layout.tile_columns, layout.columns - left);
  std::vector<int64_t> elements;
  for (int64_t i = 0; i < height * width && elements.size() < count; ++i)
    elements.push_back((top + i / width) * layout.columns + left + i % width);
  return elements;
}

}  // namespace

Dot dot_of(const Line& a, const Line& b) {
  Dot dot;
  for (size_t k = 0; k < a.picks.size(); ++k) {
    dot.ideal += a.picks[k].ideal * b.picks[k].ideal;
    dot.computed += a.picks[k].computed * b.picks[k].computed;
  }
  return dot;
}

std::optional<FixedSide> FixedSide::of(const Site& site, const Feed& feed) {
  const Case& constants = site.constants;
  if (site.program().tensors[feed.tensor].varies() || std::ranges::any_of(feed.stages, &Stage::normalizes))
    return std::nullopt;
  FixedSide factor(feed);
  factor.base_ = constants.values.at(feed.tensor);
  factor.ideal_ = constants.ideals.contains(feed.tensor) ? constants.ideals.at(feed.tensor) : factor.base_;
  for (size_t level = feed.stages.size(); level-- > 0;) {
    const Stage& stage = feed.stages[level];
    if (!stage.encoding) continue;
    Tensor operand = factor.base_;
    if (static_cast<double>(element_count(stage.shape)) > kMostFactorElements * site.effort) return std::nullopt;
    if (level + 1 < factor.level_) {
      std::vector<double> values(element_count(stage.shape));
      for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = factor.computed(i, level + 1);
      operand = Tensor::rounded(Scalar::F32, stage.shape, values);
    }
    factor.base_ = quantized(*stage.encoding, operand);
    factor.level_ = level;
  }
  return factor;
}

double FixedSide::computed(int64_t index, size_t stage) const {
  if (stage == level_) return base_.value(index);
  return feed_.stages[stage].result(computed(feed_.stages[stage].view.source(index), stage + 1), index);
}

Pick FixedSide::at(int64_t index) const {
  const Feed::Source source = feed_.source(index);
  return {0, ideal_.value(source.index) * source.gain, computed(index, 0)};
}

Line FixedSide::line(std::span<const int64_t> indices) const {
  Line line;
  for (const int64_t index : indices) line.picks.push_back(at(index));
  return line;
}

std::optional<FreeSide> FreeSide::of(const Site& site, const Feed& feed, std::span<const int64_t> indices) {
  const TensorDecl& tensor = site.program().tensors[feed.tensor];
  if (!tensor.varies()) return std::nullopt;
  FreeSide factor(site, feed, indices);
  if (static_cast<double>(element_count(factor.shape_)) > kMostFactorElements * site.effort ||
      factor.range_.lo > factor.range_.hi)
    return std::nullopt;
  if (!tensor.blocks) {
    factor.menus_ = menus_of_values(factor.request(site));
  } else if (factor.is_direct() && ValidBlocks(*tensor.blocks, factor.range_).exist()) {
    factor.menus_ = menus_of_blocks(factor.request(site), *tensor.blocks);
  }
  return factor.menus_.empty() ? std::nullopt : std::optional(std::move(factor));
}

FreeSide::FreeSide(const Site& site, const Feed& feed, std::span<const int64_t> indices)
    : feed_(feed),
      tensor_(&site.program().tensors[feed.tensor]),
      shape_(shape_at(tensor_->shape, site.constants.sizes)),
      range_(site.range_of(feed.tensor)),
      direct_(std::ranges::find_if(feed.stages, &Stage::is_indirect) - feed.stages.begin()) {
  const double limit = std::min(format_of(tensor_->type.type).highest, format_of(Scalar::F32).highest);
  range_ = {std::max(range_.lo, -limit), std::min(range_.hi, limit)};
  for (const int64_t index : indices) sources_.push_back(source(index, 0));
  find_runs(indices);
}

Feed::Source FreeSide::source(int64_t index, size_t from) const {
  return feed_.source(feed_.source(index, from, direct_).index, direct_);
}

void FreeSide::find_runs(std::span<const int64_t> indices) {
  size_t level = direct_;
  for (size_t i = 0; i < direct_; ++i) level = feed_.stages[i].encoding ? i : level;
  const bool is_quantized = level < direct_ && !tensor_->blocks;
  if (!is_quantized && !tensor_->blocks) return runs_.push_back({0, indices.size()});
  const ScaledLayout layout = is_quantized
                                  ? ScaledLayout(tiles_of(*feed_.stages[level].encoding), feed_.stages[level].shape)
                                  : ScaledLayout({.columns = layout_of(*tensor_->blocks).values}, shape_);
  std::vector<int64_t> places;
  for (const int64_t index : indices) places.push_back(feed_.source(index, 0, is_quantized ? level : SIZE_MAX).index);
  for (size_t begin = 0, end = 0; begin < places.size(); begin = end) {
    while (end < places.size() && layout.scale_index(places[end]) == layout.scale_index(places[begin])) ++end;
    Run& run = runs_.emplace_back(Run{begin, end});
    if (!is_quantized || end - begin >= kShortFactorRun) continue;
    for (const int64_t place : start_of_tile(layout, places[begin], end - begin + kMostAnchors)) {
      if (std::count(&places[begin], &places[begin] + (end - begin), place) == 0)
        run.spares.push_back(source(place, level));
    }
  }
}

// Behind an indirect stage, an element with a small gain cannot be large, and one that is large shrinks a normalised
// row. So integer codes take the ties next to zero, with room for the roundings that the menus do not see. Every run
// has an element that reaches the anchor.
MenuRequest FreeSide::request(const Site& site) const {
  const auto has_function = [](const Stage& stage) { return static_cast<bool>(stage.function); };
  MenuRequest request = {std::span(feed_.stages).first(direct_), range_, tensor_->type.type,
                         site.plan.any_kernel() || std::ranges::any_of(feed_.stages, has_function) ? kTieMargin : 0};
  if (is_direct()) return request;
  double reach = kInfinity;
  for (const Run& run : runs_) {
    const auto size = [](const Feed::Source& source) { return std::abs(source.gain); };
    const double own = size(std::ranges::max(std::span(sources_).subspan(run.begin, run.end - run.begin), {}, size));
    if (own > 0) reach = std::min(reach, own);
  }
  const auto scaled = [&](double end) { return round_to(end * reach, Scalar::F32, Direction::TowardZero, true); };
  request.range = reach < kInfinity ? Range{scaled(range_.lo), scaled(range_.hi)} : Range{0, 0};
  request.type = Scalar::F32;
  request.margin = kTieMargin + (is_float(tensor_->type.type) ? 2 * rules::unit_roundoff(tensor_->type).value : 0);
  for (const Stage& stage : feed_.stages) {
    if (stage.rounding && is_float(stage.rounding->type))
      request.margin += 2 * rules::unit_roundoff(*stage.rounding).value;
    if (stage.encoding) request.stays_small = !tiles_of(*stage.encoding).is_fp8();
  }
  return request;
}

// An anchor replaces the element that loses least by it, or behind an indirect stage, the one with the largest gain.
double FreeSide::fill_run(const Run& run, const Menu& menu, const Line& other, DotAim aim, Line& line) const {
  for (size_t k = run.begin; k < run.end; ++k) {
    const bool repeats = k > run.begin && k != aim.turn && is_same(other.picks[k], other.picks[k - 1]);
    const auto of_pick = [&](const Pick& pick) { return worth(pick, other, k, aim); };
    line.picks[k] = repeats ? line.picks[k - 1] : std::ranges::max(menu.extremes, {}, of_pick);
    line.is_anchor[k] = false;
  }
  for (size_t i = run.spares.size(); i < menu.anchors.size(); ++i) {
    std::pair<double, size_t> best = {-kInfinity, run.begin};
    for (size_t k = run.begin; k < run.end; ++k) {
      const double change = worth(menu.anchors[i], other, k, aim) - worth(line.picks[k], other, k, aim);
      const double fitness = is_direct() ? change : std::abs(sources_[k].gain);
      if (!line.is_anchor[k] && fitness > best.first) best = {fitness, k};
    }
    line.picks[best.second] = menu.anchors[i];
    line.is_anchor[best.second] = true;
  }
  double total = 0;
  for (size_t k = run.begin; k < run.end; ++k) total += worth(line.picks[k], other, k, aim);
  return total;
}

Line FreeSide::reply(const Line& other, DotAim aim) const {
  Line line = {std::vector<Pick>(sources_.size()), {}, std::vector<bool>(sources_.size())};
  const auto others = [&](const Run& run) { return std::span(other.picks).subspan(run.begin, run.end - run.begin); };
  for (size_t i = 0; i < runs_.size(); ++i) {
    const bool repeats =
        i > 0 && aim.turn == SIZE_MAX && std::ranges::equal(others(runs_[i]), others(runs_[i - 1]), is_same);
    std::pair<double, int> best = {-kInfinity, repeats ? line.menus.back() : 0};
    for (int menu = 0; menu < std::ssize(menus_) && !repeats; ++menu) {
      const double total = fill_run(runs_[i], menus_[menu], other, aim, line);
      if (total > best.first) best = {total, menu};
    }
    fill_run(runs_[i], menus_[best.second], other, aim, line);
    line.menus.push_back(best.second);
  }
  return line;
}

void FreeSide::nudge(Line& line, const Line& other, double distance, double tolerance, DotAim aim) const {
  constexpr size_t kMostChanges = 1 << 14;
  for (size_t i = 0; i < runs_.size(); ++i) {
    for (size_t k = runs_[i].begin; k < runs_[i].end; ++k) {
      if (std::abs(distance) <= tolerance || k > kMostChanges) return;
      if (line.is_anchor[k]) continue;
      const Pick before = line.picks[k];
      const auto left = [&](const Pick& pick) {
        return distance - (pick.computed - before.computed) * other.picks[k].computed;
      };
      const auto fitness = [&](const Pick& pick) { return worth(pick, other, k, aim) - 2 * std::abs(left(pick)); };
      line.picks[k] = std::ranges::max(before, std::ranges::max(menus_[line.menus[i]].picks, {}, fitness), {}, fitness);
      distance = left(line.picks[k]);
    }
  }
}

bool FreeSide::is_whole_row() const {
  const int64_t length = std::ssize(sources_);
  if (shape_.empty() || shape_.back() != length) return false;
  for (int64_t k = 0; k < length; ++k) {
    if (sources_[k].index != sources_[0].index / length * length + k) return false;
  }
  return std::ranges::all_of(runs_, [](const Run& run) { return run.spares.empty(); });
}

Tensor FreeSide::values(const Line& line) const {
  const Scalar type = tensor_->type.type;
  const int width = format_of(type).bytes;
  const bool repeats = is_whole_row();
  const Shape part = repeats ? Shape{shape_.back()} : shape_;
  const Tensor background = filled_with(std::clamp(0.0, range_.lo, range_.hi), type, part);
  std::vector<std::byte> bytes(background.bytes().begin(), background.bytes().end());
  const auto put = [&](const Feed::Source& source, const Pick& pick) {
    const double value = std::clamp(source.gain == 0 ? 0 : pick.given / source.gain, range_.lo, range_.hi) + 0.0;
    store_bits(&bytes[source.index % background.size() * width], width, encode(round_to(value, type), type));
  };
  for (size_t i = 0; i < runs_.size(); ++i) {
    const std::vector<Pick>& anchors = menus_[line.menus[i]].anchors;
    for (size_t j = 0; j < std::min(anchors.size(), runs_[i].spares.size()); ++j) put(runs_[i].spares[j], anchors[j]);
  }
  for (size_t k = 0; k < sources_.size(); ++k) put(sources_[k], line.picks[k]);
  const size_t made = bytes.size();
  bytes.resize(element_count(shape_) * width);
  for (size_t at = made; at < bytes.size(); at += made) std::copy_n(bytes.begin(), made, &bytes[at]);
  return {type, shape_, std::move(bytes)};
}

Tensor FreeSide::blocks(const Line& line) const {
  const ValidBlocks valid(*tensor_->blocks, range_);
  const int length = valid.coding().values;
  const int64_t period = (is_whole_row() ? shape_.back() : element_count(shape_)) / length;
  std::map<int64_t, BlockFields> chosen;
  for (size_t i = 0; i < runs_.size(); ++i) {
    std::array<float, kMaxBlockValues> wanted{};
    wanted.fill(static_cast<float>(line.picks[runs_[i].begin].given));
    for (size_t k = runs_[i].begin; k < runs_[i].end; ++k)
      wanted[sources_[k].index % length] = static_cast<float>(line.picks[k].given);
    BlockFields fields = menus_[line.menus[i]].scales;
    valid.set_codes(wanted, fields);
    chosen[sources_[runs_[i].begin].index / length % period] = valid.finished(fields);
  }
  return make_blocks(valid.format(), shape_, Random(0), [&](int64_t block, Random&) {
    const auto found = chosen.find(block % period);
    return (found == chosen.end() ? chosen.begin() : found)->second;
  });
}

void FreeSide::write(const Line& line, Construction& construction) const {
  if (construction.values.contains(feed_.tensor)) return;
  construction.values[feed_.tensor] = tensor_->blocks ? blocks(line) : values(line);
  construction.values.insert(feed_.assumed.begin(), feed_.assumed.end());
}

}  // namespace tpcheck::witness
