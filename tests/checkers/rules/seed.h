#pragma once

#include <rapidcheck.h>

#include <cstdint>

namespace tpcheck::test {

// Inside a property: a seed of full width, at any of RapidCheck's sizes. A smaller seed is no simpler.
inline uint64_t any_seed() {
  return *rc::gen::noShrink(rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<uint64_t>()));
}

}  // namespace tpcheck::test
