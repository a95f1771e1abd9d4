#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "checkers/solver/inquiry.h"

namespace tpcheck::solver {

inline constexpr int kLongestChain = 32;  // In operations.

// One node of a chain, and what is known of it.
struct Link {
  const Node* node = nullptr;
  NodeFacts facts;
  Enclosure ideal;
  bool expanded = false;  // Defined by its operands. Any other link but a literal is a free variable.
  bool integral = false;  // Always held as an integer. An integer type is not enough: a Convert may be skipped.

  bool exact() const { return facts.error == 0; }
  bool is_variable() const { return !expanded && !std::holds_alternative<op::Literal>(node->operation); }
  // Whether the node's type holds every value that the plan permits.
  bool on_grid() const { return exact() || std::holds_alternative<op::Leaf>(node->operation); }
  // Whether f32 does.
  bool fits_f32() const;
};

// The elementwise operations and roundings that end at one node. Broadcasting aligns the last axes, so every path to a
// node reaches the same element of it, and one scalar stands for the node.
class Chain {
 public:
  // Expands the `limit` elementwise operations nearest to `root`, and every Convert that they read.
  Chain(const Knowledge& knowledge, NodeId root, int limit = kLongestChain);

  // Operands come first, and the root last.
  const std::map<NodeId, Link>& links() const { return links_; }
  const Link& operator[](NodeId id) const { return links_.at(id); }
  NodeId root() const { return links_.rbegin()->first; }
  const Program& program() const { return program_; }
  Math math() const { return program_.math; }
  // Whether the limit left an operation unexpanded.
  bool cut() const { return cut_; }
  // Whether it has too many links to be put to Z3.
  bool is_too_large() const;
  int operations() const;
  std::vector<NodeId> variables() const;
  // Whether its free variables are all inputs, or params that vary.
  bool is_closed() const;
  // Whether it reads a free variable along two paths. Only then can Z3 find a narrower range than intervals do.
  bool reads_twice() const;
  // "y", or "y, by its last 4 operations,".
  std::string description() const;

  // Whether an expanded operation works on integers whatever is skipped.
  bool always_on_integers(const Link& operation) const;
  // The exponent of a Power, where it is a small positive integer.
  std::optional<int> small_exponent(const Node& power) const;
  // The f32 values at or next to the chain's literals, with both signs.
  std::set<double> landmarks() const;
  // The inputs that give the free variables these values, as nearly as their types and ranges allow.
  std::map<int, double> inputs(const std::function<double(NodeId)>& value_of) const;

 private:
  const Program& program_;
  const FactsOf& facts_;
  std::map<NodeId, Link> links_;
  bool cut_ = false;
};

constexpr bool holds_in_f32(Scalar type) { return format_of(type).precision <= format_of(Scalar::F32).precision; }

// The name of the tensor that a node is, or else "line7".
std::string name_of_node(const Program& program, NodeId id);

// Comparisons and logic.
bool is_predicate(op::Function function);

}  // namespace tpcheck::solver
