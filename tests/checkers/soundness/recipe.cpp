#include "tests/checkers/soundness/recipe.h"

#include <rapidcheck.h>

#include <numeric>

namespace tpcheck::test {
namespace {

constexpr size_t kTrialChoices = 8;
constexpr size_t kLineChoices = 48;
constexpr int kMostLines = 4;

rc::Seq<Choices> with_one_zeroed(const Choices& choices) {
  const auto zeroed = [](uint16_t choice) { return choice == 0 ? rc::Seq<uint16_t>() : rc::seq::just<uint16_t>(0); };
  return rc::shrink::eachElement(choices, zeroed);
}

template <class Part>
rc::Seq<Recipe> with_each(const Recipe& recipe, Part Recipe::*part, rc::Seq<Part> values) {
  return rc::seq::map(std::move(values), [recipe, part](Part value) {
    Recipe changed = recipe;
    changed.*part = std::move(value);
    return changed;
  });
}

// A choice that is merely smaller is no simpler, so integers do not shrink in their usual way.
rc::Seq<Recipe> simpler(const Recipe& recipe) {
  return rc::seq::concat(with_each(recipe, &Recipe::trial, with_one_zeroed(recipe.trial)),
                         with_each(recipe, &Recipe::lines, rc::shrink::removeChunks(recipe.lines)),
                         with_each(recipe, &Recipe::lines, rc::shrink::eachElement(recipe.lines, &with_one_zeroed)),
                         with_each(recipe, &Recipe::frame, with_one_zeroed(recipe.frame)));
}

rc::Shrinkable<Recipe> shrinkable(uint64_t seed, uint64_t number) {
  using namespace rc::gen;
  const auto choices = [](size_t count) { return container<Choices>(count, arbitrary<uint16_t>()); };
  const auto lines = mapcat(inRange(1, kMostLines + 1), [line = choices(kLineChoices)](int count) {
    return container<std::vector<Choices>>(count, line);
  });
  const rc::Gen<Recipe> recipes =
      construct<Recipe>(choices(kTrialChoices), choices(kLineChoices), lines, arbitrary<uint64_t>());
  return rc::shrinkable::shrinkRecur(recipes(rc::Random({seed, number, 0, 0})).value(), &simpler);
}

}  // namespace

size_t Chooser::choose(const std::vector<int>& weights) {
  if (choices_.empty()) return 0;
  int place = choices_.front() % std::accumulate(weights.begin(), weights.end(), 0);
  choices_ = choices_.subspan(1);
  size_t index = 0;
  while ((place -= weights[index]) >= 0) ++index;
  return index;
}

Recipe drawn_recipe(uint64_t seed, uint64_t number) { return shrinkable(seed, number).value(); }

Recipe shrunk_recipe(uint64_t seed, uint64_t number, const std::function<bool(const Recipe&)>& fails) {
  return rc::shrinkable::findLocalMin(shrinkable(seed, number), fails).first;
}

}  // namespace tpcheck::test
