#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "program/function.h"
#include "program/program.h"

namespace tpcheck {

// What a name means.
struct Symbol {
  Location location;
  int tensor = -1;                 // An index into `Program::tensors`, if it is a named tensor.
  std::optional<Formula> formula;  // Of a dim, or of an untyped result that depends on dims alone.
  NodeId node = -1;                // What the name reads; -1 for a dim and for scratch.
  bool is_quant = false;           // It is an untyped `quant(t)`.
  int quantized = -1;              // That `t`, if it is a named tensor.
  std::optional<Expr> alias;       // A closed expression that stands in its place: a number, a string, a type, a list.
  bool carried = false;            // A loop or a function may give the name a new value.
};

// For a name that is to mean this closed expression.
Symbol symbol_for(const Expr& closed);

// Throws InputError unless a program may give this name to something.
void check_new_name(const Token& name);
// "on line 3", or "at FILE:3" if that is not the file of `here`.
std::string earlier_place(const Location& earlier, const Location& here);

// The names that are defined at a point of the program. A function sees its own and those of the top level, and a loop
// also those around it.
class Names {
 public:
  void enter_call(const FunctionDef& function);
  void enter_iteration(int64_t index);
  void leave() { frames_.pop_back(); }

  // Outside every function and loop.
  bool at_top_level() const { return frames_.size() == 1; }
  void require_top_level(const Location& location, std::string_view what) const;
  bool in_function() const { return frames_.back().function != nullptr; }
  bool in_library() const { return in_function() && frames_.back().function->standard; }

  void define(const Token& name, Symbol symbol);
  // The same, but in a loop or a function the name may be one that is already defined.
  void assign(const Token& name, Symbol symbol);
  // Null where there is none.
  const Symbol* lookup(const Expr& name) const;
  const Symbol& find(const Expr& name) const;

  // The name in the whole program of a tensor that is defined here, such as `block.3.w`. It differs at each call.
  std::string qualify(const std::string& name);
  // Makes a qualified name readable anywhere.
  void publish(const std::string& qualified, Symbol symbol) { qualified_.emplace(qualified, std::move(symbol)); }

  void define(FunctionDef function);
  // The program's own, or else the standard library's, or else null.
  const FunctionDef* function(const std::string& name) const;
  bool has_functions() const { return !functions_.empty(); }
  // The functions and operations.
  std::vector<std::string> callable() const;

 private:
  struct Frame {
    const FunctionDef* function = nullptr;  // That it is in.
    bool is_loop = false;
    std::string prefix;  // Of qualified names: the calls.
    std::string suffix;  // The iterations within the last call.
    std::map<std::string, Symbol> symbols;
  };

  // The frame that defines the name, among the last one and those that it is a loop in.
  std::optional<size_t> owner(const std::string& name) const;
  std::string unique(const std::string& name, std::string_view ending);

  std::deque<Frame> frames_ = std::deque<Frame>(1);
  std::map<std::string, Symbol> qualified_;
  std::map<std::string, int> uses_;  // Of each qualified name and prefix.
  std::map<std::string, FunctionDef> functions_;
};

}  // namespace tpcheck
