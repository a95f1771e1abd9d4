#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

// RapidCheck generates and shrinks recipes: the choices from which a program and its trial are made. Every recipe makes
// one, and 0 always picks the simplest option.
namespace tpcheck::test {

using Choices = std::vector<uint16_t>;

struct Recipe {
  Choices trial;               // The target, the depth of the proof, the kinds of case, and the grammar.
  Choices frame;               // The program's settings, first tensor and output.
  std::vector<Choices> lines;  // One for each operation between those.
  uint64_t seed = 0;           // Of the cases and claims.
};

// Reads choices in order, and then zeros.
class Chooser {
 public:
  explicit Chooser(std::span<const uint16_t> choices) : choices_(choices) {}

  // An index into `weights`, each as often as its weight says.
  size_t choose(const std::vector<int>& weights);

 private:
  std::span<const uint16_t> choices_;
};

Recipe drawn_recipe(uint64_t seed, uint64_t number);

// That recipe, shrunk for as long as it `fails`.
Recipe shrunk_recipe(uint64_t seed, uint64_t number, const std::function<bool(const Recipe&)>& fails);

}  // namespace tpcheck::test
