#pragma once

#include <optional>
#include <set>
#include <string>

#include "program/program.h"

// What only a whole program shows about its states.
namespace tpcheck {

// Checks that each state has a next value and that only a program with steps speaks of them, and sets their default.
void finish_states(Program& program);

// The names of the states whose type `--state` changes: the float states whose old value reaches their next one through
// arithmetic. Adds a note to the program if there is no such state.
std::set<std::string> states_to_retype(Program& program, Scalar type);

}  // namespace tpcheck
