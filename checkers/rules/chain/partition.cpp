#include "checkers/rules/chain/partition.h"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace tpcheck::rules {
namespace {

constexpr double kTolerance = 0.005;
constexpr double kToleranceOfSweep = 1e-6;
// A sliver this far below the score promises a gain.
constexpr double kPromise = 0.03;
// A sliver has enough values that its roundings may lose half an ulp.
constexpr double kSliverWidth = 0x1p-18;
// A box tries this many cuts, and keeps the best.
constexpr size_t kMostCuts = 6;
constexpr size_t kMostOpen = 1 << 17;
// The share of the effort after which progress is first looked at.
constexpr double kFirstCheck = 1.0 / 100;
// The share after which a promise no longer counts.
constexpr double kPatience = 1.0 / 8;
// In cells.
constexpr double kCostOfBox = 4;

constexpr std::array kSpots = {Spot::Middle, Spot::High, Spot::Low};

struct Piece {
  Box box;
  std::vector<int> cuts;  // Of each source so far.
  Element result;
  double score = kInfinity;
  int depth = 0;

  // Among equals the deepest goes first, so that a sliver is soon reached.
  bool operator<(const Piece& other) const { return std::tie(score, depth) < std::tie(other.score, other.depth); }
};

class Search {
 public:
  Search(FirstOrder& rules, const std::vector<Sources>& cells, const Goal& goal)
      : rules_(rules), cells_(cells), goal_(goal), sweeps_(can_sweep(cells)) {}

  Partition run(double effort) {
    for (size_t cell = 0; cell < cells_.size(); ++cell) {
      Piece piece = {{cell}, std::vector<int>(cells_[cell].size())};
      for (const Source& source : cells_[cell]) piece.box.parts.push_back(source.whole().ideal);
      piece.result = bound(piece.box);
      piece.score = goal_.score(piece.result);
      open_.push_back(std::move(piece));
    }
    std::make_heap(open_.begin(), open_.end());
    for (const Spot spot : {Spot::High, Spot::Low}) sample(open_.front().box, spot);
    for (size_t round = 0; is_unfinished() && work_ < effort && !gives_up(effort); ++round) {
      sample(open_.front().box, Spot::Middle);
      if (round % 4 == 3) sample(open_.front().box, round % 8 == 3 ? Spot::High : Spot::Low);
      if (round % 4 == 1) look_for_hard_sliver(kSpots[round / 4 % kSpots.size()]);
      if (is_unfinished()) split_worst();
    }
    for (const Piece& piece : open_) close(piece);
    return {*all_, score_, *worst_, work_};
  }

 private:
  double enough() const { return goal_.enough(reached_); }
  bool is_unfinished() const { return !open_.empty() && open_.front().score > enough(); }

  // Where a sliver falls short, only taking its values one by one could help.
  void look_for_hard_sliver(Spot spot) {
    if (!goal_.is_exhaustive || sweeps_ || has_hard_sliver_) return;
    has_hard_sliver_ = goal_.score(bound(sliver_of(open_.front().box, spot, kSliverWidth))) > enough();
  }

  // Each fourfold of the work must lower the score by a little, unless a sliver shows that much is to be gained. A
  // single value does not show that: it is seldom the worst of its neighbours.
  bool gives_up(double effort) {
    if (open_.size() >= kMostOpen) return true;
    if (sweeps_ || work_ < std::max(4 * checked_work_, effort * kFirstCheck)) return false;
    const bool is_first_check = checked_work_ == 0;
    checked_work_ = work_;
    if (goal_.is_exhaustive) return !is_first_check && has_hard_sliver_;
    const double score = open_.front().score;
    const bool promises = work_ < effort * kPatience && score - reached_ > kPromise * std::abs(score) &&
                          std::ranges::none_of(cells_[0], &Source::is_coarse);
    const bool stalls = !promises && checked_score_ - score < kTolerance * std::abs(score);
    checked_score_ = score;
    return stalls;
  }

  Element bound(const Box& box) {
    const bool closely = goal_.reads_ranges && rules_.gains_by_closeness();
    work_ += rules_.cost() * (closely ? 2 : 1) + kCostOfBox;
    return closely ? rules_.bound_closely(cells_[box.cell], box.parts) : rules_.bound(cells_[box.cell], box.parts);
  }

