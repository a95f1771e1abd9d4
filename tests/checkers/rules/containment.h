#pragma once

#include <fmt/core.h>

#include <functional>

#include "tests/checkers/rules/draws.h"
#include "tests/checkers/rules/subject.h"
#include "tests/support/test.h"

namespace tpcheck::test {

// Each of RapidCheck's runs writes some programs, and holds a permitted kernel to the rules on some cases of each.
// Returns the share of programs that had a finite bound, since an infinite one contains everything.
[[nodiscard]] inline double check_containment(int programs, int cases, const std::function<std::string()>& write) {
  int written = 0;
  int telling = 0;
  const bool contained = rc::check([&] {
    for (int program = 0; program < programs; ++program) {
      const std::string text = write();
      const bool built_in = *rc::gen::element(false, false, true);
      const uint64_t seed = any_seed();
      const Subject subject(text, built_in ? Kernels::BuiltIn : Kernels::Any);
      for (int i = 0; i < cases; ++i) {
        const std::string breach = subject.breach(subject.random_case(seed + i), seed + i);
        if (!breach.empty()) RC_FAIL(fmt::format("{}{} kernel: {}", text, built_in ? "Built-in" : "Any", breach));
      }
      ++written;
      telling += subject.is_telling(subject.random_case(seed)) ? 1 : 0;
    }
  });
  REQUIRE(contained);
  return static_cast<double>(telling) / written;
}

}  // namespace tpcheck::test
