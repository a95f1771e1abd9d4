// A row steps as s -> d s + (h - g (s . k)) k. That scales its part along k by l = d - g |k|^2 and the rest by d, so
// it scales an error by at most max(|d|, |l|).
//
// The row itself is smaller than the triangle inequality says, since what is written replaces what was there. With p
// its part along k, the next |s|^2 is d^2 (|s|^2 - p^2) + (l p + h |k|)^2. For |l| < d, the worst p gives
// d^2 |s|^2 + h^2 d^2 / (g (2 d - g |k|^2)), which for the delta rule is alpha^2 |s|^2 + beta v^2 / (2 - beta |k|^2).
#include "checkers/prove/states/row_map.h"

#include "checkers/rules/row_norms.h"

namespace tpcheck {
namespace {

constexpr size_t kMostCornerAtoms = 6;

// An upper bound on a - b.
double above(Mag a, double b) { return sum_ends(a.value, -b).up; }

// Encloses products of atoms. Those in an argument `ends` take the values given there.
struct AtomValues {
  const Loop::Bounds& bounds;
  int axis;
  Mag length;

  Enclosure value_of(const Atom& atom) const {
    const Enclosure x = hull_of(bounds.at(atom.node).ideal.cells());
    return atom.kind == Atom::Kind::Reciprocal ? point(1) / x : x;
  }

  Enclosure value_of(const Scale& scale, const std::map<Atom, Enclosure>& ends) const {
    Enclosure product = scale.coefficient;
    for (const Atom& atom : scale.atoms) product = product * (ends.contains(atom) ? ends.at(atom) : value_of(atom));
    return product;
  }

  Enclosure sum_of(const std::vector<Scale>& scales, const std::map<Atom, Enclosure>& ends) const {
    Enclosure sum = point(0);
    for (const Scale& scale : scales) sum = sum + value_of(scale, ends);
    return sum;
  }

  // The 2-norm of a product is at most one factor's, times the largest elements of the others.
  Mag norm_of(const Monomial& atoms) const {
    Mag best = size_of(value_of({point(1), atoms}, {})) * sqrt(length);
    for (size_t i = 0; i < atoms.size(); ++i) {
      if (atoms[i].kind != Atom::Kind::Value || std::ranges::count(atoms[i].view, axis) > 1 || !best.bounded())
        continue;
      Scale others = {point(1), atoms};
      others.atoms.erase(others.atoms.begin() + static_cast<int64_t>(i));
      const auto own_axis = static_cast<int>(std::ranges::find(atoms[i].view, axis) - atoms[i].view.begin());
      const Mag own = rules::norms_along(rules::ideal_magnitudes(bounds.at(atoms[i].node)), own_axis).two;
      best = min(best, own * size_of(value_of(others, {})));
    }
    return best;
  }
};

// Those that no product has twice, the ones that decide the gain first.
std::vector<Atom> linear_atoms(const RowForm& form) {
  std::vector<Atom> atoms;
  std::set<Atom> repeated;
  for (const auto* scales : {&form.recall, &form.decay, &form.write}) {
    for (const Scale& scale : *scales) {
      for (const Atom& atom : scale.atoms) {
        if (std::ranges::count(scale.atoms, atom) > 1) repeated.insert(atom);
        if (std::ranges::count(atoms, atom) == 0) atoms.push_back(atom);
      }
    }
  }
  std::erase_if(atoms, [&](const Atom& atom) { return repeated.contains(atom); });
  atoms.resize(std::min(atoms.size(), kMostCornerAtoms));
  return atoms;
}

}  // namespace

RowMap::RowMap(const RowForm& form, const Loop::Bounds& bounds, Mag length) {
  const AtomValues atoms = {bounds, form.axis, length};
  const Mag fade = size_of(atoms.value_of({point(1), form.fade}, {}));
  const Mag key = atoms.norm_of(form.key);
  const auto extras = [&](const std::vector<RowForm::Extra>& terms, bool reads) {
    Mag sum;
    for (const RowForm::Extra& term : terms)
      sum += size_of(atoms.value_of(term.scale, {})) * (reads ? atoms.norm_of(term.read) : 1) *
             atoms.norm_of(term.written);
    return sum;
  };
  strays_ = extras(form.strays, true);
  rest_ = extras(form.rest, false);
  // The next row is affine in (d, g, h), so its norm is convex in them, and largest at a corner of the atoms' box.
  const std::vector<Atom> linear = linear_atoms(form);
  for (size_t corner = 0; corner < size_t{1} << linear.size(); ++corner) {
    std::map<Atom, Enclosure> ends;
    for (size_t i = 0; i < linear.size(); ++i) {
      const Enclosure x = atoms.value_of(linear[i]);
      ends[linear[i]] = is_finite(x) ? point((corner >> i & 1) != 0 ? x.hi : x.lo) : x;
    }
    add_corner(atoms.sum_of(form.decay, ends), -atoms.sum_of(form.recall, ends),
               size_of(atoms.sum_of(form.write, ends)), fade, key);
  }
}

void RowMap::add_corner(const Enclosure& d, const Enclosure& g, Mag h, Mag fade, Mag key) {
  const Mag square = key * key;
  const Mag gate = size_of(d) * fade;
  const Mag gain = max(gate, size_of(d - g * between(0.0, square.value)) * fade);
  const double room = excess(2 * d.lo, square * size_of(g));
  const bool replaces = is_finite(d) && g.lo > 0 && room > 0;
  corners_.push_back({gain, h * key, gate, replaces ? h * h * d.hi * d.hi / g.lo / room : kUnbounded});
  gain_ = max(gain_, gain);
  gate_ = max(gate_, gate);
  if (d.lo > 0 && g.hi > 0) overshoot_ = max(overshoot_, square * g.hi / d.lo);
}

// Both of a corner's bounds are convex in r.
double RowMap::rise(double lo, double hi) const {
  double most = -kInfinity;
  for (const Corner& corner : corners_) {
    const auto at_ends = [&](const auto& next) {
      return std::max(above(next(lo) + strays_ * lo + rest_, lo), above(next(hi) + strays_ * hi + rest_, hi));
    };
    const double by_triangle = at_ends([&](Mag r) { return corner.gain * r + corner.written; });
    const double by_squares = at_ends([&](Mag r) { return sqrt(corner.gate * r * corner.gate * r + corner.energy); });
    most = std::max(most, std::min(by_triangle, by_squares));
  }
  return most;
}

Mag RowMap::reach(Mag r) const {
  return r.bounded() ? std::max(sum_ends(r.value, rise(r.value, r.value)).up, 0.0) : kInfinity;
}

}  // namespace tpcheck
