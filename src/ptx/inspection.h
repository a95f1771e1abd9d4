#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/error.h"
#include "numeric/format.h"

// What the executor can tell of the inside of a run.
namespace tpcheck::ptx {

// How often a warp found one condition true in no lane, in some lanes and in all.
using BranchCounts = std::array<uint32_t, 3>;

struct KernelBranches {
  int conditions = 0;                // Guarded statements and selections.
  std::vector<BranchCounts> counts;  // For each statement.
};

// The copies of one instruction on one line of the source.
struct Site {
  std::string file;
  int line = 0;
  std::string mnemonic;

  auto operator<=>(const Site&) const = default;
};

// Something that floating-point instructions did at one site.
struct Event {
  enum class Kind : uint8_t {
    Overflow,    // An infinity from finite operands.
    Undefined,   // NaN from operands that were not NaN.
    Propagated,  // NaN from NaN.
    Rounding,    // An inexact result of less precision than f32, or a float that was cut to an integer.
  };
  struct Sample {
    std::vector<double> operands;
    double exact = kNaN;  // Where it is known.
    double result = 0;
    uint32_t thread = 0;  // In its block.
  };

  Site site;
  Kind kind = Kind::Rounding;
  Scalar type = Scalar::F32;    // Of the result.
  std::vector<Sample> samples;  // The first few.
};

// A change to the results of one event, which shows whether a later value depends on it.
struct Alteration {
  Site site;
  Event::Kind kind = Event::Kind::Rounding;  // A rounding goes the other way.
  double magnitude = 1;                      // In place of an infinity or NaN.
};

// A launch that is inspected runs on one thread.
struct Inspection {
  std::map<const void*, KernelBranches> branches;  // By kernel.
  bool watches_values = false;
  std::vector<Event> events;  // In the order in which they first happened.
  std::optional<Alteration> alteration;
};

}  // namespace tpcheck::ptx
