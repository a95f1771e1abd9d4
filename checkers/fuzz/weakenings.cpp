#include "checkers/fuzz/weakenings.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

namespace tpcheck {
namespace {

using Tokens = std::vector<Token>;

// Tokens [begin, end) of a statement.
struct Span {
  size_t begin;
  size_t end;
};

bool is_call(const Tokens& tokens, size_t at) {
  return tokens[at].kind == Token::Kind::Name && at + 1 < tokens.size() && tokens[at + 1].is("(");
}

// Of the call or bracket that opens at `open`.
std::vector<Span> items_of(const Tokens& tokens, size_t open) {
  const size_t close = closing(tokens, open);
  std::vector<Span> items = {{open + 1, close}};
  for (const size_t at : outer_places(tokens, items[0].begin, items[0].end)) {
    if (!tokens[at].is(",")) continue;
    items.back().end = at;
    items.push_back({at + 1, close});
  }
  return items;
}

bool is_keyword(const Tokens& tokens, Span item) { return item.end - item.begin > 2 && tokens[item.begin + 1].is("="); }

// The operator that is applied last, if there is one.
std::optional<size_t> last_operator(const Tokens& tokens, Span span) {
  const std::vector<size_t> places = outer_places(tokens, span.begin, span.end);
  for (const std::string_view symbols : {"+-", "*/", "^"}) {
    for (auto at = places.rbegin(); at != places.rend() && *at > span.begin; ++at) {
      const Token& before = tokens[*at - 1];
      const bool follows_operand = before.kind != Token::Kind::Symbol || before.is(")") || before.is("]");
      const Token& token = tokens[*at];
      if (follows_operand && token.kind == Token::Kind::Symbol && token.text.size() == 1 &&
          symbols.find(token.text) != std::string_view::npos)
        return *at;
    }
  }
  return std::nullopt;
}

// A name, or a literal with a fraction. An exponent that was rounded would make another kind of power.
bool may_be_rounded(const Tokens& tokens, size_t at) {
  const Token& token = tokens[at];
  return token.kind == Token::Kind::Name ||
         (token.kind == Token::Kind::Number && token.text.find_first_of(".eE") != std::string::npos &&
          !tokens[at - 1].is("^"));
}

// Each part of an expression before the whole.
void add_parts(const Tokens& tokens, Span span, std::vector<Span>& parts) {
  if (span.begin >= span.end || (span.end == span.begin + 1 && !may_be_rounded(tokens, span.begin))) return;
  if (const std::optional<size_t> at = last_operator(tokens, span)) {
    add_parts(tokens, {span.begin, *at}, parts);
    add_parts(tokens, {*at + 1, span.end}, parts);
  } else {
    for (const size_t open : outer_places(tokens, span.begin, span.end)) {
      if (!tokens[open].is("(")) continue;
      for (const Span item : items_of(tokens, open)) {
        if (!is_keyword(tokens, item)) add_parts(tokens, item, parts);
      }
      if (open == span.begin) return;
    }
  }
  parts.push_back(span);
}

// Where a statement that computes a value has its expression.
std::optional<Span> expression_of(const Tokens& tokens) {
  if (tokens[0].is("return")) return Span{1, tokens.size()};
  if (tokens.size() < 3 || !(begins_result(tokens[1]) || tokens[0].is("output") || tokens[0].is("next")))
    return std::nullopt;
  const auto equals = std::ranges::find_if(tokens, [](const Token& token) { return token.is("="); });
  return Span{static_cast<size_t>(equals - tokens.begin()) + 1, tokens.size()};
}

// The weakenings of one statement.
class Finder {
 public:
  Finder(const Editor& editor, size_t statement, std::vector<Weakening>& found)
      : tokens_(editor.statements()[statement]),
        statement_(statement),
        expression_(expression_of(tokens_)),
        found_(found) {}

  void add_freedoms() const {
    if (tokens_[0].is("math") && tokens_.back().is("ieee")) add("math fast", {splice({1, 2}, " fast")});
    for (size_t at = 1; at + 1 < tokens_.size(); ++at) {
      if (tokens_[at].is("(") && tokens_[at + 1].is("sat") && closing(tokens_, at) == at + 2 && expression_)
        add(tokens_[at - 1].text + "` in place of `" + tokens_[at - 1].text + "(sat)", {splice({at, at + 3}, "")});
      if (tokens_[at - 1].is("order") && tokens_[at].is("=") && !tokens_[at + 1].is("any"))
        add("order = any", {splice({at + 1, at + 2}, " any")});
    }
    for (size_t at = 2; at + 2 < tokens_.size(); ++at) {
      if (tokens_[at - 1].is(",") && tokens_[at].is("chunk") && tokens_[at + 1].is("=") && expression_)
        add("acc = tensor_core` without `chunk", {splice({at - 1, at + 3}, "")});
    }
    add_to_calls({"softmax", "attention"}, "empty = any");
  }

