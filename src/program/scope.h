#pragma once

#include <optional>
#include <string>

#include "program/names.h"
#include "program/size_space.h"

namespace tpcheck {

// The meaning of expressions that read no tensor.
class NameScope {
 public:
  NameScope(const Names& names, SizeSpace& sizes) : names_(names), sizes_(sizes) {}

  const Symbol& find(const Expr& name) const { return names_.find(name); }
  bool is_formula(const Expr& expr) const;

  // Each holds at every size where `guard` is not zero.
  Formula number(const Expr& expr, const Formula& guard = 1) const;
  Formula integer(const Expr& expr, const Formula& guard = 1) const;
  // A closed list among them, such as a `shape`, gives its items.
  std::vector<Formula> integers(const std::vector<Expr>& exprs, const Formula& guard = 1) const;
  // Each is the same at every size.
  Number fixed_number(const Expr& expr) const;
  int64_t fixed_integer(const Expr& expr) const;
  // Counting from 0.
  int axis(const Expr& expr, const SymbolicShape& shape) const;

  bool is_fixed(const Formula& integer) const;
  // With no check that it has a value.
  Formula formula(const Expr& expr) const;

 private:
  Formula call(const Expr& expr) const;
  void require(const Formula& condition, const Formula& guard, const Formula& subject, const Location& location,
               std::string_view fault) const;

  const Names& names_;
  SizeSpace& sizes_;
};

// `true` and `false`, also as Python spells them.
std::optional<bool> truth_of(const Expr& expr);
bool flag(const Expr& expr);

}  // namespace tpcheck
