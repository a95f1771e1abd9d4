#include "checkers/witness/generators.h"

#include <rapidcheck/Gen.h>
#include <rapidcheck/Random.h>
#include <rapidcheck/gen/Numeric.h>
#include <rapidcheck/gen/Select.h>

#include <bit>

#include "checkers/witness/sizes.h"

namespace tpcheck {
namespace {

// Draws from one generator after another. rc::gen::exec would do that through state that all threads share.
class Picker {
 public:
  explicit Picker(uint64_t seed) : random_(seed) {}

  Pattern any_pattern() { return static_cast<Pattern>(below(kPatternNames.size())); }

  int64_t edge_of_tile(int64_t tile) {
    const int64_t tiles = 1 + below(4);
    return tiles * tile + below(3) - 1;
  }

  int64_t any_size(const Dim& dim) {
    const auto bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(dim.largest())));
    switch (below(8)) {
      case 0:
      case 1:
      case 2: return dim.size(below(std::min<int64_t>(dim.count(), 8)));
      case 3:
      case 4: return edge_of_tile(int64_t{1} << below(std::min(bits, 9)));
      case 5:
      case 6: return dim.size(below(std::min(dim.count(), int64_t{2} << below(bits))));
      default: return dim.size(dim.count() - 1 - below(std::min<int64_t>(dim.count(), 3)));
    }
  }

  Sizes any_sizes(const Program& program, double limit) {
    Sizes wanted;
    for (const Dim& dim : program.dims) wanted.push_back(dim.count() > 1 ? any_size(dim) : dim.first);
    return sizes_near(program, wanted, limit);
  }

  // Mostly a few binades down, and otherwise any number of them, as far as the subnormals.
  double any_scale(Scalar type, Range range) {
    const Format& format = format_of(type);
    const int top = exponent_of(std::min(std::max(-range.lo, range.hi), format.highest));
    const int binades = std::clamp(top - spacing_exponent(type, 0), 1, 1000);
    const int64_t down = below(one_in(3) ? binades : std::min(binades, std::max(top, 0) + 8));
    return power_of_two(-static_cast<int>(down)) * static_cast<double>(512 + below(512)) / 1024;
  }

  Fill any_fill(const TensorDecl& tensor, Range range) {
    Fill fill = {one_in(6) ? Pattern::Moderate : any_pattern()};
    if (one_in(2)) fill.scale = any_scale(tensor.type.type, range);
    if (one_in(4)) fill.side = one_in(2) ? Fill::Side::Positive : Fill::Side::Negative;
    if (one_in(3)) fill.layout = one_in(2) ? Fill::Layout::Columns : Fill::Layout::EqualRows;
    if (one_in(4)) fill.other_rows = pick(rc::gen::element(Pattern::Zeros, Pattern::Lowest, any_pattern()));
    return fill;
  }

  // An extreme tensor shows most beside plain ones, or beside its like.
  Recipe any_recipe(const Program& program, double limit) {
    Recipe recipe = {.sizes = any_sizes(program, limit)};
    const bool is_mostly_plain = one_in(3);
    std::optional<int> last;
    for (int index = 0; index < std::ssize(program.tensors); ++index) {
      const TensorDecl& tensor = program.tensors[index];
      if (!tensor.is_chosen()) continue;
      Fill& fill = recipe.fills[index];
      if (last && one_in(5)) {
        fill = recipe.fills.at(*last);
        fill.echo = last;
        fill.is_negated = one_in(3);
        continue;
      }
      const bool is_plain = is_mostly_plain && !one_in(3);
      fill = is_plain ? Fill{pick(rc::gen::element(Pattern::Moderate, Pattern::SmallIntegers))}
                      : any_fill(tensor, value_range(tensor, box_of(recipe.sizes)));
      last = index;
    }
    recipe.steps = steps_within(program, recipe.sizes, 4 * limit, 1, int64_t{2} << below(one_in(4) ? 12 : 3));
    recipe.course = pick(rc::gen::element(Course::Fresh, Course::Fresh, Course::Steady, Course::Silent));
    recipe.seed = below(INT64_MAX);
    recipe.choice_seed = one_in(4) ? 0 : below(UINT32_MAX);
    return recipe;
  }

 private:
  template <class T>
  T pick(const rc::Gen<T>& generator) {
    return generator(random_.split(), rc::kNominalSize).value();
  }
  int64_t below(int64_t count) { return pick(rc::gen::inRange<int64_t>(0, count)); }
  bool one_in(int64_t count) { return below(count) == 0; }

  rc::Random random_;
};

}  // namespace

Recipe draw_recipe(const Program& program, double limit, uint64_t seed) {
  return Picker(seed).any_recipe(program, limit);
}

Sizes draw_any_sizes(const Program& program, double limit, uint64_t seed) {
  return Picker(seed).any_sizes(program, limit);
}

Fill draw_fill(const TensorDecl& tensor, Range range, uint64_t seed) { return Picker(seed).any_fill(tensor, range); }

}  // namespace tpcheck
