#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <vector>

#include "program/expander.h"

namespace tpcheck {

// Runs a program's text: its imports, calls, loops and branches all happen as it is read, and leave one flat graph.
class Control {
 public:
  static constexpr std::array<std::string_view, 6> kKeywords = {"function", "return", "for", "if", "import", "assert"};

  // `read` takes every other statement.
  Control(Draft& draft, std::function<void(Statement&)> read) : draft_(draft), read_(std::move(read)) {}

  // Gives the place of the last statement.
  Location run_file(std::string_view text, const std::filesystem::path& path);

  Expander& expander() { return expander_; }

 private:
  // What a `return` gave, if one was reached.
  using Outcome = std::optional<Expr>;

  struct Call {
    const FunctionDef* function;
    Location location;
  };

  Outcome run_block(const std::vector<Clause>& block);
  Outcome run(const Clause& clause);
  Outcome dispatch(const Clause& clause, Statement& s);
  Outcome loop(const Clause& clause, Statement& s);
  Outcome branch(const Clause& clause, Statement& s);
  Expr results(Statement& s);
  void assertion(Statement& s);
  void import(Statement& s);
  Expr call(const FunctionDef& function, const Expr& call);
  void bind(const Arguments& arguments, const Location& location);
  Expr library_call(const FunctionDef& function, const Arguments& arguments, const Location& location);

  Draft& draft_;
  std::function<void(Statement&)> read_;
  Expander expander_{draft_, [this](const FunctionDef& function, const Expr& expr) { return call(function, expr); }};
  std::vector<Call> calls_;
  std::vector<std::filesystem::path> open_files_;  // Each imports the next.
  std::set<std::filesystem::path> seen_files_;     // Canonical.
  int depth_ = 0;
};

}  // namespace tpcheck
