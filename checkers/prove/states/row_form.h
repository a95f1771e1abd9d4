#pragma once

#include "checkers/prove/states/loop.h"

namespace tpcheck {

// An element of a node that the algebra does not look into, or its reciprocal.
struct Atom {
  enum class Kind { Value, Reciprocal, Identity };  // The last is 1 where the two indices in its view are equal.
  Kind kind = Kind::Value;
  NodeId node = -1;
  View view;

  auto operator<=>(const Atom&) const = default;  // NOLINT(modernize-use-nullptr): its 0 is no pointer.
};

// A product of atoms, in order.
using Monomial = std::vector<Atom>;

// A number times atoms that are the same all along a row.
struct Scale {
  Enclosure coefficient;
  Monomial atoms;
};

// The ideal step of a state that takes each row s to
//
//   decay f + (recall (f . key) + write) key + strays + rest,    where f = fade * s, element by element.
//
// The gated delta rule has decay = alpha, recall = -alpha beta and write = beta v. The form is found by multiplying out
// the graph, so it does not depend on how a program spells it.
struct RowForm {
  // The term scale (s . read) written. One that does not read the state is the term scale written.
  struct Extra {
    Scale scale;
    Monomial read;
    Monomial written;
  };

  // Whether the atoms stand for their ideals, or for their computed values. A rounding then makes a new atom.
  enum class Atoms { Ideal, Computed };

  static std::optional<RowForm> of(const Plan& plan, const TensorDecl& state, Atoms atoms);

  int axis = 0;  // Of the state, along which rows run.
  Monomial fade;
  Monomial key;
  std::vector<Scale> decay;  // Each is a sum.
  std::vector<Scale> recall;
  std::vector<Scale> write;
  std::vector<Extra> strays;
  std::vector<Extra> rest;
  std::set<NodeId> inside;  // The nodes that were multiplied out.
};

}  // namespace tpcheck
