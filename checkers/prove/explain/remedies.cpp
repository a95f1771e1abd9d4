#include "checkers/prove/explain/remedies.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "checkers/solver/bisection.h"
#include "program/case.h"
#include "program/values.h"

namespace tpcheck {
namespace {

using Tokens = std::vector<Token>;

// What a change costs a kernel, in rising order.
enum class Price { Free, Slower, TwoBytes, FourBytes, EightBytes };

struct Widening {
  std::string_view from;
  std::string_view to;
  Price price;
};

constexpr auto kWidenings = std::to_array<Widening>({
    {"bf16", "f16", Price::Free},
    {"f16", "bf16", Price::Free},
    {"e5m2", "e4m3", Price::Free},
    {"e4m3", "e5m2", Price::Free},
    {"q4_0", "q5_0", Price::Slower},
    {"q4_1", "q5_1", Price::Slower},
    {"e4m3", "bf16", Price::TwoBytes},
    {"e5m2", "bf16", Price::TwoBytes},
    {"e4m3", "f16", Price::TwoBytes},
    {"e5m2", "f16", Price::TwoBytes},
    {"i8", "i16", Price::TwoBytes},
    {"u8", "i16", Price::TwoBytes},
    {"i8", "i32", Price::FourBytes},
    {"u8", "i32", Price::FourBytes},
    {"i16", "i32", Price::FourBytes},
    {"i32", "i64", Price::EightBytes},
    {"f32", "f64", Price::EightBytes},
});

struct Change {
  Price price;
  size_t statement;
  size_t begin;
  size_t end;
  std::string text;
};

bool has(std::span<const Token> tokens, std::string_view word) {
  return std::ranges::any_of(tokens, [&](const Token& token) { return token.is(word); });
}

// The wider types for the one at token `at`, whose mode in brackets goes with it.
void add_wider_types(const Tokens& tokens, size_t statement, size_t at, std::vector<Change>& changes) {
  const std::string& name = tokens[at].text;
  const auto is_mode = [](const Token& token) { return token.is("rz") || token.is("sr") || token.is("sat"); };
  const bool has_mode = at + 2 < tokens.size() && tokens[at + 1].is("(") && is_mode(tokens[at + 2]);
  const size_t end = has_mode ? closing(tokens, at + 1) + 1 : at + 1;
  const auto add = [&](std::string_view to, Price price) {
    if (to != name || has_mode)
      changes.push_back({price, statement, at, end, fmt::format("{}{}", tokens[at].spaced ? " " : "", to)});
  };
  if (has_mode) add(name, Price::Free);
  for (const Widening& widening : kWidenings) {
    if (name == widening.from) add(widening.to, widening.price);
  }
  const std::optional<Scalar> type = scalar_named(name);
  if (!type) add("q8_0", Price::Slower);
  if (!type) add("f16", Price::TwoBytes);
  if (!type || (is_float(*type) && type != Scalar::F64)) add("f32", Price::FourBytes);
}

// The options that the call at token `at` leaves at their defaults.
void add_options(const Tokens& tokens, size_t statement, size_t at, std::vector<Change>& changes) {
  const size_t close = closing(tokens, at + 1);
  Tokens own;
  for (size_t i = at + 2; i < close; i = tokens[i].is("(") ? closing(tokens, i) : i + 1) own.push_back(tokens[i]);
  const auto add = [&](const char* option, Price price) {
    changes.push_back({price, statement, close, close, option});
  };
  if (tokens[at].is("quant") && !has(own, "words")) add(", words = 2", Price::TwoBytes);
  if (tokens[at].is("quant"))
    changes.push_back({Price::FourBytes, statement, at, at + 1, tokens[at].spaced ? " f32" : "f32"});
  if (!accumulates(tokens[at].text) || tokens[at].is("attention")) return;
  if (!has(own, "order")) add(", order = pairwise", Price::Slower);
  if (has(own, "acc")) return;
  add(", acc = i32", Price::Free);
  add(", acc = i64", Price::EightBytes);
  add(", acc = f64", Price::EightBytes);
}

std::vector<Change> changes_of(const Editor& editor) {
  std::vector<Change> changes;
  for (size_t i = 0; i < editor.statements().size(); ++i) {
    const Tokens& tokens = editor.statements()[i];
    // The type of what varies, or is read in place, says which values there are. It is no precision.
    const bool is_given =
        tokens[0].is("input") || tokens[0].is("given") || (tokens[0].is("param") && !has(tokens, "load"));
    if (is_given || tokens[0].is("scratch") || tokens[0].is("launch")) continue;
    if (tokens[0].is("allow") || tokens[0].is("record")) changes.push_back({Price::Slower, i, 0, tokens.size(), ""});
    for (size_t at = 0; at < tokens.size(); ++at) {
      const Token& token = tokens[at];
      if (token.kind != Token::Kind::Name) continue;
      if (scalar_named(token.text) || block_format_named(token.text)) add_wider_types(tokens, i, at, changes);
      if (at + 1 < tokens.size() && tokens[at + 1].is("(")) add_options(tokens, i, at, changes);
      const bool is_order = at >= 2 && tokens[at - 2].is("order") && tokens[at - 1].is("=") && !token.is("pairwise");
      if (is_order) changes.push_back({Price::Slower, i, at, at + 1, token.spaced ? " pairwise" : "pairwise"});
      if (at == 1 && tokens[0].is("math") && token.is("fast")) changes.push_back({Price::Slower, i, 1, 2, " ieee"});
    }
  }
  return changes;
}

// The last of 0, 1, ... count - 1 that `holds`, by halving, if the first does.
std::optional<int64_t> last_holding(int64_t count, const std::function<bool(int64_t)>& holds) {
  if (count <= 0 || !holds(0)) return std::nullopt;
  return bisect(0, count, std::not_fn(holds)) - 1;
}

// Zero and the numbers of two digits that lie strictly between two others, ascending.
std::vector<double> round_numbers(double lo, double hi) {
  std::vector<double> all = {0};
  for (int exponent = -39; exponent <= 37; ++exponent) {
    for (int digits = 10; digits < 100; ++digits) {
      const double size = std::stod(fmt::format("{}e{}", digits, exponent));
      all.insert(all.end(), {-size, size});
    }
  }
  std::erase_if(all, [&](double x) { return !(x > lo && x < hi); });
  std::ranges::sort(all);
  return all;
}

// Narrows the range of the tensor that one statement declares.
class Narrowing {
 public:
  Narrowing(const Editor& editor, size_t statement, const TensorDecl& tensor, const SizeBox& box)
      : editor_(editor), statement_(statement), tensor_(tensor), whole_(value_range(tensor, box)) {
    const Tokens& tokens = editor.statements()[statement];
    while (begin_ < tokens.size() && !tokens[begin_].is("in") && !tokens[begin_].is("=")) ++begin_;
    end_ = tensor.range ? closing(tokens, begin_ + 1) + 1 : begin_;
    whole_ = {std::max(whole_.lo, format_of(tensor.type.type).lowest),
              std::min(whole_.hi, format_of(tensor.type.type).highest)};
  }

