#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/error.h"

namespace tpcheck {

enum class FindingKind {
  OutsidePlan,
  NonFinite,
  Refuted,
  OutOfBounds,
  Misaligned,
  Uninitialized,
  Unwritten,
  Race,
  Deadlock,
  StaleQuant,
  Coarse,       // A tensor of a checkpoint is far coarser than the others. It changes no verdict.
  Unsupported,  // Something was out of reach. Alone, it makes the verdict `undecided`.
  Invalid,      // A kernel trapped, or did what PTX or CUDA forbids.
};

// The name in reports, such as "out-of-bounds".
std::string_view name_of(FindingKind kind);

struct Finding {
  FindingKind kind = FindingKind::Invalid;
  std::string message;
  Location source;  // The kernel's line where there is one, else the program's.
  std::string tensor;
  std::string target;
  std::vector<std::pair<std::string, std::string>> details;  // Labelled values, shown under the message.
  std::string case_path;
};

}  // namespace tpcheck
