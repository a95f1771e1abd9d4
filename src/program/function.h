#pragma once

#include <map>
#include <string>
#include <vector>

#include "program/clause.h"

namespace tpcheck {

// A function that is written in the language.
struct FunctionDef {
  Token name;
  std::string parameters;  // As `Arguments` reads them.
  std::vector<Clause> body;
  bool standard = false;
};

FunctionDef read_function(const Clause& clause);

// The functions of standard.tp, by name.
const std::map<std::string, FunctionDef>& standard_library();

}  // namespace tpcheck
