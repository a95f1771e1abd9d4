// The worst rows of the softmax family and the norms. Each family of rows is drawn from and climbed in on the host,
// with the built-in kernel's arithmetic and what follows it, so that the result also lands beside a tie.
#include <algorithm>

#include "checkers/witness/constructions.h"
#include "checkers/witness/worst/row_recipe.h"
#include "reference/grid.h"

namespace tpcheck::witness {
namespace {

// Work is counted in elements evaluated. A try has the cost of this many more.
constexpr double kRowWorkOfEffort = 1.5e7;
constexpr double kWorkOfRowTry = 200;
constexpr int kWeightsPerTry = 8;
constexpr int64_t kMostDistinctRows = 32;

struct RowCandidate {
  RowRecipe recipe;
  Twins row;
  std::vector<double> weights;
  double error = -1;
};

struct Strand {
  Family family;
  bool is_steered;
  RowCandidate best;
};

std::vector<double> largest_weights(const Tail& tail) {
  std::vector<double> weights;
  weights.reserve(tail.weights().size());
  for (const Dial& weight : tail.weights()) weights.push_back(far_end(weight.range()));
  return weights;
}

// The column with the largest weight, and one that also has many terms after it to lose.
std::vector<int64_t> best_places(const Tail& tail, int64_t length) {
  const std::vector<double> weights = largest_weights(tail);
  std::vector<int64_t> places(2);
  std::array<double, 2> best = {};
  for (int64_t i = 0; i < length; ++i) {
    const double slope = std::abs(tail.apply({1, 1}, i, weights).ideal - tail.apply({}, i, weights).ideal);
    const std::array<double, 2> merits = {slope, slope * static_cast<double>(length - i)};
    for (const int k : {0, 1}) {
      if (merits[k] > best[k] * (1 + 0x1p-20)) std::tie(best[k], places[k]) = std::pair(merits[k], i);
    }
  }
  if (tail.is_coarse()) places.pop_back();
  return places;
}

class RowSearch {
 public:
  RowSearch(const Site& site, const RowKernel& kernel, const Dial& dial)
      : site_(site),
        kernel_(kernel),
        dial_(dial),
        tail_(site, kernel.length),
        random_(site.seed, "rows", site.id),
        recipes_(kernel, dial, best_places(tail_, kernel.length), random_) {}

  Construction run() {
    const double work = site_.effort * kRowWorkOfEffort;
    std::vector<Strand> strands = all_strands();
    for (Strand& strand : strands) explore(strand, 0.55 * work / static_cast<double>(strands.size()));
    const auto rank = [&] {
      std::ranges::stable_sort(strands, std::greater<>(), [](const Strand& strand) { return strand.best.error; });
    };
    rank();
    explore(strands[0], 0.2 * work);
    explore(strands[1], 0.1 * work);
    rank();
    for (Strand& strand : strands) {
      if (&strand == strands.data() || strand.is_steered) polish(strand.best, 0.08 * work);
    }
    rank();
    return construction_of(strands);
  }

 private:
  // Beside a coarse rounding, the error of a sum shows only where a LayerNorm's small deviation magnifies it.
  std::vector<Strand> all_strands() const {
    const bool centres = kernel_.operation == RowOperation::LayerNorm;
    const bool sums_show = !tail_.is_coarse() || kernel_.acc != Rounding{};
    const bool can_steer = cost_of_try(true) * 8 <= site_.effort * kRowWorkOfEffort;
    std::vector<Strand> strands = {{Family::Extreme, false}, {Family::Level, false}};
    if (sums_show) strands.push_back({Family::Faint, false});
    if (dial_.coarsest()) strands.push_back({Family::Rivals, false});
    if (can_steer && sums_show) strands.push_back({Family::Extreme, true});
    if (can_steer && centres) strands.push_back({Family::Level, true});
    return strands;
  }

  double cost_of_try(bool is_steered) const {
    return kWorkOfRowTry + static_cast<double>(kernel_.length) * (is_steered ? 2 * RowKernel::kChoices : 1);
  }

  double drawn_weight(Range range) {
    const double end = random_.below(4) == 0 ? range.lo + range.hi - far_end(range) : far_end(range);
    const double inward = random_.below(8) == 0 ? 0 : std::exp2(-1 - 10 * random_.uniform());
    return std::lerp(end, range.lo / 2 + range.hi / 2, inward);
  }

  // Finds the candidate's error, with the best of a few changes to its weights.
  void score(RowCandidate& candidate) {
    const int64_t column = candidate.recipe.watched;
    const Twin result = kernel_.result(candidate.row, column);
    const auto error_with = [&](const std::vector<double>& weights) {
      const double error = tail_.apply(result, column, weights).error();
      return std::isfinite(error) ? error : 0;
    };
    candidate.error = error_with(candidate.weights);
    for (int i = 0; i < kWeightsPerTry && !candidate.weights.empty(); ++i) {
      std::vector<double> weights = candidate.weights;
      const int64_t which = random_.below(std::ssize(weights));
      weights[which] = drawn_weight(tail_.weights()[which].range());
      const double error = error_with(weights);
      if (error > candidate.error) std::tie(candidate.error, candidate.weights) = std::pair(error, weights);
    }
  }

