#pragma once

#include <optional>
#include <string>

#include "program/machine.h"

namespace tpcheck {

struct Expr;
class NameScope;

// A target, as a program or the command line names it.
struct TargetSpec {
  std::string name;  // In one spelling: "sm_90", "rdu", "rdu(chips = 2, machine = sn50)".
  std::optional<Rdu> rdu;
  std::optional<std::filesystem::path> machine_file;
};

// Both throw InputError. A machine's file is found from the folder of the program's file, or from the working one.
TargetSpec read_target(const Expr& target, const NameScope& scope);
TargetSpec target_named(const std::string& text);

}  // namespace tpcheck
