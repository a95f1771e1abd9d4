#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

#include "checkers/rules/plan.h"

// The property: no target exceeds what is proved.
namespace tpcheck::test {

inline constexpr std::string_view kEmulator = "emulator";

// Each holds the rules to the cases at every node. The later ones are dearer, so fewer programs get them.
enum class Depth {
  Rules,
  Splitting,  // Also a little splitting, for the errors and for a claim.
  Prover,     // Also `prove`.
  Claim,      // Also `prove` with a claim, for which it splits at length and asks Z3.
};

// Each has cases from the patterns.
enum class Cases {
  Patterns,
  Constructed,  // Also constructed witnesses.
  Searched,     // Also the worst case that a short search finds.
};

struct Experiment {
  std::string program;
  std::string target;  // For a program that the emulator cannot run, sm_80 stands in.
  Depth depth = Depth::Rules;
  Cases cases = Cases::Patterns;
  uint64_t seed = 0;
  double effort = 0.005;  // Of constructing and searching, in the units of a Search's.

  auto operator<=>(const Experiment&) const = default;  // NOLINT(modernize-use-nullptr): its 0 is no pointer.
};

struct Examination {
  std::string discarded;  // Why the program was not run.
  std::string violation;
  bool is_bounded = false;  // The last output had a finite bound, at least for the steps that were run.
  // How often each thing was done: "cases", "claims proved", and so on.
  std::map<std::string, int64_t> counts;
  std::set<std::string> operations;  // Those that were held to a finite bound, by `kind_of`.
  std::set<std::string> kernels;     // Those that ran.
};

// "exp", "sum", "rounding", "quantizer", "input".
std::string kind_of(const Node& node);

// Every kind that the language has.
std::set<std::string> all_kinds();

// `alter` may change each plan before anything is proved from it.
Examination examine(const Experiment& experiment, const std::function<void(Plan&)>& alter = {});

}  // namespace tpcheck::test
