#include "checkers/prove/solving.h"

#include <fmt/format.h>

#include <set>

#include "checkers/commands/targets.h"
#include "checkers/fuzz/trial.h"
#include "checkers/prove/knowledge.h"
#include "checkers/prove/states/recurrence.h"
#include "checkers/solver/models.h"
#include "checkers/witness/probes.h"
#include "device/process.h"
#include "numeric/random.h"
#include "program/parser.h"
#include "tests/checkers/commands/workspace.h"
#include "tests/checkers/solver/evaluate.h"

namespace tpcheck::test {
namespace {

std::string lines(std::string text) {
  std::replace(text.begin(), text.end(), ';', '\n');
  return text + "\n";
}

// A program, and what the rules alone know of it for any kernel.
struct Subject {
  explicit Subject(const std::string& text, std::optional<int64_t> steps = std::nullopt)
      : program(parse_program(lines(text), "test.tp")),
        plan(program, Kernels::Any),
        premises{plan, {constants_of(program)}},
        steps(steps) {
    if (program.steps) premises.givens = reachable_states(plan, premises.givens, steps, 1e5).givens;
    std::vector<NodeId> nodes;
    for (const int tensor : program.subjects()) nodes.push_back(program.tensors[tensor].node);
    premises.whole = bound_region(plan, premises.givens, whole_region(program), nodes);
  }

  NodeFacts facts(int tensor) const { return premises.whole.facts.at(program.tensors[tensor].node); }

  SolverAnswer solve() const {
    const Claim& claim = program.claims.back();
    NodeFacts known = facts(claim.tensor);
    return solve_claim(premises, claim, steps, known, {});
  }

  std::vector<Suspect> suspects() const {
    return suspects_against(premises, program.claims.back(), steps, solve(), {});
  }

  // The first of them whose case alone, replayed, refutes the last claim or has a finding.
  std::optional<Suspect> first_failing(const std::vector<Suspect>& suspects) const {
    const std::unique_ptr<Target> target = make_target(program, {"sm_90"});
    for (const Suspect& suspect : suspects) {
      Case input = case_of(constant_probe(program, suspect.sizes, suspect.values, 0));
      const Trial trial = assess(plan, *target, input, {});
      REQUIRE(trial.judgement.within_plan);
      const bool fails = program.claims.empty() ? !trial.judgement.findings.empty()
                                                : trial.claims.rbegin()->second.violation.has_value();
      if (fails) return suspect;
    }
    return std::nullopt;
  }

