#pragma once

#include <functional>
#include <string>

#include "program/draft.h"

namespace tpcheck {

// A closed expression for a number.
Expr expr_of(const Formula& formula, const Location& location);

// Rewrites an expression so that only tensors, dims and operations are left: it runs the calls of functions, puts in
// what parameters stand for, answers `shape`, `rank` and questions of the checkpoint, and fills the braces of strings.
class Expander {
 public:
  // Runs a function on the closed arguments of a call, and gives its closed result.
  using Caller = std::function<Expr(const FunctionDef&, const Expr& call)>;

  Expander(Draft& draft, Caller caller) : draft_(draft), caller_(std::move(caller)) {}

  void expand(Expr& expr);
  // Of an expanded expression. Its tensors are computed now, and once.
  Expr closed(Expr expr);
  // Whether a name for this expanded expression is only an alias.
  bool needs_no_tensor(const Expr& expr) const;
  // A name that the program has not defined and the language knows, or a type with options.
  bool is_word(const Expr& expr) const;
  // Of an expression as written. `==` and `!=` also compare words, strings and lists, and `and` and `or` stop early.
  Formula condition(const Expr& written);

  // Counts toward the limit on the program's length when it is written out.
  void spend(size_t bytes);

 private:
  void expand_name(Expr& name);
  void expand_call(Expr& call);
  Expr query(const Expr& call);
  void pick(Expr& index) const;
  void fill_braces(Expr& text);
  bool reads_a_name(const Expr& expr) const;
  std::string spelled(const Expr& expr) const;
  Formula same(const Expr& a, const Expr& b) const;
  void spend(const Expr& expr);
  void bind_names(Expr& expr) const;
  bool is_callable(const std::string& word) const;
  bool is_type(const Expr& expr) const;
  bool is_integer_formula(const Expr& expr) const;

  Draft& draft_;
  Caller caller_;
  int depth_ = 0;
  size_t spent_ = 0;
};

}  // namespace tpcheck
