#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "program/operation.h"

// The table of operations: how each is written, and what it means.
namespace tpcheck {

// Operations whose arguments need a reading of their own.
enum class Form : uint8_t {
  Clamp,
  Matmul,
  Transpose,
  Reshape,
  Concat,
  Repeat,
  Iota,
  Gather,
  TopK,
  Quant,
  Attention,
  Rope
};

using Meaning = std::variant<op::Function, op::Reduce::Kind, op::Normalize::Kind, Form>;

// As in Python, from the loosest.
inline constexpr int kOrPrecedence = 1;
inline constexpr int kAndPrecedence = 2;
inline constexpr int kNotPrecedence = 3;
inline constexpr int kComparisonPrecedence = 4;
inline constexpr int kSumPrecedence = 5;
inline constexpr int kProductPrecedence = 6;
inline constexpr int kSignPrecedence = 7;
inline constexpr int kPowerPrecedence = 8;
inline constexpr int kAtomPrecedence = 9;

struct Signature {
  std::string_view name;
  Meaning meaning;
  std::string_view parameters;       // In the language's own syntax, with their defaults.
  int precedence = kAtomPrecedence;  // Lower for an operator.
};

const Signature& signature_of(Meaning meaning);
// Null where there is none.
const Signature* find_function(std::string_view name);
const Signature* find_operator(std::string_view symbol, bool prefix);
std::vector<std::string> function_names();

bool gives_bool(op::Function function);
// Whether integer operands give an integer. A power also needs an exponent that is not negative.
bool keeps_integers(op::Function function);

}  // namespace tpcheck
