#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "program/lexer.h"
#include "program/operation.h"

namespace tpcheck {

struct Symbol;

// An expression as written, or as the Expander rewrote it.
struct Expr {
  enum class Kind {
    Number,
    Name,
    String,
    Operator,  // `function` of the items.
    Call,      // Of the name in `text`.
    List,
    Tuple,
    Set,
    Index,  // The first item, subscripted by the others.
    Slice,  // Start, stop and step.
    Ellipsis,
    Omitted,  // A part of a slice.
  };
  Kind kind = Kind::Omitted;
  std::string text;
  Location location;
  std::vector<Expr> items;
  op::Function function = op::Function::Add;
  std::string keyword;  // The parameter that an argument names.
  int depth = 1;
  // It means the same in every scope, as an argument or a result of a function must. A closed name means its `symbol`,
  // or is a word of the language if it has none.
  bool closed = false;
  std::shared_ptr<const Symbol> symbol;

  bool is_name(std::string_view name) const { return kind == Kind::Name && text == name; }
  bool is_call(std::string_view name) const { return kind == Kind::Call && text == name; }
  bool is_operator(op::Function which) const { return kind == Kind::Operator && function == which; }
  bool is_word(std::string_view word) const { return (kind == Kind::Name || kind == Kind::String) && text == word; }
  bool is_absent() const { return kind == Kind::Omitted || is_name("None"); }
  bool is_sequence() const { return kind == Kind::List || kind == Kind::Tuple; }
  // The items of a list or tuple; anything else stands for a list of itself.
  std::vector<Expr> as_list() const { return is_sequence() ? items : std::vector<Expr>{*this}; }
};

// Sets its depth from that of its items. Past the limit, throws InputError.
void measure_depth(Expr& expr);
[[noreturn]] void refuse_nesting(const Location& location);

// There are too many items, which a decimal comma might explain.
class Miscount : public InputError {
 public:
  using InputError::InputError;
};

// The tokens of one statement, read from left to right.
class Statement {
 public:
  using Rewrite = std::function<void(Expr&)>;

  // Each expression passes through `rewrite` as it is read.
  explicit Statement(
      std::vector<Token> tokens, Rewrite rewrite = [](Expr&) {})
      : tokens_(std::move(tokens)), rewrite_(std::move(rewrite)) {}

  const Token& peek(size_t ahead = 0) const;
  const Token& next();
  // Steps over this name or symbol, if it is next.
  bool accept(std::string_view word);
  void expect(std::string_view word);
  // `what` names the token for an error message.
  const Token& expect(Token::Kind kind, std::string_view what);
  void expect_end();
  [[noreturn]] void fail_expecting(std::string_view what) const;

  Expr expression();
  // Of text that lies within one of its strings.
  Expr expression_in(std::string_view text, const Location& location) const;
  // Not rewritten.
  Expr written_expression();
  // One token, as an expression.
  Expr atom(Token::Kind kind, std::string_view what);
  // A string, or a name for one.
  std::string string(std::string_view what);
  // Expressions between commas, up to and including `close`.
  std::vector<Expr> items(std::string_view close);
  // The same up to `)`, each perhaps with a keyword.
  std::vector<Expr> arguments();

  const Location& location() const { return tokens_[0].location; }
  // With single spaces and no comment. The name `from` is written `to`.
  std::string text(std::string_view from = "", std::string_view to = "") const;
  // A remark on two numbers that only a comma separates, or nothing.
  std::string decimal_comma_remark() const;

 private:
  Expr operation(int least_precedence);
  Expr prefixed(int least_precedence);
  Expr primary();
  Expr argument();
  Expr subscript();
  std::vector<Expr> items(std::string_view close, Expr (Statement::*item)());

  std::vector<Token> tokens_;
  Rewrite rewrite_;
  size_t position_ = 0;
  int nesting_ = 0;
};

// Throws InputError unless the first statement of `text` is one expression.
Expr parse_expression(std::string_view text, const Location& location, const Statement::Rewrite& rewrite = {});

// A call's arguments, matched by position or keyword with parameters such as "x, axis = -1".
class Arguments {
 public:
  Arguments(const Expr& call, std::string_view parameters);

  size_t size() const { return parameters_.size(); }
  const Expr& operator[](size_t index) const { return given_[index] != nullptr ? *given_[index] : parameters_[index]; }
  const Expr& operator[](std::string_view name) const { return (*this)[index_of(name)]; }
  bool is_given(size_t index) const { return given_[index] != nullptr; }
  const std::string& name(size_t index) const { return parameters_[index].keyword; }
  bool has(std::string_view name) const { return index_of(name) < size(); }

 private:
  size_t index_of(std::string_view name) const;

  std::vector<Expr> parameters_;  // Each with its name as the keyword; Omitted where it has no default.
  std::vector<const Expr*> given_;
};

// The position among `words` of a bare or quoted word. `what` names them for an error message.
size_t choice(const Expr& word, std::initializer_list<std::string_view> words, std::string_view what);

}  // namespace tpcheck
