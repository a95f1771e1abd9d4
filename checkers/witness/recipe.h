#pragma once

#include <functional>
#include <map>
#include <optional>

#include "checkers/witness/patterns.h"
#include "program/case.h"

// Cases that are described in a few choices, and made when they are needed.
namespace tpcheck {

struct Probe {
  Sizes sizes;
  int64_t steps = 1;  // In place of the case's own.
  std::function<Case()> make;
  bool is_saved = false;
};

// How one tensor is filled.
struct Fill {
  enum class Side : uint8_t { Both, Positive, Negative };
  enum class Layout : uint8_t { Rows, Columns, EqualRows };

  Pattern pattern = Pattern::Moderate;
  double scale = 1;        // The range is cut to this share of its largest magnitude,
  Side side = Side::Both;  // and to this side of zero, where that leaves any of it.
  Layout layout = Layout::Rows;
  std::optional<Pattern> other_rows;  // Takes the place of `pattern` in some rows.
  std::optional<int> echo;            // It takes that tensor's draws, so that like tensors are equal,
  bool is_negated = false;            // or opposite.
};

// How the inputs go on after the first step. A rounded state stalls under steady inputs, and fades too slowly or too
// fast in silence.
enum class Course { Fresh, Steady, Silent };

struct Recipe {
  Sizes sizes;
  std::map<int, Fill> fills;  // For each tensor that a case chooses; by index into `Program::tensors`.
  int64_t steps = 1;
  Course course = Course::Fresh;
  uint64_t seed = 0;
  uint64_t choice_seed = 0;
};

Tensor filled(const Fill& fill, const TensorDecl& tensor, const Shape& shape, Range range, const Random& random);

Probe probe_of(const Program& program, const Recipe& recipe);

// `fill_tensor` gives each tensor that a case chooses.
using TensorFiller = std::function<Tensor(int index, const Shape& shape, Range range, int64_t step)>;
Probe probe_of(const Program& program, const Sizes& sizes, int64_t steps, uint64_t choice_seed,
               const std::string& origin, const TensorFiller& fill_tensor);

// With the probe's steps.
Case case_of(const Probe& probe);

// As many of the program's steps as this work pays for, in the units of case_cost.
int64_t steps_within(const Program& program, const Sizes& sizes, double work, int64_t fewest,
                     int64_t most = std::numeric_limits<int64_t>::max());

}  // namespace tpcheck