  // Three series of ranges that keep more than this share, each from its narrowest: with a cap on the magnitude, a
  // higher start, and a lower end. The last two keep a tenth at least.
  std::array<std::vector<Range>, 3> series(double share) const {
    std::array<std::vector<Range>, 3> all;
    for (const double cap : round_numbers(std::max({whole_.lo, -whole_.hi, 0.0}), std::max(-whole_.lo, whole_.hi)))
      all[0].push_back({std::max(whole_.lo, -cap), std::min(whole_.hi, cap)});
    for (const double end : round_numbers(whole_.lo, whole_.hi)) {
      all[1].push_back({end, whole_.hi});
      all[2].push_back({whole_.lo, end});
    }
    std::ranges::reverse(all[1]);
    for (size_t i = 0; i < all.size(); ++i) {
      std::erase_if(all[i], [&](Range range) {
        const bool is_whole = range.lo == std::round(range.lo) && range.hi == std::round(range.hi);
        const Range values = values_within(range, tensor_.type.type);
        return kept(range) <= std::max(share, i == 0 ? 0 : 0.1) || !(values.lo < values.hi) ||
               (!is_float(tensor_.type.type) && !is_whole);
      });
    }
    return all;
  }

  double kept(Range range) const { return (range.hi / 2 - range.lo / 2) / (whole_.hi / 2 - whole_.lo / 2); }

