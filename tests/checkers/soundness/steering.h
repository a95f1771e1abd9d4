#pragma once

#include <string>
#include <vector>

#include "tests/checkers/soundness/grammar.h"

// For each error rule, programs whose errors come mostly from it.
namespace tpcheck::test {

struct Rule {
  enum class Part { Own, Carried };

  Part part = Part::Own;
  std::string name;                // The kind, and which of its rules this is.
  std::string kind;                // Of its nodes, by `kind_of`.
  std::string program;             // A template, in the words of `steering`.
  bool is_for_any_kernel = false;  // The built-in kernels have another rule, so only the emulator counts.
};

std::vector<Rule> error_rules();
const Words& steering();

}  // namespace tpcheck::test
