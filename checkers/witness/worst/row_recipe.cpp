#include "checkers/witness/worst/row_recipe.h"

#include "checkers/rules/rounding.h"

namespace tpcheck::witness {
namespace {

// A sum of the squares of such values stays finite.
constexpr double kLargestElement = 0x1p50;
// Scores that are further apart than this have no say in each other's results.
constexpr double kWidestGap = 24;

// A relative error is largest just above a power of two.
double power_below(double x) { return x == 0 ? 0 : std::copysign(std::ldexp(1.0, std::ilogb(x)), x); }

}  // namespace

RowRecipes::RowRecipes(const RowKernel& kernel, const Dial& dial, std::vector<int64_t> places, Random& random)
    : kernel_(kernel), dial_(dial), places_(std::move(places)), random_(random), range_(dial.range()) {
  if (!kernel.adds_exponentials()) range_ = {clamped(-kLargestElement, range_), clamped(kLargestElement, range_)};
}

// Among values of few bits, only a tiny one gives a sum or a difference bits to lose.
double RowRecipes::nudged(double value) {
  if (random_.below(8) == 0) return clamped(sign() * value * share(format_of(Scalar::F32).precision), range_);
  const double width = std::min(range_.hi - range_.lo, kernel_.adds_exponentials() ? kWidestGap : kInfinity);
  const double bits = std::min(format_of(dial_.finest()).precision, format_of(Scalar::F32).precision);
  const double move = sign() * (value != 0 && coin() ? std::abs(value) * share(bits) : width * share(bits + 4));
  return clamped(clamped(value + move, range_) == value + move ? value + move : value - move, range_);
}

int64_t RowRecipes::some_partners() {
  const auto length = static_cast<double>(kernel_.length);
  return static_cast<int64_t>(length * share(std::log2(length)));
}

// The background that leaves a spike its largest result.
double RowRecipes::quietest_beside(double spike) const {
  switch (kernel_.operation) {
    case RowOperation::Softmax: return range_.lo;
    case RowOperation::LogSoftmax: return range_.hi;
    case RowOperation::LogSumExp: return spike;
    case RowOperation::LayerNorm: return spike - range_.lo > range_.hi - spike ? range_.lo : range_.hi;
    case RowOperation::RmsNorm:
    case RowOperation::L2Norm: break;
  }
  return clamped(0, range_);
}

// In a wide range, only scores near zero are close enough together to tune a softmax.
void RowRecipes::draw_extreme(RowRecipe& recipe) {
  recipe.spike = coin() ? far_end(range_) : any_end();
  if (kernel_.operation == RowOperation::Softmax) recipe.spike = coin() ? range_.hi : clamped(kWidestGap / 2, range_);
  if (kernel_.operation == RowOperation::LogSoftmax) recipe.spike = range_.lo;
  if (random_.below(3) == 0) recipe.spike = nudged(recipe.spike);
  recipe.background = quietest_beside(recipe.spike);
  if (random_.below(3) == 0) recipe.background = nudged(recipe.background);
  recipe.partner = nudged(coin() ? recipe.background : recipe.spike);
  recipe.partners = coin() ? 1 : some_partners();
  // Small squares of few bits add exactly, but for those that come after a large partial sum.
  recipe.fills_lane = recipe.steering.direction != 0 && !kernel_.adds_exponentials() && coin();
  if (!recipe.fills_lane) return;
  recipe.partner = recipe.spike;
  recipe.partners = random_.below(kernel_.length / kernel_.lanes);
}

// Each term is a little less than half an ulp of the spike's, which is a little more than a power of two.
void RowRecipes::draw_faint(RowRecipe& recipe) {
  const double faintness = rules::unit_roundoff(kernel_.acc).value * (1 - share(8) / 4);
  if (kernel_.adds_exponentials()) {
    const double gap = -std::log(faintness);
    recipe.spike = dial_.set(coin() ? range_.hi : clamped(gap, range_), recipe.place).ideal;
    recipe.background = recipe.spike - gap;
    recipe.partner = nudged(range_.lo);
    recipe.partners = 1;
    if (kernel_.operation == RowOperation::LogSoftmax) recipe.watched = kernel_.length - 1;
    return;
  }
  const bool centres = kernel_.operation == RowOperation::LayerNorm;
  const double end = far_end(range_);
  const double origin = centres && clamped(0, range_) != 0 ? quietest_beside(end) : 0;
  const double height = power_below(end - origin) * (1 + share(10) / 8) * (coin() ? 1 : 0.5);
  const double faint = height * std::sqrt(faintness);
  recipe.spike = origin + height;
  recipe.background = centres ? origin - height / static_cast<double>(kernel_.length) : faint;
  recipe.ripple = centres ? faint : 0;
  recipe.partner = recipe.background;
}

void RowRecipes::draw_level(RowRecipe& recipe) {
  const double end = kernel_.adds_exponentials() || random_.below(4) == 0 ? any_end() : far_end(range_);
  recipe.background =
      clamped(random_.below(4) == 0 ? power_below(end) : end * (coin() ? 1 - share(10) / 2 : 1), range_);
  recipe.spike = nudged(recipe.background);
  recipe.partner = nudged(recipe.background);
  recipe.partners = coin() ? 0 : some_partners();
  recipe.steering.of_the_mean = kernel_.operation == RowOperation::LayerNorm;
}

// A softmax moves most where the spike has half of the weight, and a norm where it has a third of the energy.
void RowRecipes::draw_rivals(RowRecipe& recipe) {
  const double end = coin() ? far_end(range_) : any_end();
  recipe.spike = clamped(coin() ? end * (1 - share(8) / 2) : power_below(end) * (1 + share(8) / 8), range_);
  recipe.partner = coin() ? recipe.spike : nudged(recipe.spike);
  recipe.partners = 1 + random_.below(3);
  recipe.background = kernel_.adds_exponentials() ? range_.lo : clamped(0, range_);
  if (coin()) recipe.background = nudged(recipe.background);
}

RowRecipe RowRecipes::drawn(Family family, bool is_steered) {
  RowRecipe recipe;
  recipe.place = places_[random_.below(std::ssize(places_))];
  recipe.watched = recipe.place;
  recipe.lean = sign();
  if (is_steered) recipe.steering = {.direction = sign(), .neighbours = 2 << random_.below(4)};
  switch (family) {
    case Family::Extreme: draw_extreme(recipe); break;
    case Family::Faint: draw_faint(recipe); break;
    case Family::Level: draw_level(recipe); break;
    case Family::Rivals: draw_rivals(recipe); break;
  }
  return recipe;
}

RowRecipe RowRecipes::varied(RowRecipe recipe) {
  do {
    switch (random_.below(5)) {
      case 0: recipe.spike = nudged(recipe.spike); break;
      case 1: recipe.background = nudged(recipe.background); break;
      case 2: recipe.partners = random_.below(4) == 0 ? 0 : some_partners(); break;
      case 3: recipe.ripple *= 1 + sign() * share(8) / 2; [[fallthrough]];
      default: recipe.partner = nudged(recipe.partner);
    }
  } while (random_.below(3) == 0);
  return recipe;
}

// Just beyond the tie that is nearest to `value` on the side of zero, or just short of it.
double RowRecipes::leaning(double value, int lean) const {
  const std::optional<Scalar> type = dial_.coarsest();
  if (!type || value == 0) return value;
  const double spacing = power_of_two(spacing_exponent(*type, value));
  const double below = round_unbounded(value, *type, Direction::TowardZero);
  const double leant = below + std::copysign(spacing / 2, value) + lean * spacing * 0x1p-8;
  return clamped(leant, range_) == leant ? leant : leant - std::copysign(spacing, value);
}

Twins RowRecipes::row(const RowRecipe& recipe) const {
  const int64_t length = kernel_.length;
  const std::array<double, 2> background = {leaning(recipe.background + recipe.ripple, -recipe.lean),
                                            leaning(recipe.background - recipe.ripple, -recipe.lean)};
  const double partner = leaning(recipe.partner, -recipe.lean);
  const int64_t first_partner = recipe.fills_lane ? length : length - recipe.partners;
  Twins row(length);
  for (int64_t i = 0; i < length; ++i) {
    const bool repeats = i >= 2 && (i < first_partner || i >= first_partner + 2) && !dial_.differs_by_column();
    row[i] = repeats ? row[i - 2] : dial_.set(i < first_partner ? background[i % 2] : partner, i);
  }
  for (int64_t k = 1; recipe.fills_lane && k <= recipe.partners; ++k) {
    const int64_t column = recipe.place + k * kernel_.lanes;
    if (column < length) row[column] = dial_.set(partner, column);
  }
  row[recipe.place] = dial_.set(leaning(recipe.spike, recipe.lean), recipe.place);
  if (recipe.steering.direction != 0) kernel_.steer(row, recipe.place, recipe.steering, dial_);
  return row;
}

}  // namespace tpcheck::witness
