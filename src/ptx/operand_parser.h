#pragma once

#include "ptx/lexer.h"
#include "ptx/syntax.h"

namespace tpcheck::ptx {

// The deepest nesting of brackets or scopes that is accepted.
inline constexpr int kMaxNesting = 200;
inline constexpr uint64_t kMaxVariableBytes = uint64_t{1} << 32;

// `lists` says that a parenthesis opens a list, as in a call, and not an expression.
Operand parse_operand(Lexer& lexer, bool lists = false, int depth = 0);
// One number, with no sign or operator, that is at most `limit`.
uint64_t parse_count(Lexer& lexer, uint64_t limit = INT32_MAX);

}  // namespace tpcheck::ptx