  // New recipes give way to the climb only slowly, since that soon stops at a tie, perhaps in a low binade.
  void explore(Strand& strand, double work) {
    const auto tries = static_cast<int64_t>(work / cost_of_try(strand.is_steered));
    for (int64_t i = 0; i < tries || strand.best.row.empty(); ++i) {
      const bool is_new = strand.best.row.empty() || random_.below(tries) >= i;
      RowCandidate next = {is_new ? recipes_.drawn(strand.family, strand.is_steered)
                                  : recipes_.varied(strand.best.recipe)};
      next.row = recipes_.row(next.recipe);
      next.weights = is_new ? largest_weights(tail_) : strand.best.weights;
      score(next);
      if (next.error > strand.best.error) strand.best = std::move(next);
    }
  }

  // Changing one element leaves most additions as they were, and tries the last roundings anew.
  void polish(RowCandidate& best, double work) {
    for (auto tries = static_cast<int64_t>(work / cost_of_try(false)); tries > 0; --tries) {
      RowCandidate next = best;
      const int64_t column = random_.below(4) == 0 ? best.recipe.watched : random_.below(kernel_.length);
      next.row[column] = dial_.set(recipes_.nudged(best.row[column].ideal), column);
      score(next);
      if (next.error >= best.error) best = std::move(next);
    }
  }

  // The best of each strand, and then variations, which a kernel with another order may find worse.
  std::vector<Twins> distinct_rows(const std::vector<Strand>& strands, int64_t count) {
    std::vector<Twins> rows;
    for (size_t i = 0; std::ssize(rows) < count; ++i) {
      const RowCandidate& best = strands[i % strands.size()].best;
      RowRecipe recipe = recipes_.varied(best.recipe);
      recipe.steering = {};
      rows.push_back(i < strands.size() ? best.row : recipes_.row(recipe));
    }
    return rows;
  }

  // The best row is the first, and also the last, which a causal mask hides nothing of.
  Construction construction_of(const std::vector<Strand>& strands) {
    const Shape shape = site_.shape_of(site_.node().operands[0]);
    const int64_t length = kernel_.length;
    const int64_t count = element_count(shape) / length;
    const std::vector<Twins> rows = distinct_rows(strands, std::min(count, kMostDistinctRows));
    const Rows layout(shape, kernel_.axis);

    std::map<int, std::pair<Socket, std::vector<double>>> sockets;
    const auto values_of = [&](const Socket& socket, double all) -> std::vector<double>& {
      if (!sockets.contains(socket.tensor))
        sockets[socket.tensor] = {socket, std::vector(element_count(socket.shape), all)};
      return sockets[socket.tensor].second;
    };
    for (int64_t which = 0; which < std::ssize(rows); ++which) {
      for (int64_t column = 0; column < length; ++column) {
        dial_.set(rows[which][column].ideal, column, [&](const Socket& socket, double value) {
          std::vector<double>& values = values_of(socket, value);
          if (std::ssize(values) != count * length) return;
          const auto put = [&](int64_t row) { values[layout.start(row, length) + column * layout.stride()] = value; };
          for (int64_t row = which; row < count - 1; row += std::ssize(rows)) put(row);
          if (which == 0) put(count - 1);
        });
      }
    }
    const RowCandidate& best = strands[0].best;
    for (size_t i = 0; i < best.weights.size(); ++i)
      tail_.weights()[i].set(best.weights[i], best.recipe.watched, values_of);

    Construction construction = {origin_of(strands[0])};
    for (const auto& [tensor, chosen] : sockets)
      construction.values[tensor] = plugged(site_, chosen.first, chosen.second);
    return construction;
  }

  static std::string origin_of(const Strand& strand) {
    const std::string additions = strand.is_steered ? ", with additions that round one way" : "";
    switch (strand.family) {
      case Family::Extreme: return "a row with one extreme element" + additions;
      case Family::Faint: return "a spike beside terms that are lost";
      case Family::Level: return "a nearly constant row" + additions;
      case Family::Rivals: break;
    }
    return "a few large elements that round apart";
  }

  const Site& site_;
  const RowKernel& kernel_;
  const Dial& dial_;
  Tail tail_;
  Random random_;
  RowRecipes recipes_;
};

}  // namespace

Constructions of_row(const Site& site) {
  const std::optional<RowKernel> kernel = RowKernel::of(site);
  if (!kernel) return {};
  const NodeId operand = site.node().operands[0];
  const std::optional<Dial> dial = Dial::of(site, operand, kernel->length, site.shape_of(operand));
  if (!dial || !dial->is_free()) return {};
  return {RowSearch(site, *kernel, *dial).run()};
}

}  // namespace tpcheck::witness
