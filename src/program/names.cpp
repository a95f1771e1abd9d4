#include "program/names.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "program/signature.h"
#include "program/spelling.h"

namespace tpcheck {
namespace {

constexpr auto kReserved = std::to_array<std::string_view>(
    {"and", "or", "not", "in", "inf", "true", "false", "True", "False", "None", "null"});

template <class Map>
const typename Map::mapped_type* find_in(const Map& map, const std::string& key) {
  const auto found = map.find(key);
  return found == map.end() ? nullptr : &found->second;
}

[[noreturn]] void refuse_repeat(const Token& name, const Location& earlier, std::string_view remark = "") {
  throw InputError(name.location, fmt::format("`{}` is already defined {}{}", name.text,
                                              earlier_place(earlier, name.location), remark));
}

}  // namespace

Symbol symbol_for(const Expr& closed) {
  Symbol symbol = closed.symbol ? *closed.symbol : Symbol{.alias = closed};
  symbol.carried = true;
  return symbol;
}

void check_new_name(const Token& name) {
  if (std::find(kReserved.begin(), kReserved.end(), name.text) != kReserved.end())
    throw InputError(name.location, fmt::format("`{}` is a word of the language: choose another name", name.text));
  if (name.text.find('.') != std::string::npos)
    throw InputError(name.location,
                     fmt::format("`{}` has a dot, which only the names that loops and functions make have", name.text));
}

std::string earlier_place(const Location& earlier, const Location& here) {
  return earlier.file == here.file ? fmt::format("on line {}", earlier.line) : "at " + to_string(earlier);
}

void Names::enter_call(const FunctionDef& function) {
  frames_.push_back({&function, false, unique(function.name.text, ".")});
}

void Names::enter_iteration(int64_t index) {
  const Frame& outer = frames_.back();
  frames_.push_back({outer.function, true, outer.prefix, fmt::format("{}.{}", outer.suffix, index)});
}

void Names::require_top_level(const Location& location, std::string_view what) const {
  if (!at_top_level()) throw InputError(location, fmt::format("{} cannot be inside a function or a loop", what));
}

std::optional<size_t> Names::owner(const std::string& name) const {
  for (size_t index = frames_.size() - 1;; --index) {
    if (frames_[index].symbols.contains(name)) return index;
    if (!frames_[index].is_loop) return std::nullopt;
  }
}

void Names::define(const Token& name, Symbol symbol) {
  check_new_name(name);
  if (const auto index = owner(name.text)) refuse_repeat(name, frames_[*index].symbols.at(name.text).location);
  symbol.location = name.location;
  frames_.back().symbols.emplace(name.text, std::move(symbol));
}

void Names::assign(const Token& name, Symbol symbol) {
  const auto index = at_top_level() ? std::nullopt : owner(name.text);
  if (!index) return define(name, std::move(symbol));
  Symbol& earlier = frames_[*index].symbols.at(name.text);
  if (!earlier.carried)
    refuse_repeat(name, earlier.location, ", and a dim, a counter, a state, an output or scratch keeps its meaning");
  symbol.location = name.location;
  earlier = std::move(symbol);
}

const Symbol* Names::lookup(const Expr& name) const {
  if (name.closed) return name.symbol.get();
  if (const auto index = owner(name.text)) return &frames_[*index].symbols.at(name.text);
  if (in_library()) return nullptr;
  if (name.text.find('.') == std::string::npos) return find_in(frames_[0].symbols, name.text);
  const Symbol* own = find_in(qualified_, frames_.back().prefix + name.text);
  return own != nullptr ? own : find_in(qualified_, name.text);
}

const Symbol& Names::find(const Expr& name) const {
  if (const Symbol* symbol = lookup(name)) return *symbol;
  if (name.closed) throw InputError(name.location, fmt::format("expected a tensor or a number, found `{}`", name.text));
  if (name.text == "TODO") throw InputError(name.location, "this is still a draft: fill in the `TODO`");
  std::vector<std::string> visible;
  for (const Frame& frame : frames_) {
    for (const auto& entry : frame.symbols) {
      if (lookup({Expr::Kind::Name, entry.first}) != nullptr) visible.push_back(entry.first);
    }
  }
  const std::pair<const std::string, Symbol>* latest = nullptr;
  for (const auto& entry : qualified_) {
    visible.push_back(entry.first);
    if (("." + entry.first + ".").find("." + name.text + ".") != std::string::npos &&
        (latest == nullptr || entry.second.tensor > latest->second.tensor))
      latest = &entry;
  }
  if (latest != nullptr)
    throw InputError(name.location,
                     fmt::format("`{}` is not defined here: it is local to a loop or a function, and has "
                                 "names such as `{}` outside",
                                 name.text, latest->first));
  throw InputError(name.location, fmt::format("`{}` is not defined{}", name.text, suggestion(name.text, visible)));
}

std::string Names::qualify(const std::string& name) { return at_top_level() ? name : unique(name, ""); }

// The second use of `h` in iteration 3 is `h_2.3`.
std::string Names::unique(const std::string& name, std::string_view ending) {
  const Frame& frame = frames_.back();
  const auto spelled = [&](int use) {
    return fmt::format("{}{}{}{}{}", frame.prefix, name, use == 1 ? "" : fmt::format("_{}", use), frame.suffix, ending);
  };
  int& uses = uses_[spelled(1)];
  if (++uses == 1) return spelled(1);
  while (!uses_.emplace(spelled(uses), 1).second) ++uses;
  return spelled(uses);
}

void Names::define(FunctionDef function) {
  const Token name = function.name;
  const auto [entry, added] = functions_.emplace(name.text, std::move(function));
  if (!added) refuse_repeat(name, entry->second.name.location);
}

const FunctionDef* Names::function(const std::string& name) const {
  const FunctionDef* own = in_library() ? nullptr : find_in(functions_, name);
  return own != nullptr ? own : find_in(standard_library(), name);
}

std::vector<std::string> Names::callable() const {
  std::vector<std::string> names = function_names();
  for (const auto* functions : {&functions_, &standard_library()}) {
    for (const auto& entry : *functions) names.push_back(entry.first);
  }
  return names;
}

}  // namespace tpcheck
