#include "program/syntax.h"

#include <fmt/format.h>

#include <algorithm>

#include "program/capacity.h"
#include "program/signature.h"

namespace tpcheck {
namespace {

Expr compound(Expr::Kind kind, const Token& token, std::vector<Expr> items) {
  Expr result{kind, token.text, token.location, std::move(items)};
  measure_depth(result);
  return result;
}

// An initializer list would copy the trees.
template <class... Items>
std::vector<Expr> moved(Items&&... items) {
  std::vector<Expr> result;
  (result.push_back(std::forward<Items>(items)), ...);
  return result;
}

Expr applied(const Signature& signature, const Token& token, std::vector<Expr> operands) {
  Expr result = compound(Expr::Kind::Operator, token, std::move(operands));
  result.function = std::get<op::Function>(signature.meaning);
  return result;
}

bool is_reversed_comparison(const Token& token) { return token.is(">") || token.is(">="); }

const Signature* operator_at(const Token& token, bool prefix) {
  if (token.kind == Token::Kind::String) return nullptr;
  return find_operator(is_reversed_comparison(token) ? "<" + token.text.substr(1) : token.text, prefix);
}

std::string written(const Token& token) {
  return token.kind == Token::Kind::String ? '"' + token.text + '"' : token.text;
}

}  // namespace

void refuse_nesting(const Location& location) {
  throw InputError(location, fmt::format("operators and brackets nest at most {} deep", kMaxNesting));
}

void measure_depth(Expr& expr) {
  expr.depth = 1;
  for (const Expr& item : expr.items) expr.depth = std::max(expr.depth, item.depth + 1);
  if (expr.depth > kMaxNesting) refuse_nesting(expr.location);
}

const Token& Statement::peek(size_t ahead) const { return tokens_[std::min(position_ + ahead, tokens_.size() - 1)]; }

const Token& Statement::next() {
  const Token& token = peek();
  ++position_;
  return token;
}

bool Statement::accept(std::string_view word) {
  if (!peek().is(word)) return false;
  ++position_;
  return true;
}

void Statement::expect(std::string_view word) {
  if (!accept(word)) fail_expecting(fmt::format("`{}`", word));
}

const Token& Statement::expect(Token::Kind kind, std::string_view what) {
  if (peek().kind != kind) fail_expecting(what);
  return next();
}

void Statement::expect_end() { expect(Token::Kind::End, "the end of the statement"); }

void Statement::fail_expecting(std::string_view what) const {
  const Token& token = peek();
  const std::string found = token.kind == Token::Kind::End ? "the end of the line" : "`" + written(token) + "`";
  const std::string cause = fmt::format("expected {}, found {}", what, found);
  if (token.is(",")) throw Miscount(token.location, cause);
  throw InputError(token.location, cause + (token.is("//") ? "; a comment starts with `#`" : ""));
}

Expr Statement::expression() {
  Expr result = written_expression();
  rewrite_(result);
  return result;
}

Expr Statement::expression_in(std::string_view text, const Location& location) const {
  return parse_expression(text, location, rewrite_);
}

Expr Statement::written_expression() { return operation(kOrPrecedence); }

Expr Statement::atom(Token::Kind kind, std::string_view what) {
  Expr result = compound(kind == Token::Kind::String ? Expr::Kind::String : Expr::Kind::Name, expect(kind, what), {});
  rewrite_(result);
  return result;
}

std::string Statement::string(std::string_view what) {
  const size_t start = position_;
  Expr result = atom(peek().kind == Token::Kind::Name ? Token::Kind::Name : Token::Kind::String, what);
  if (result.kind == Expr::Kind::String) return std::move(result.text);
  position_ = start;
  fail_expecting(what);
}

Expr Statement::operation(int least_precedence) {
  if (++nesting_ > kMaxNesting) refuse_nesting(peek().location);
  Expr left = prefixed(least_precedence);
  int previous = 0;
  for (const Signature* row = operator_at(peek(), false); row != nullptr && row->precedence >= least_precedence;
       row = operator_at(peek(), false)) {
    const Token& token = next();
    if (row->precedence == kComparisonPrecedence && previous == kComparisonPrecedence)
      throw InputError(token.location, "comparisons do not chain: write `a < b and b < c`");
    previous = row->precedence;
    // A power groups to the right, and its exponent may have a sign.
    Expr right = operation(row->precedence == kPowerPrecedence ? kSignPrecedence : row->precedence + 1);
    if (is_reversed_comparison(token)) std::swap(left, right);
    left = applied(*row, token, moved(std::move(left), std::move(right)));
  }
  --nesting_;
  return left;
}

Expr Statement::prefixed(int least_precedence) {
  if (accept("+")) return operation(kSignPrecedence);
  if (const Signature* row = operator_at(peek(), true)) {
    const Token& token = next();
    if (row->precedence < least_precedence) throw InputError(token.location, "`not` needs brackets here: (not x)");
    return applied(*row, token, moved(operation(row->precedence)));
  }
  Expr result = primary();
  while (peek().is("[")) {
    const Token& bracket = next();
    std::vector<Expr> parts = items("]", &Statement::subscript);
    if (parts.empty()) throw InputError(bracket.location, "the subscript is empty");
    parts.insert(parts.begin(), std::move(result));
    result = compound(Expr::Kind::Index, bracket, std::move(parts));
  }
  return result;
}

Expr Statement::primary() {
  const Token& token = peek();
  if (token.kind == Token::Kind::Number || token.is("inf")) return compound(Expr::Kind::Number, next(), {});
  if (token.kind == Token::Kind::String) return compound(Expr::Kind::String, next(), {});
  if (token.kind == Token::Kind::Name && operator_at(token, false) == nullptr) {
    next();
    if (accept("(")) return compound(Expr::Kind::Call, token, items(")", &Statement::argument));
    return compound(Expr::Kind::Name, token, {});
  }
  if (accept("[")) return compound(Expr::Kind::List, token, items("]", &Statement::written_expression));
  if (accept("{")) return compound(Expr::Kind::Set, token, items("}", &Statement::written_expression));
  if (!accept("(")) fail_expecting("a value");
  std::vector<Expr> inside = items(")", &Statement::written_expression);
  if (inside.size() == 1 && !tokens_[position_ - 2].is(",")) return std::move(inside[0]);
  return compound(Expr::Kind::Tuple, token, std::move(inside));
}

Expr Statement::argument() {
  if (peek().kind != Token::Kind::Name || !peek(1).is("=")) return written_expression();
  const Token& keyword = next();
  next();
  Expr value = written_expression();
  value.keyword = keyword.text;
  return value;
}

Expr Statement::subscript() {
  const Token& start = peek();
  if (accept("...")) return compound(Expr::Kind::Ellipsis, start, {});
  std::vector<Expr> parts;
  do {
    const bool omitted = peek().is(":") || (!parts.empty() && (peek().is(",") || peek().is("]")));
    parts.push_back(omitted ? Expr() : written_expression());
  } while (parts.size() < 3 && accept(":"));
  if (parts.size() == 1) return std::move(parts[0]);
  parts.resize(3);
  return compound(Expr::Kind::Slice, start, std::move(parts));
}

std::vector<Expr> Statement::items(std::string_view close) { return items(close, &Statement::expression); }

std::vector<Expr> Statement::arguments() {
  std::vector<Expr> result = items(")", &Statement::argument);
  for (Expr& item : result) rewrite_(item);
  return result;
}

std::vector<Expr> Statement::items(std::string_view close, Expr (Statement::*item)()) {
  std::vector<Expr> result;
  while (!accept(close)) {
    result.push_back((this->*item)());
    if (!peek().is(close) && !accept(",")) fail_expecting(fmt::format("`,` or `{}`", close));
  }
  return result;
}

std::string Statement::text(std::string_view from, std::string_view to) const {
  std::string result;
  for (size_t i = 0; i < tokens_.size(); ++i) {
    const Token& token = tokens_[i];
    if (token.spaced && !result.empty()) result += ' ';
    // The first token is a keyword, and one before `(` a function.
    const bool renamed = i > 0 && token.kind == Token::Kind::Name && token.text == from && !tokens_[i + 1].is("(");
    result += renamed ? std::string(to) : written(token);
  }
  return result;
}

std::string Statement::decimal_comma_remark() const {
  // The last such pair, since a shape like [2,3] comes before the values.
  for (size_t i = tokens_.size() - 1; i >= 2; --i) {
    const Token& whole = tokens_[i - 2];
    const Token& fraction = tokens_[i];
    if (whole.kind == Token::Kind::Number && tokens_[i - 1].is(",") && fraction.kind == Token::Kind::Number &&
        !fraction.spaced && (whole.text + fraction.text).find('.') == std::string::npos)
      return fmt::format("; if `{0},{1}` has a decimal comma, write `{0}.{1}`", whole.text, fraction.text);
  }
  return "";
}

Expr parse_expression(std::string_view text, const Location& location, const Statement::Rewrite& rewrite) {
  std::vector<Token> tokens = Lexer(text, location).next_statement();
  if (tokens.empty()) tokens.push_back({.location = location});
  Statement statement(std::move(tokens));
  Expr result = statement.written_expression();
  if (rewrite) rewrite(result);
  statement.expect_end();
  return result;
}

Arguments::Arguments(const Expr& call, std::string_view parameters) {
  const std::string usage = fmt::format("{}({})", call.text, parameters);
  parameters_ = Statement(Lexer(usage, call.location).next_statement()).written_expression().items;
  for (Expr& parameter : parameters_) {
    if (parameter.keyword.empty()) parameter = {.keyword = parameter.text};
    parameter.location = call.location;
  }
  given_.resize(size());
  bool named = false;
  for (size_t position = 0; position < call.items.size(); ++position) {
    const Expr& argument = call.items[position];
    const auto cause = [&](const std::string& fault) { return fmt::format("{}: the form is {}", fault, usage); };
    if (argument.keyword.empty() && (named || position >= size()))
      throw Miscount(argument.location,
                     cause(named ? "an argument with no name follows a named one" : "too many arguments"));
    named = !argument.keyword.empty();
    const size_t index = named ? index_of(argument.keyword) : position;
    if (index == size()) {
      throw InputError(argument.location, cause(fmt::format("there is no argument `{}`", argument.keyword)));
    }
    if (given_[index] != nullptr)
      throw InputError(argument.location, cause(fmt::format("`{}` is given twice", argument.keyword)));
    given_[index] = &argument;
  }
  for (size_t index = 0; index < size(); ++index) {
    if ((*this)[index].kind == Expr::Kind::Omitted)
      throw InputError(call.location,
                       fmt::format("`{}` is missing: the form is {}", parameters_[index].keyword, usage));
  }
}

size_t Arguments::index_of(std::string_view name) const {
  const auto named = [&](const Expr& parameter) { return parameter.keyword == name; };
  return std::find_if(parameters_.begin(), parameters_.end(), named) - parameters_.begin();
}

size_t choice(const Expr& word, std::initializer_list<std::string_view> words, std::string_view what) {
  const auto* found = std::find(words.begin(), words.end(), word.text);
  if (found == words.end() || (word.kind != Expr::Kind::Name && word.kind != Expr::Kind::String))
    throw InputError(word.location,
                     fmt::format("`{}` is not {}: use one of {}", word.text, what, fmt::join(words, ", ")));
  return found - words.begin();
}

}  // namespace tpcheck