  void add_fp8_unit(const char* options) const { add_to_calls({"matmul", "attention"}, options); }

  // To the type of the result, if that is one of those wanted.
  void add_mode(const char* mode, const std::function<bool(Scalar)>& is_wanted) const {
    const size_t name = tokens_[0].is("output") || tokens_[0].is("state") ? 1 : 0;
    const bool is_typed = (expression_ || name == 1) && tokens_.size() > name + 3 && tokens_[name + 1].is(":");
    const std::optional<Scalar> scalar = is_typed ? scalar_named(tokens_[name + 2].text) : std::nullopt;
    if (!scalar || !is_wanted(*scalar) || tokens_[name + 3].is("(")) return;
    const std::string type = fmt::format("{}({})", tokens_[name + 2].text, mode);
    add(fmt::format("{} : {}", tokens_[name].text, type), {splice({name + 2, name + 3}, " " + type)});
  }

  // A kernel can truncate with no instruction that rounds: by dropping bits, or in a tensor core.
  void add_truncations(const std::function<bool(Scalar)>& may_truncate) const {
    add_mode("rz", may_truncate);
    add_mode("sat", [](Scalar) { return true; });
    for (size_t at = 0; expression_ && at < tokens_.size(); ++at) {
      if (!is_call(tokens_, at) || !tokens_[at].is("matmul")) continue;
      for (const Span item : items_of(tokens_, at + 1)) {
        if (!is_keyword(tokens_, item)) add_rounding(item, {Scalar::TF32, Rounding::Mode::TowardZero});
      }
    }
  }

  // The terms of a plain sum are rounded by a type around its operand.
  void add_options(const Rounding& rounding) const {
    const std::string type = " = " + to_string(rounding);
    add_to_calls({"attention"}, "probs" + type);
    add_to_calls({"matmul", "attention", "rmsnorm", "layernorm", "l2norm", "expert_matmul"}, "products" + type);
  }

  void add_partials(const Rounding& rounding) const {
    add_to_calls({"expert_matmul"}, "partials = " + to_string(rounding));
    add_to_sums("partials = " + to_string(rounding));
  }

  // Results alone cannot tell those from an accumulator.
  void add_partials_or_accumulator(const Rounding& rounding) const {
    const size_t first = found_.size();
    add_partials(rounding);
    for (Weakening& one : std::span(found_).subspan(first))
      one.name.insert(one.name.rfind('`') + 1, fmt::format(" or `acc = {}`", to_string(rounding)));
  }

  void add_accumulators(const Rounding& rounding) const { add_to_sums("acc = " + to_string(rounding)); }

  void add_type(const Rounding& rounding) const {
    if (expression_ && tokens_[1].is("="))
      add(fmt::format("{} : {}", tokens_[0].text, to_string(rounding)), {splice({1, 1}, " : " + to_string(rounding))},
          rounding);
  }

  void add_roundings(const Rounding& rounding) const {
    std::vector<Span> parts;
    if (expression_) add_parts(tokens_, *expression_, parts);
    for (const Span part : parts) add_rounding(part, rounding);
  }

 private:
  Splice splice(Span span, std::string text) const { return {statement_, span.begin, span.end, std::move(text)}; }

  void add(const std::string& declaration, std::vector<Splice> splices, std::optional<Rounding> rounds = {}) const {
    found_.push_back(
        {fmt::format("`{}` on line {}", declaration, tokens_[0].location.line), std::move(splices), "", rounds});
  }

  void add_to_calls(std::initializer_list<std::string_view> operations, const std::string& option) const {
    for (size_t at = 0; expression_ && at < tokens_.size(); ++at) {
      if (is_call(tokens_, at) && std::ranges::count(operations, tokens_[at].text) > 0) add_option(at + 1, option);
    }
  }

  void add_to_sums(const std::string& option) const {
    for (size_t at = 0; expression_ && at < tokens_.size(); ++at) {
      if (is_call(tokens_, at) && accumulates(tokens_[at].text)) add_option(at + 1, option);
    }
  }

