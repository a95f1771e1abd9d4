#pragma once

#include <functional>
#include <optional>
#include <set>

#include "program/edited.h"
#include "program/program.h"

// The one change to a program's text that makes a claim hold. Each is tried, so none is a guess.
namespace tpcheck {

// Whether the claim holds in an edited program. It says no once its own budget is spent.
using Cures = std::function<bool(const Edit&)>;

// The cheapest change of one type, accumulator, order or `math` that cures. The `suspected` lines are tried first.
std::optional<Edit> precision_remedy(const Editor& editor, const std::set<int>& suspected, const Cures& cures);

// The narrowing of one tensor's range that cures and keeps the most of it, to two digits.
std::optional<Edit> range_remedy(const Editor& editor, const Program& program, const Cures& cures);

// The same for the sizes of one dim.
std::optional<Edit> size_remedy(const Editor& editor, const Program& program, const Cures& cures);

}  // namespace tpcheck
