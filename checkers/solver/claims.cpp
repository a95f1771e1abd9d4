#include "checkers/solver/claims.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "checkers/solver/circuit.h"
#include "checkers/solver/deepening.h"
#include "checkers/solver/exactness.h"
#include "checkers/solver/relaxation.h"
#include "core/error.h"
#include "numeric/interval.h"

namespace tpcheck {
namespace {

using solver::Chain;
using solver::deepen;
using solver::Fault;
using solver::Meaning;
using solver::Search;

constexpr double kLargestUnderflow = 0x1p-100;  // Of 2^26 flushed terms.

SolverAnswer not_proved(const Search& proof, std::string_view doubt, const Search& likeliest = {}) {
  SolverAnswer answer;
  answer.reason = proof.outcome == solver::Outcome::Unknown
                      ? fmt::format("Z3 reached its limit before ruling out that {}", doubt)
                      : fmt::format("Z3 cannot rule out that {}", doubt);
  if (!likeliest.inputs.empty()) answer.candidates.push_back(likeliest.inputs);
  if (!proof.inputs.empty() && proof.inputs != likeliest.inputs) answer.candidates.push_back(proof.inputs);
  return answer;
}

bool is_ruled_out(const Search& search) { return search.outcome == solver::Outcome::Impossible; }

class Solver {
 public:
  Solver(const Knowledge& knowledge, NodeId node, Inquiry& inquiry)
      : knowledge_(knowledge), node_(node), inquiry_(inquiry) {}

  SolverAnswer finite() {
    Search proof = outside(Meaning::Plan, anything(kNoSpecial));
    const bool plan_is_finite = is_ruled_out(proof);
    if (plan_is_finite) proof = outside(Meaning::Ideal, anything(kNoSpecial));
    if (is_ruled_out(proof)) return {.proved = true};

    // Where the chain stops short of the inputs, a circuit's model is of little use, and only its proof is wanted.
    const Chain chain(knowledge_, node_);
    const auto is_integer = [&](NodeId id) { return chain[id].integral && chain[id].exact(); };
    const bool has_circuit = chain.is_closed() || std::ranges::all_of(chain.variables(), is_integer);
    Search fault = has_circuit ? in_circuit(knowledge_, Fault::NonFinite) : Search{};
    // A quotient or a product that overflows can be too much for a circuit, and is easy in real arithmetic.
    if (fault.outcome == solver::Outcome::Unknown && chain.is_closed() && !chain.is_too_large()) {
      fault.inputs = find_short_model(chain, chain.variables(), {solver::Mishap::Kind::Overflow}, inquiry_,
                                      solver::kShortChainEffort)
                         .inputs;
    }
    // Real numbers know nothing of parity or remainders, so exact arithmetic gets a second chance.
    if (is_ruled_out(fault) && is_ruled_out(in_circuit(knowledge_, Fault::InexactOrInfinite))) return {.proved = true};
    return not_proved(proof, plan_is_finite ? "the ideal is undefined" : "the plan permits an infinity or a NaN",
                      fault);
  }

  SolverAnswer in_range(double lo, double hi) {
    if (!(lo < kInfinity && hi > -kInfinity)) return {};
    Search proof = outside(Meaning::Plan, closed_range(lo, hi));
    if (!is_ruled_out(proof)) {
      const bool may_be_flush = knowledge_.program.math == Math::Fast && std::abs(proof.result) < kLargestUnderflow;
      const auto reach = [](double end, double outward) { return end == 0 ? outward : end; };
      const Enclosure wider = closed_range(reach(lo, -kLargestUnderflow), reach(hi, kLargestUnderflow));
      const bool is_underflow = may_be_flush && (lo == 0 || hi == 0) && is_ruled_out(outside(Meaning::Plan, wider));
      return not_proved(proof, is_underflow
                                   ? "a value passes 0, by less than 1e-30, as when `math fast` flushes a subnormal"
                                   : "a permitted value is outside the range");
    }
    if (knowledge_.facts(node_).error < kInfinity) return {.proved = true};
    proof = outside(Meaning::Ideal, anything(kPlusInfinity | kMinusInfinity));
    return is_ruled_out(proof) ? SolverAnswer{.proved = true} : not_proved(proof, "the ideal is undefined");
  }

  SolverAnswer within_error(double absolute, double relative) {
    if (!(absolute >= 0 && relative >= 0 && std::isfinite(absolute + relative))) return {};
    const Search proof = deepen(knowledge_, node_, [&](const Chain& chain, double effort) {
      return find_error_in_reals(chain, absolute, relative, inquiry_, effort);
    });
    if (is_ruled_out(proof)) return {.proved = true};
    // Real numbers see few of the reasons for which a step is exact.
    inquiry_.effort = std::min(inquiry_.effort, solver::kShortChainEffort);
    if (is_ruled_out(solver::find_inexact(knowledge_, node_, inquiry_))) return {.proved = true};
    return not_proved(proof, "the plan permits more error");
  }

  SolverAnswer exact() {
    solver::Exactness exactness(knowledge_, inquiry_);
    const Search proof = exactness.find_inexact(node_);
    if (is_ruled_out(proof)) return {.proved = true};
    if (const auto& misfit = exactness.misfit()) return {.reason = misfit->reason, .sizes = misfit->sizes};
    if (knowledge_.program.math == Math::Ieee || proof.outcome == solver::Outcome::Unknown) {
      return not_proved(proof, "a step rounds or wraps");
    }
    // A kernel need not flush or approximate, so an input that must round is the better candidate.
    const Search rounding = in_circuit(exactness.knowledge(), Fault::Rounds);
    if (is_ruled_out(rounding)) {
      return not_proved(proof, "`math fast` flushes a subnormal or approximates a step; `math ieee` would not");
    }
    // The chain does not show a flush before it, but the size of the proved error does.
    const bool is_underflow = knowledge_.facts(node_).error < kLargestUnderflow;
    return not_proved(
        proof,
        is_underflow ? "a subnormal is rounded or flushed; `math ieee` would not flush it" : "a step rounds or wraps",
        rounding);
  }

 private:
  Search outside(Meaning meaning, const Enclosure& allowed) {
    return deepen(knowledge_, node_, [&](const Chain& chain, double effort) {
      return find_outside_in_reals(chain, meaning, allowed, inquiry_, effort);
    });
  }

  Search in_circuit(const Knowledge& knowledge, Fault fault) {
    return find_in_circuit(Chain(knowledge, node_), fault, inquiry_, solver::kWholeChainEffort);
  }

  const Knowledge& knowledge_;
  NodeId node_;
  Inquiry& inquiry_;
};

}  // namespace

SolverAnswer solve(const Knowledge& knowledge, NodeId node, const Demand& demand, Inquiry& inquiry) {
  Solver solver(knowledge, node, inquiry);
  switch (demand.kind) {
    case Claim::Kind::Finite: return solver.finite();
    case Claim::Kind::Exact: return solver.exact();
    case Claim::Kind::InRange: return solver.in_range(demand.first, demand.second);
    case Claim::Kind::Error: return solver.within_error(demand.first, demand.second);
    case Claim::Kind::RmsError: break;
  }
  TPCHECK_UNREACHABLE();
}

}  // namespace tpcheck
