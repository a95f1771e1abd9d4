#include "checkers/solver/query.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "numeric/format.h"

namespace tpcheck::solver {
namespace {

double steps_per_effort(Theory theory) { return theory == Theory::Reals ? 1.5e7 : 8e6; }

// Charged for each check, since reading its model takes time too.
constexpr int64_t kStepsPerCheck = 20'000;

z3::solver solver_for(Theory theory, z3::context& context) {
  if (theory == Theory::Reals) {
    // The bare SMT core keeps what it has learnt from one check to the next. Its older simplex counts steps by the
    // length of its numbers; the newer one can run for minutes on a few.
    constexpr unsigned kOlderSimplex = 2;
    z3::solver solver(context, z3::solver::simple());
    solver.set("arith.solver", kOlderSimplex);
    return solver;
  }
  const auto step = [&](const char* name) { return z3::tactic(context, name); };
  const z3::tactic to_bit_vectors = step("simplify") & step("fpa2bv") & step("propagate-values") & step("simplify");
  // Results that IEEE 754 leaves open, such as the bits of a NaN, are free functions until they are Ackermannized.
  return (to_bit_vectors & step("ackermannize_bv") & step("simplify") & step("bit-blast") & step("sat")).mk_solver();
}

// Z3 counts steps from the birth of the context.
int64_t steps_taken(const z3::solver& solver) {
  const z3::stats stats = solver.statistics();
  for (unsigned i = 0; i < stats.size(); ++i) {
    if (stats.key(i) == "rlimit count") return stats.uint_value(i);
  }
  return 0;
}

}  // namespace

Query::Query(Theory theory, double effort)
    : solver_(solver_for(theory, context_)), steps_left_(static_cast<int64_t>(effort * steps_per_effort(theory))) {}

Term Query::variable(const z3::sort& sort) { return context_.constant(context_.int_symbol(variables_++), sort); }

Term Query::real(double value) {
  // A multiple of 2^-n has at most n decimals.
  const int decimals = std::max(0, -spacing_exponent(Scalar::F64, value));
  return value == 0 ? context_.real_val(0) : context_.real_val(fmt::format("{:.{}f}", value, decimals).c_str());
}

Outcome Query::check() {
  if (steps_left_ <= 0) return Outcome::Unknown;
  context_.set("rlimit", static_cast<int>(steps_left_));
  const int64_t before = steps_taken(solver_);
  const z3::check_result result = solver_.check();
  steps_left_ -= steps_taken(solver_) - before + kStepsPerCheck;
  if (result != z3::sat) return result == z3::unsat ? Outcome::Impossible : Outcome::Unknown;
  model_ = solver_.get_model();
  return Outcome::Possible;
}

bool Query::holds(const Term& condition) const { return model_.value().eval(condition, true).is_true(); }

bool Query::rule_out_by(const Term& lemma) {
  if (holds(lemma)) return false;
  assume(lemma);
  return true;
}

double Query::value(const Term& term) const {
  const z3::model& model = model_.value();
  if (term.is_fpa()) {
    if (holds(term.mk_is_nan())) return kNaN;
    return decode(model.eval(term.mk_to_ieee_bv(), true).get_numeral_uint64(), Scalar::F32);
  }
  constexpr int kDecimals = 120;  // Well past the square of the least f32.
  const Term number = model.eval(term.is_bv() ? z3::bv2int(term, true) : term, true);
  return std::strtod(number.get_decimal_string(kDecimals).c_str(), nullptr);
}

}  // namespace tpcheck::solver
