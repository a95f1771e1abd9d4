#pragma once

#include <map>
#include <optional>
#include <string>

#include "program/size_space.h"
#include "program/syntax.h"

namespace tpcheck {

struct Symbol {
  Location location;
  int tensor = -1;                 // An index into `Program::tensors`; -1 for a dim.
  std::optional<Formula> formula;  // Of a dim, or of an untyped result that depends on dims alone.
  NodeId node = -1;                // What the name reads; -1 for a dim and for scratch.
  bool is_quant = false;           // It is an untyped `quant(t)`.
  int quantized = -1;              // That `t`, if it is a named tensor.
};

// The names defined so far, and the meaning of expressions that read no tensor.
class Scope {
 public:
  explicit Scope(SizeSpace& sizes) : sizes_(sizes) {}

  void define(const Token& name, Symbol symbol);
  const Symbol& find(const Expr& name) const;
  bool is_formula(const Expr& expr) const;

  // Each holds at every size where `guard` is not zero.
  Formula number(const Expr& expr, const Formula& guard = 1) const;
  Formula integer(const Expr& expr, const Formula& guard = 1) const;
  std::vector<Formula> integers(const std::vector<Expr>& exprs, const Formula& guard = 1) const;
  // Each is the same at every size.
  Number fixed_number(const Expr& expr) const;
  int64_t fixed_integer(const Expr& expr) const;

  bool is_fixed(const Formula& integer) const;
  // With no check that it has a value.
  Formula formula(const Expr& expr) const;

 private:
  Formula call(const Expr& expr) const;
  void require(const Formula& condition, const Formula& guard, const Formula& subject, const Location& location,
               std::string_view fault) const;

  SizeSpace& sizes_;
  std::map<std::string, Symbol> symbols_;
};

// `true` and `false`, also as Python spells them.
std::optional<bool> truth_of(const Expr& expr);
bool flag(const Expr& expr);
// `bf16` or `e4m3(rz, sat)`. With `skip`, the first arguments are not options.
Rounding rounding_of(const Expr& type, size_t skip = 0);

}  // namespace tpcheck
