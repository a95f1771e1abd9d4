#pragma once

#include <rapidcheck.h>

#include <cstdint>
#include <string>
#include <vector>

#include "tests/checkers/rules/arithmetic.h"

namespace tpcheck::test {

// Inside a property: a seed of full width, at any of RapidCheck's sizes. A smaller seed is no simpler.
inline uint64_t any_seed() {
  return *rc::gen::noShrink(rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<uint64_t>()));
}

using Choices = std::vector<std::string>;

// Inside a property: one of them.
inline std::string pick(const Choices& choices) { return *rc::gen::elementOf(choices); }

inline Values normal_values(int64_t count, Scalar type, Random& random, double deviation = 1, double mean = 0) {
  Values values(count);
  for (double& value : values) value = round_to(mean + deviation * random.normal(), type);
  return values;
}

}  // namespace tpcheck::test
