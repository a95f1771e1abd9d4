#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "program/program.h"

// A program's own kernels.
namespace tpcheck {

struct Source {
  std::filesystem::path path;  // Joined to the program's folder.
  std::vector<std::string> flags;
  Location location;
};

struct Launch {
  struct TensorArgument {
    int tensor = 0;
  };
  struct QuantArgument {
    int tensor = 0;
    NodeId node = 0;  // The Quantize that reads it.
  };
  struct NullArgument {};
  using Argument = std::variant<TensorArgument, QuantArgument, Formula, NullArgument>;

  std::string kernel;
  std::vector<Formula> grid;  // One to three lengths each.
  std::vector<Formula> block;
  Formula shared_bytes;
  std::vector<Argument> arguments;
  std::optional<Formula> when;  // Runs where this is not zero.
  Location location;
};

}  // namespace tpcheck
