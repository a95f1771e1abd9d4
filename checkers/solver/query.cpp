#include "checkers/solver/query.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "core/interruption.h"
#include "numeric/format.h"

namespace tpcheck::solver {
namespace {

double steps_per_effort(Theory theory) { return theory == Theory::Reals ? 1.5e7 : 8e6; }

// Charged for each check, since reading its model takes time too.
constexpr int64_t kStepsPerCheck = 20'000;
// Charged for making a context and its terms.
constexpr double kEffortPerQuery = 0.01;

// The older simplex counts steps by the length of its numbers; the newer one can run for minutes on a few.
constexpr unsigned kOlderSimplex = 2;

// Z3's ready-made strategies give up on some tactics after a time, so none is used. What is used here has no timer and
// no thread, and keeps Z3's fixed seeds.
z3::solver solver_for(Theory theory, z3::context& context) {
  if (theory == Theory::Reals) {
    // The bare SMT core keeps what it has learnt from one check to the next.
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

Query::Query(Theory theory, Inquiry& inquiry, double effort)
    : theory_(theory),
      inquiry_(inquiry),
      solver_(solver_for(theory, context_)),
      step_limit_(static_cast<int64_t>(std::min(effort, inquiry.effort) * steps_per_effort(theory))) {
  inquiry_.effort -= kEffortPerQuery;
  // Z3 would catch an interrupt, answer `unknown`, and let the run go on.
  solver_.set("ctrl_c", false);
}

Term Query::variable(const z3::sort& sort) {
  return context_.constant(fmt::format("{}.{}", name_, variables_++).c_str(), sort);
}

Term Query::real(double value) {
  // A multiple of 2^-n has at most n decimals.
  const int decimals = std::max(0, -spacing_exponent(Scalar::F64, value));
  return value == 0 ? context_.real_val(0) : context_.real_val(fmt::format("{:.{}f}", value, decimals).c_str());
}

void Query::assume(const Term& fact) {
  facts_.push_back(fact);
  solver_.add(fact);
}

void Query::spend(int64_t steps) {
  steps_spent_ += steps;
  inquiry_.effort -= static_cast<double>(steps) / steps_per_effort(theory_);
}

Outcome Query::check(const std::optional<Term>& choice) {
  end_if_interrupted();
  outcome_ = Outcome::Unknown;
  if (steps_spent_ >= step_limit_) return outcome_;
  context_.set("rlimit", static_cast<int>(step_limit_ - steps_spent_));
  const int64_t before = steps_taken(solver_);
  z3::expr_vector taken(context_);
  if (choice) taken.push_back(*choice);
  const z3::check_result result = solver_.check(taken);
  spend(steps_taken(solver_) - before + kStepsPerCheck);
  if (result != z3::unknown) outcome_ = result == z3::sat ? Outcome::Possible : Outcome::Impossible;
  if (result == z3::sat) model_ = solver_.get_model();
  return outcome_;
}

void Query::publish(const std::string& label, const std::string& question) {
  if (!inquiry_.sink || steps_spent_ == 0) return;
  const char* status = outcome_ == Outcome::Unknown ? "unknown" : outcome_ == Outcome::Possible ? "sat" : "unsat";
  std::string script = fmt::format("; {}\n; {}\n", inquiry_.title, question);
  if (outcome_ == Outcome::Unknown) script += fmt::format("(set-option :rlimit {})\n", step_limit_);
  if (theory_ == Theory::Reals) script += fmt::format("(set-option :smt.arith.solver {})\n", kOlderSimplex);
  const std::vector<Z3_ast> facts(facts_.begin(), facts_.end());
  const std::string body = Z3_benchmark_to_smtlib_string(
      context_, "", "", status, "", static_cast<unsigned>(facts.size() - 1), facts.data(), facts.back());
  inquiry_.sink(fmt::format("{}-{}", inquiry_.label, label), script + body.substr(body.find("(set-info")));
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