  // `text` starts with the option's name.
  void add_option(size_t open, const std::string& text) const {
    const std::string option = text.substr(0, text.find(' '));
    const std::vector<Span> items = items_of(tokens_, open);
    const auto given = std::ranges::find_if(
        items, [&](Span item) { return is_keyword(tokens_, item) && tokens_[item.begin].is(option); });
    add(text,
        {given != items.end() ? splice(*given, text) : splice({items.back().end, items.back().end}, ", " + text)});
  }

  void add_rounding(Span span, const Rounding& rounding) const {
    const std::string open = fmt::format("{}(", name_of(rounding.type));
    const std::string close = rounding.mode == Rounding::Mode::TowardZero ? ", rz)" : ")";
    add(open + spelling_of(std::span(tokens_).subspan(span.begin, span.end - span.begin)) + close,
        {splice({span.begin, span.begin}, " " + open), splice({span.end, span.end}, close)}, rounding);
  }

  const Tokens& tokens_;
  size_t statement_;
  std::optional<Span> expression_;
  std::vector<Weakening>& found_;
};

// No unit adds in tf32, and a kernel on one 16-bit type seldom adds in the other.
bool is_likely_sum_type(Scalar type, const Habits& habits) {
  const Scalar other = type == Scalar::F16 ? Scalar::BF16 : Scalar::F16;
  return type != Scalar::TF32 && (habits.tensor_types.contains(type) || !habits.tensor_types.contains(other));
}

}  // namespace

std::vector<Weakening> weakenings_of(const Editor& editor, Habits habits) {
  std::vector<Weakening> found;
  const auto in_each_statement = [&](auto add, const auto&... arguments) {
    for (size_t i = 0; i < editor.statements().size(); ++i) (Finder(editor, i, found).*add)(arguments...);
  };
  in_each_statement(&Finder::add_freedoms);
  for (const std::string& name : habits.approximations)
    found.push_back({.name = fmt::format("`allow {}`", name), .added = fmt::format("allow {}\n", name)});
  for (const char* options : {"acc = tensor_core, chunk = 128", "acc = tensor_core"}) {
    if (habits.may_use_fp8_unit) in_each_statement(&Finder::add_fp8_unit, options);
  }
  const auto may_truncate = [&](Scalar type) {
    return !habits.nearest_types.contains(type) ||
           std::ranges::count(habits.roundings, Rounding{type, Rounding::Mode::TowardZero}) > 0;
  };
  in_each_statement(&Finder::add_truncations, may_truncate);
  std::ranges::stable_sort(habits.roundings, std::greater<>(),
                           [](const Rounding& r) { return format_of(r.type).precision; });
  for (const Rounding& rounding : habits.roundings) {
    // `partials` has room for many an accumulator too, so it comes before `acc` only where parts seem to be stored.
    std::vector adders = {&Finder::add_type, &Finder::add_options, &Finder::add_accumulators, &Finder::add_roundings};
    adders.insert(habits.scratch_types.contains(rounding.type) ? adders.begin() + 1 : adders.end(),
                  habits.were_seen ? &Finder::add_partials : &Finder::add_partials_or_accumulator);
    if (!habits.were_seen && !is_likely_sum_type(rounding.type, habits))
      adders = {&Finder::add_type, &Finder::add_roundings};
    for (const auto add : adders) in_each_statement(add, rounding);
  }
  for (const Rounding& rounding : habits.sum_roundings) {
    if (std::ranges::count(habits.roundings, rounding) > 0) continue;
    for (const auto add : {&Finder::add_options, &Finder::add_accumulators, &Finder::add_partials})
      in_each_statement(add, rounding);
  }
  in_each_statement(&Finder::add_mode, "rz", std::not_fn(may_truncate));
  return found;
}

// At one place, brackets close before an option follows. Those that open there nest as those that close do.
std::string weakened(const Editor& editor, std::span<const Weakening> weakenings) {
  std::vector<Splice> splices;
  std::string added;
  for (const Weakening& weakening : weakenings) {
    for (const Splice& splice : weakening.splices)
      splices.insert(splice.text.ends_with("(") ? splices.begin() : splices.end(), splice);
    added += weakening.added;
  }
  std::stable_partition(splices.begin(), splices.end(),
                        [](const Splice& splice) { return splice.text.find('=') == std::string::npos; });
  return editor.spliced(std::move(splices)) + added;
}

}  // namespace tpcheck