  Edit edit(Range range) const {
    const auto end = [&](double Range::*side, Formula DeclaredRange::*declared) {
      return tensor_.range && range.*side == whole_.*side ? (*tensor_.range.*declared).text()
                                                          : fmt::format("{}", range.*side);
    };
    return editor_.replaced(
        statement_, begin_, end_,
        fmt::format(" in [{}, {}]", end(&Range::lo, &DeclaredRange::lo), end(&Range::hi, &DeclaredRange::hi)));
  }

 private:
  const Editor& editor_;
  size_t statement_;
  const TensorDecl& tensor_;
  Range whole_;
  size_t begin_ = 0;  // The tokens of `in [LO, HI]`, or their place.
  size_t end_;
};

}  // namespace

std::optional<Edit> precision_remedy(const Editor& editor, const std::set<int>& suspected, const Cures& cures) {
  std::vector<Change> changes = changes_of(editor);
  std::ranges::stable_sort(changes, {}, [&](const Change& change) {
    return std::pair(!suspected.contains(editor.statements()[change.statement][0].location.line), change.price);
  });
  const auto is_math = [](const Tokens& tokens) { return tokens[0].is("math"); };
  if (Edit edit = editor.with_added("math ieee"); std::ranges::none_of(editor.statements(), is_math) && cures(edit))
    return edit;
  for (const Change& change : changes) {
    Edit edit = editor.replaced(change.statement, change.begin, change.end, change.text);
    if (cures(edit)) return edit;
  }
  return std::nullopt;
}

std::optional<Edit> range_remedy(const Editor& editor, const Program& program, const Cures& cures) {
  std::optional<Edit> best;
  double share = 0;
  for (size_t i = 0; i < editor.statements().size(); ++i) {
    const Tokens& tokens = editor.statements()[i];
    if (tokens.size() < 2 || !(tokens[0].is("input") || tokens[0].is("param"))) continue;
    const std::optional<int> tensor = program.find_tensor(tokens[1].text);
    if (!tensor || !program.tensors[*tensor].varies()) continue;
    const Narrowing narrowing(editor, i, program.tensors[*tensor], whole_box(program));
    for (size_t kind = 0; kind < 3; ++kind) {
      // Another way must keep clearly more.
      const std::vector<Range> ranges = narrowing.series(share * 1.05)[kind];
      const auto found =
          last_holding(std::ssize(ranges), [&](int64_t at) { return cures(narrowing.edit(ranges[at])); });
      if (!found) continue;
      best = narrowing.edit(ranges[*found]);
      share = narrowing.kept(ranges[*found]);
    }
  }
  return best;
}

std::optional<Edit> size_remedy(const Editor& editor, const Program& program, const Cures& cures) {
  std::optional<Edit> best;
  double share = 0;
  for (size_t i = 0; i < editor.statements().size(); ++i) {
    const Tokens& tokens = editor.statements()[i];
    if (tokens.size() < 3 || !tokens[0].is("dim")) continue;
    const auto dim = std::ranges::find(program.dims, tokens[1].text, &Dim::name);
    if (dim == program.dims.end()) continue;
    const auto edit = [&](int64_t last) {
      if (!dim->listed.empty()) {
        const std::span sizes = std::span(dim->listed).first(last + 1);
        return editor.replaced(i, 2, tokens.size(), fmt::format(" in {{{}}}", fmt::join(sizes, ", ")));
      }
      const std::string step = dim->step == 1 ? "" : fmt::format(" step {}", dim->step);
      return editor.replaced(i, 2, tokens.size(), fmt::format(" in {}..{}{}", dim->first, dim->size(last), step));
    };
    const auto found = last_holding(dim->count() - 1, [&](int64_t last) { return cures(edit(last)); });
    const double kept = found ? static_cast<double>(*found + 1) / static_cast<double>(dim->count()) : 0;
    if (kept > share) std::tie(best, share) = std::pair(edit(*found), kept);
  }
  return best;
}

}  // namespace tpcheck