  Program program;
  Plan plan;
  Premises premises;
  std::optional<int64_t> steps;
};

TEST_CASE("a model gets through sums, norms, layout and steps, and refutes the claim", "[solving]") {
  const std::string text = GENERATE(
      "dim N in 2..64; input x : f32[N] in [-1, 2]; output y : f32 = (x + 3) / sum(x); prove finite(y)",
      "input x : bf16[64] in [0, 1]; output y : f32 = 1 / (sum(x) - 3); prove finite(y)",
      "input x : f32[3, 1000] in [0, 1]; output y : f32 = 1 / (mean(x) - 0.375); prove finite(y)",
      "input x : f32[4, 100] in [-0.5, 3]; output y : f32 = log(mean(x) + 0.25); prove finite(y)",
      "input x : f32[9] in [0, 1]; output y : f32 = 1 / (cumsum(x) - 7.25); prove finite(y)",
      "input x : f32[9] in [1, 2]; output y : f32 = 1 / (sum(x) - 4 * x[5] - 3.125); prove finite(y)",
      "dim K in 1..4096; input a : f16[4, K] in [-8, 3]; input b : f16[K, 4] in [-1, 2.5]; "
      "output y : f16 = matmul(a, b); prove finite(y)",
      "input a : f16[4, 33] in [0, 2]; input b : f16[33, 4] in [0, 2]; output y : f32 = 1 / (matmul(a, b) - 17); "
      "prove finite(y)",
      "input x : f16[2, 512] in [-300, 300]; param w : f16[512, 3] = uniform(-1, 1); output y : f16 = matmul(x, w); "
      "prove finite(y)",
      "input x : f32[3] in [1, 2]; output y : f32 = x[0] / (x[1] - x[2] - 0.375); prove finite(y)",
      "input x : f32[4, 4] in [0, 2]; output y : f32 = 1 / (x - transpose(x) - 0.3125); prove finite(y)",
      "input x : f32[12] in [0, 2]; r = reshape(x, [3, 4]); output y : f32 = 1 / (r[1] - r[2] - 0.3125); prove "
      "finite(y)",
      "input a : f32[3] in [0, 1]; input b : f32[2] in [2, 3]; output y : f32 = 1 / (repeat(concat([a, b]), 2) - "
      "2.625); "
      "prove finite(y)",
      "input x : f32[4, 16] in [1, 2]; output y : f32 = 1 / (amax(x) - amin(x) - 0.375); prove finite(y)",
      "input x : f32[4, 16] in [-1, 2]; output y : f32 = rmsnorm(x - 0.375, eps = 0); prove finite(y)",
      "input x : f32[4, 16] in [-100, 20]; output y : f16 = 1 / softmax(x); prove finite(y)",
      "input x : f32[4] in [0, 1]; state s : f32[4] = zeros; next s = s + x; steps 9; output y : f32 = 1 / (s - "
      "2.625); "
      "prove finite(y)",
      "input x : f32[64] in [-1, 1]; output y : f32 = x - mean(x); prove y in [-1.9, 1.9]",
      "input a : i8[2, 100]; param w : i8[100, 3] = uniform(-8, 8); output y : i16 = matmul(a, w, acc = i32); "
      "prove exact(y)");
  CAPTURE(text);
  const Subject subject(text);
  CHECK_FALSE(subject.solve().proved);
  CHECK(subject.first_failing(subject.suspects()));
}

TEST_CASE("a model is sought past an operation that Z3 cannot express", "[solving]") {
  const Subject subject(
      "input t : f32[5] in [0.1, 0.6]; input u : f32[5] in [1, 100]; input x : f32[5] in [0, 1]; "
      "output y : f32 = mean(u ^ t) + 1 / (sum(x) - 3); prove finite(y)");
  CHECK(subject.first_failing(subject.suspects()));
}

TEST_CASE("an unfolding that grows too large is paid for", "[solving]") {
  std::string text = "input h0 : f32[1, 64] in [-1, 1]; param w : f32[64, 64] = uniform(-1, 1); ";
  for (int i = 1; i <= 40; ++i) text += fmt::format("h{} = layernorm(matmul(h{}, w), eps = 1e-5); ", i, i - 1);
  const Subject subject(text + "output y : f32 = h40");
  Inquiry inquiry = {.effort = 1};
  const solver::Models models = solver::find_models(knowledge_of(subject.premises), subject.program.tensors.back().node,
                                                    {}, solver::Fault::Overflows, {}, solver::Method::Ideal, inquiry);
  CHECK(models.fillings.empty());
  CHECK(inquiry.effort < 1);
}

TEST_CASE("one reader may skip a permitted quantization that another does not", "[solving]") {
  const auto proves = [](const std::string& q, const std::string& claim) {
    const std::string text = "math ieee; input x : f32[1, 32] in [1, 4]; " + q + "; output y : f32 = q - q; prove ";
    return Subject(text + claim).solve().proved;
  };
  const std::string claim = GENERATE("y in [-0.001, 0.001]", "error(y) <= 0.001");
  CHECK(proves("q = quant(x, q8_0)", claim));
  CHECK_FALSE(proves("q : q8_0 = x", claim));
  CHECK(proves("q : q8_0 = x", "error(y) <= 0.1"));
}

TEST_CASE("an inexact sum is refuted at the least length at which it is", "[solving]") {
  const auto [text, length] = GENERATE(table<std::string, int64_t>({
      {"input a : u8[M, K]; input b : i8[K, M]; output y : i32 = matmul(a - 128, b, acc = i32)", 131072},
      {"input a : i8[M, K]; output y : i32 = cumsum(a, acc = i16(sat))", 257},
      {"input a : i8[M, K]; input b : i8[K, M]; p : bf16 = a; q : bf16 = b; output y : f32 = matmul(p, q)", 1025},
  }));
  CAPTURE(text);
  const Subject subject("dim M in 1..4096; dim K in 1..1000000; " + text + "; prove exact(y)");
  const std::optional<Suspect> witness = subject.first_failing(subject.suspects());
  REQUIRE(witness);
  CHECK(witness->sizes == Sizes{1, length});
}

TEST_CASE("without a claim, a model shows that an output overflows", "[solving]") {
  const auto overflow = [](const std::string& text) {
    const Subject subject(text);
    const int y = subject.program.find_tensor("y").value();
    return subject.first_failing(suspects_of_overflow(subject.premises, y, subject.facts(y), {}));
  };
  CHECK(overflow("input x : f32[4, 7] in [1, 2]; output y : f16 = 1 / (sum(x) - 9.3125)"));
  CHECK(overflow(
      "input a : f16[4, 4096] in [-8, 3]; input b : f16[4096, 4] in [-1, 2.5]; output y : f16 = matmul(a, b)"));
  CHECK_FALSE(overflow("input x : f32[4] in [-9, 9]; output y : f16 = x / (abs(x) + 1e-9)"));
}

TEST_CASE("an invariant proves a claim for every number of steps", "[solving]") {
  const std::string gated = "input x : bf16[4] in [-1, 3]; input b : f32[4] in [0, 1]; steps 9; ";
  const std::string counter = "state c : i32 = 0; next c = where(c == 9, 0, c + 1); steps 9; ";
  const auto [text, holds] = GENERATE_COPY(table<std::string, bool>({
      {gated + "state s : f32[4] = zeros; next s = s + b * (x - s); prove s in [-1.001, 3.001]", true},
      {gated + "state s : f32[4] = zeros; next s = s + b * (x - s); prove s in [-1.001, 2.999]", false},
      {gated + "state s : bf16[4] = zeros; next s = s + b * (x - s); output y : f16 = s * 2; prove y in [-2, 6]", true},
      {gated + "state s : f32[4] = zeros; next s = s + b * (x - s); output y : f16 = 1 / (s + 2); prove finite(y)",
       true},
      {gated + "state s : f32[4] = zeros; next s = s + b * (x + s); prove finite(s)", false},
      {counter + "prove c in [0, 9]", true},
      {counter + "prove c in [0, 8]", false},
      {counter + "prove exact(c)", true},
      // Neither state is bounded without the other.
      {"input x : f32 in [0, 1]; state p : f32 = 0; state q : f32 = 0; next p = q - floor(q) + x; "
       "next q = where(p > 1, p - 1, p); steps 9; prove q in [-0.01, 1.01]",
       true},
  }));
  CAPTURE(text);
  CHECK(Subject(text).solve().proved == holds);
}

TEST_CASE("a few steps are unrolled", "[solving]") {
  const std::string text = "input x : f32 in [0, 1]; state s : f32 = 0; next s = (s + x) - s * 0.5; steps 9; ";
  CHECK(Subject(text + "prove s in [-0.01, 1.76] for 3 steps", 3).solve().proved);
  const Subject longer(text + "prove s in [-0.01, 1.76] for 4 steps", 4);
  CHECK_FALSE(longer.solve().proved);
  CHECK(longer.first_failing(longer.suspects()));
}

TEST_CASE("unrolled steps keep the approximations that are allowed", "[solving]") {
  const std::string text =
      "input x : f32 in [11, 12]; state s : f32 = 0; next s = x; output y : f32 = exp(s); prove finite(y) for 2 steps";
  CHECK_FALSE(Subject("allow ex2.approx.f16; " + text, 2).solve().proved);
}

// The greatest value that a state of eight bits takes in so many steps, under several permitted evaluations.
double greatest_state(const Program& program, int64_t steps) {
  const Range range = value_range(program.tensors[0], {});
  std::set<double> seen = {1};
  std::set<double> latest = seen;
  for (int64_t step = 0; step < steps && !latest.empty(); ++step) {
    std::set<double> next;
    for (uint64_t seed = 0; seed < 4; ++seed) {
      Evaluation evaluate(program, seed);
      for (const double state : latest) {
        for (auto x = static_cast<int>(range.lo); x <= range.hi; ++x) {
          const double value = evaluate({{0, x}, {1, state}});
          if (!std::isfinite(value)) return kInfinity;
          if (seen.insert(value).second) next.insert(value);
        }
      }
    }
    latest = next;
  }
  return *seen.rbegin();
}

TEST_CASE("no range of a state is proved that some run leaves", "[solving]") {
  const std::array updates = {"s + (x - s) * 0.25",
                              "where(s > 20, x, s + x)",
                              "where(s == 7, 0, s + 1)",
                              "max(s - 1, x) + 1",
                              "abs(s - x)",
                              "(s + x) - floor((s + x) / 16) * 16",
                              "where(s < x, s + 3, s - 2)",
                              "x - s * 0.5"};
  const std::array types = {"i8(sat)", "e4m3", "e5m2(sr)"};
  int proved = 0;
  constexpr int kPrograms = 24;
  for (int seed = 0; seed < kPrograms; ++seed) {
    Random random(seed);
    const int64_t lo = -random.below(4);
    const std::string text =
        fmt::format("input x : i8 in [{}, {}]; steps 9; state s : {} = 1; next s = {}; ", lo, 2 + random.below(8),
                    types[seed % types.size()], updates[seed % updates.size()]);
    const std::optional<int64_t> steps = random.below(3) == 0 ? std::optional<int64_t>(3) : std::nullopt;
    const double top = greatest_state(parse_program(lines(text), "test.tp"), steps.value_or(1000));
    const auto proves = [&](double hi) {
      return Subject(fmt::format("{}prove s in [-100, {}]", text, hi), steps).solve().proved;
    };
    CAPTURE(text, top, steps.value_or(0));
    if (top > 1) CHECK_FALSE(proves(std::min(top - 0.01, 1e4)));
    proved += top < kInfinity && proves(2 * top + 8) ? 1 : 0;
  }
  CHECK(proved > kPrograms * 2 / 3);
}

struct Script {
  std::string name;
  std::string text;
  std::string status;
};

std::vector<Script> scripts_of(Workspace& space, const std::string& text) {
  space.options.smt = space.path("smt");
  space.options.searches = false;
  std::filesystem::create_directories(*space.options.smt);
  space.prove(lines(text));
  std::vector<Script> scripts;
  for (const auto& entry : std::filesystem::directory_iterator(*space.options.smt)) {
    const std::string script = read_file(entry.path());
    const size_t at = script.find("(set-info :status ");
    REQUIRE(at != std::string::npos);
    const size_t first = script.find(' ', script.find(":status", at)) + 1;
    scripts.push_back({entry.path().string(), script, script.substr(first, script.find(')', first) - first)});
  }
  return scripts;
}

TEST_CASE("the z3 program gives each script the same answer", "[solving]") {
  const auto [text, label, status] = GENERATE(table<std::string, std::string, std::string>({
      // The rules prove the first three.
      {"input a : i8[4, 999]; input b : i8[999, 4]; output y : i32 = matmul(a, b, acc = i32); prove exact(y)",
       "second-check-sum", "unsat"},
      {"input x : f32[4] in [-9, 9]; output y : f16 = 1 / (abs(x) + 1); prove finite(y)", "second-check-finite",
       "unsat"},
      {"input x : f32 in [0, 1]; state s : f32 = 0; next s = s * 0.5 + x; steps 9; prove s in [0, 2.1]",
       "invariant-range", "unsat"},
      {"input x : f32[4] in [-1e9, 1e9]; output y : f16 = 1 / (x * x - 2 * x + 2); prove finite(y)", "finite", "unsat"},
      {"input a : bf16[4] in [1, 2]; input b : bf16[4] in [1, 2]; output y : f16 = a * b; prove exact(y)", "exact",
       "sat"},
      {"dim K in 1..200000; input a : i8[K]; output y : i32 = sum(a * a, acc = i32); prove exact(y)", "sum", "sat"},
      {"input x : bf16[64] in [0, 1]; output y : f32 = 1 / (sum(x) - 3); prove finite(y)", "find-ideal", "sat"},
  }));
  CAPTURE(text);
  Workspace space;
  bool has_wanted = false;
  for (const Script& script : scripts_of(space, text)) {
    CAPTURE(script.name);
    has_wanted |= script.name.ends_with(label + ".smt2") && script.status == status;
    CHECK((script.text.starts_with("; prove ") || script.text.starts_with("; The rules allow")));
    run_process({"/usr/bin/env", "z3", script.name}, space.path(""), space.path("answer"));
    if (script.status != "unknown") CHECK(read_file(space.path("answer")) == script.status + "\n");
  }
  CHECK(has_wanted);
}

TEST_CASE("the second check does not take the rules' word", "[solving]") {
  Subject subject("input x : f16[4] in [0, 1]; output y : f32 = 1 / (x - 0.71875); prove finite(y)");
  // As if the rules had missed the pole.
  for (auto& [id, facts] : subject.premises.whole.facts) {
    if (facts.error == kInfinity) facts = {between(-1e9, 1e9), 1};
  }
  const Claim& claim = subject.program.claims[0];
  CHECK(check_again(subject.premises, claim, std::nullopt, {}).empty());
  const QuerySink sink = [](const std::string&, const std::string&) {};
  CHECK(subject.first_failing(check_again(subject.premises, claim, std::nullopt, sink)));
}

}  // namespace
}  // namespace tpcheck::test