  void reach(const Box& box, double score) {
    if (worst_ && score <= reached_) return;
    reached_ = score;
    worst_ = box;
  }

  Box sliver_of(Box box, Spot spot, double width) const {
    for (size_t i = 0; i < box.parts.size(); ++i) box.parts[i] = cells_[box.cell][i].sliver(box.parts[i], spot, width);
    return box;
  }

  void sample(const Box& box, Spot spot) {
    const Box sliver = sliver_of(box, spot, goal_.is_exhaustive ? 0 : kSliverWidth);
    reach(sliver, goal_.score(bound(sliver)));
  }

  void close(const Piece& piece) {
    all_ = all_ ? hull(*all_, piece.result) : piece.result;
    score_ = std::max(score_, piece.score);
  }

  Piece child(const Piece& parent, size_t source, const Enclosure& part) {
    Piece piece = parent;
    piece.box.parts[source] = part;
    ++piece.cuts[source];
    ++piece.depth;
    piece.result = narrowed(bound(piece.box), parent.result);
    piece.score = std::min(goal_.score(piece.result), parent.score);
    return piece;
  }

  // How much of the way to `enough` two halves have come, the worse one counting more.
  double progress(const Piece& parent, const Piece& first, const Piece& second) const {
    const double target = enough();
    const auto of = [&](double score) -> double {
      if (score == parent.score) return 0;
      if (score <= target || parent.score == kInfinity) return 1;
      return (parent.score - score) / (parent.score - target);
    };
    return 0.7 * of(std::max(first.score, second.score)) + 0.3 * of(std::min(first.score, second.score));
  }

  // A cut may pay only together with later ones, so the sources that were cut least get a head start.
  std::optional<std::pair<Piece, Piece>> best_halves(const Piece& piece) {
    std::vector<size_t> order(piece.cuts.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](size_t i) { return std::pair(piece.cuts[i], i); });
    std::optional<std::pair<Piece, Piece>> best;
    double most = -1;
    size_t tries = sweeps_ ? 1 : kMostCuts;
    for (const size_t i : order) {
      const auto halves = cells_[piece.box.cell][i].halves(piece.box.parts[i]);
      if (!halves) continue;
      std::pair pieces = {child(piece, i, halves->first), child(piece, i, halves->second)};
      const double merit = progress(piece, pieces.first, pieces.second) + 0.5 / (2 + piece.cuts[i]);
      if (!best || merit > most) {
        most = merit;
        best = std::move(pieces);
      }
      if (--tries == 0) break;
    }
    return best;
  }

  void split_worst() {
    std::pop_heap(open_.begin(), open_.end());
    const Piece piece = std::move(open_.back());
    open_.pop_back();
    std::optional<std::pair<Piece, Piece>> halves = best_halves(piece);
    if (!halves) {
      reach(piece.box, piece.score);
      return close(piece);
    }
    for (Piece* half : {&halves->first, &halves->second}) {
      if (half->score <= enough()) {
        close(*half);
      } else {
        open_.push_back(std::move(*half));
        std::push_heap(open_.begin(), open_.end());
      }
    }
  }

  FirstOrder& rules_;
  const std::vector<Sources>& cells_;
  const Goal& goal_;
  bool sweeps_;
  std::vector<Piece> open_;  // A heap.
  // Of the pieces that are closed.
  std::optional<Element> all_;
  double score_ = -kInfinity;
  // Of the slivers.
  std::optional<Box> worst_;
  double reached_ = -kInfinity;
  bool has_hard_sliver_ = false;
  double work_ = 0;
  double checked_work_ = 0;
  double checked_score_ = kInfinity;
};

}  // namespace

Goal least_score(std::function<double(const Element&)> score, bool sweeps, bool reads_ranges) {
  const auto enough = [tolerance = sweeps ? kToleranceOfSweep : kTolerance](double reached) {
    return std::isinf(reached) ? reached : reached + tolerance * std::abs(reached);
  };
  return {std::move(score), enough, sweeps, reads_ranges};
}

Goal least_error(bool sweeps) {
  return least_score([](const Element& x) { return x.error().value; }, sweeps, false);
}

Partition partition(FirstOrder& rules, const std::vector<Sources>& cells, const Goal& goal, double effort) {
  return Search(rules, cells, goal).run(effort);
}

}  // namespace tpcheck::rules
