#include "checkers/solver/extended.h"

namespace tpcheck::solver {

Extended finite_number(const Term& real) {
  const Term no = real.ctx().bool_val(false);
  return {real, no, no, no};
}

Extended number(const Term& real, const Term& infinite, const Term& negative, const Term& nan) {
  return {real, !nan && infinite && !negative, !nan && infinite && negative, nan};
}

Extended nan_where(const Term& condition, const Extended& a) {
  return number(a.real, a.infinite(), a.minus, a.nan || condition);
}

Extended select(const Term& condition, const Extended& a, const Extended& b) {
  return {ite(condition, a.real, b.real), ite(condition, a.plus, b.plus), ite(condition, a.minus, b.minus),
          ite(condition, a.nan, b.nan)};
}

Extended operator-(const Extended& a) { return {-a.real, a.minus, a.plus, a.nan}; }

Extended operator+(const Extended& a, const Extended& b) {
  return number(a.real + b.real, a.infinite() || b.infinite(), a.minus || b.minus,
                a.nan || b.nan || (a.plus && b.minus) || (a.minus && b.plus));
}

Term less(const Extended& a, const Extended& b) {
  return !(a.nan || b.nan || a.plus || b.minus) && (a.minus || b.plus || a.real < b.real);
}

Term equal(const Extended& a, const Extended& b) {
  return (a.plus && b.plus) || (a.minus && b.minus) || (a.finite() && b.finite() && a.real == b.real);
}

Term size_of(const Term& real) { return ite(real < 0, -real, real); }

Term smaller_than(const Term& real, const Term& limit) { return -limit < real && real < limit; }

}  // namespace tpcheck::solver
