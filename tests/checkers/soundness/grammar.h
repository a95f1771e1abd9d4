#pragma once

#include <map>
#include <string>
#include <string_view>

#include "tests/checkers/soundness/recipe.h"

// Writes a program from a template, whose braces hold:
//
//   {A|3#B}            A or B, and B three times as often
//   {WORD X; Y}        the word's template, with X for @1 and Y for @2
//   {let WORD; TEXT}   nothing, and defines the word; `set` writes TEXT out first
//   {say TEXT}         nothing, and adds the statement TEXT before the one that is being written
//   {once KEY; TEXT}   the same, unless that KEY has been said
//   {new WORD; SHAPE}  a fresh name, which {WORD NAME; SHAPE} declares
//   {keep NAME}        nothing, and notes that NAME has the present {shape}
//   {earlier}          a name that was kept with the present {shape}
//   {lines}            {line} for each line of the recipe, with its number for $
namespace tpcheck::test {

using Words = std::map<std::string, std::string, std::less<>>;

std::string written(std::string_view text, const Words& words, const Recipe& recipe);

}  // namespace tpcheck::test
