#include <fmt/core.h>

#include "checkers/prove/prover.h"
#include "checkers/prove/states/recurrence.h"
#include "numeric/random.h"
#include "program/parser.h"
#include "tests/checkers/witness/tightness.h"

namespace tpcheck::test {
namespace {

struct Proved {
  explicit Proved(const std::string& text)
      : program(parse_program(text, "test.tp")), proofs(prove(Plan(program, Kernels::BuiltIn))) {}

  int index(const std::string& name) const { return program.find_tensor(name).value(); }
  const NodeFacts& operator[](const std::string& name) const { return proofs.bounds.at(index(name)); }

  Program program;
  Proofs proofs;
};

double error_of(const std::string& program, const std::string& tensor = "s") { return Proved(program)[tensor].error; }
bool is_proved(const std::string& program) { return Proved(program).proofs.open.empty(); }

std::string doubt_of(const std::string& program) {
  const Proved proved(program);
  CHECK(proved["s"].error == kInfinity);
  return proved.proofs.doubts.at(proved.index("s"));
}

constexpr const char* kUnitKey = "k = l2norm(key, eps = 1e-6)";
constexpr const char* kUpdate = "a * s + b * (vc - a * matmul(s, kc)) * kr";

struct Delta {
  std::string type = "bf16";
  std::string alpha = "[0.5, 0.9]";
  std::string beta = "[0, 1]";
  std::string key = kUnitKey;
  std::string update = kUpdate;
  std::string depth = "= 4";
  std::string start = "= zeros";

  std::string text() const {
    return fmt::format(R"(steps 20
dim D {}
input q : f32[2, D] in [-1, 1]
input key : f32[2, D] in [-1, 1]
input v : f32[2, D] in [-2, 2]
input alpha : f32[2] in {}
input beta : f32[2] in {}
state s : {}[2, D, D] {}
{}
a = alpha[:, None, None]
b = beta[:, None, None]
kr = k[:, None, :]
kc = k[:, :, None]
vc = v[:, :, None]
eye = iota(D)[:, None] == iota(D)
s1 = {}
next s = s1
)",
                       depth, alpha, beta, type, start, key, update);
  }
};

std::string scan(const std::string& type, const std::string& lines) {
  return fmt::format("input x : f32[2] in [-1, 1]\nstate s : {}[2] = zeros\n{}\n", type, lines);
}

const std::vector<std::string> kSpellings = {
    kUpdate,
    "a * s + matmul(b * (vc - sum(a * s * kr, keepdims = true)), kr)",
    "a * (s - b * matmul(s, kc) * kr) + b * vc * kr",
    "s * a + kc * (b * (v[:, None, :] - matmul(kr, s * a)))",
    "a * matmul(s, eye - b * kc * kr) + b * vc * kr",
    "transpose(transpose(a * s) + matmul(b * kc, transpose(vc - matmul(s, a * kc))))",
    "a * s - (a * matmul(s, kc) - vc) / (1 / (b + 1e-9)) * kr"};

const std::vector<std::string> kKeys = {kUnitKey, "k = key * rsqrt(sum(key * key, keepdims = true) + 1e-6)",
                                        "k = key / sqrt(sum(key ^ 2, keepdims = true) + 1e-6)", "k = key / sqrt(D)"};

// A row's norm is at most 2 / sqrt(1 - 0.9^2). A store loses 2^-8 of it, and the gate keeps 0.9 of what was lost.
constexpr double kRowNorm = 4.5883;
constexpr double kRowError = kRowNorm * 0x1p-8 / 0.1;

TEST_CASE("the delta rule has one bound for all steps, however it is spelled", "[recurrence]") {
  std::vector<Delta> programs;
  programs.reserve(std::size(kSpellings) + std::size(kKeys));
  for (const std::string& update : kSpellings) programs.push_back({.update = update, .depth = "= 32"});
  for (const std::string& key : kKeys) programs.push_back({.key = key, .depth = "in {16, 64, 128}"});
  programs.push_back({.update = "a * s + b * (vc - a * matmul(s, kc)) * l2norm(key, eps = 1e-6)[:, None, :]"});
  for (const Delta& delta : programs) {
    INFO(delta.text());
    const NodeFacts bound = Proved(delta.text())["s"];
    CHECK(bound.error > kRowError);
    CHECK(bound.error < 1.06 * kRowError);
    CHECK(bound.computed.hi > kRowNorm);
    CHECK(bound.computed.hi < 1.06 * kRowNorm);
  }
  CHECK(error_of(Delta{.type = "f32"}.text()) < 2e-4);
}

TEST_CASE("the delta rule may blend the old value with the new one", "[recurrence]") {
  const Delta blended = {.key = kUnitKey + std::string("\nold = matmul(alpha[:, None, None] * s, k[:, :, None])"),
                         .update = "a * s - old * kr + (b * vc + (1 - b) * old) * kr"};
  const NodeFacts bound = Proved(blended.text())["s"];
  CHECK(bound.error > kRowError);
  CHECK(bound.error < 1.06 * kRowError);
  CHECK(bound.computed.hi > kRowNorm);
}

TEST_CASE("what reads the delta rule's state errs by no more than a row does", "[recurrence]") {
  const std::string head = Delta{.depth = "= 64"}.text() + "u = l2norm(q, eps = 1e-6)\noutput y : f32 = ";
  for (const char* read : {"matmul(s1, u[:, :, None])", "sum(s1 * u[:, None, :])", "sum(u[:, None, :] * s)"})
    CHECK(error_of(head + read, "y") < 1.06 * kRowError);
}

TEST_CASE("a key's own error does not keep the delta rule from contracting", "[recurrence]") {
  CHECK(error_of(Delta{.type = "f32", .alpha = "[0, 0.999]", .key = "k : bf16 = l2norm(key, eps = 1e-6)"}.text()) <
        1e3);
  for (const char* key : {"k = l2norm(p, eps = 1e-6)", "k = p * rsqrt(sum(p * p, keepdims = true) + 1e-6)"}) {
    const std::string lines = std::string("p = bf16(key) - bf16(q)\n") + key;
    CHECK(Proved(Delta{.key = lines}.text())["s"].computed.hi < 1.06 * kRowNorm);
  }
}

TEST_CASE("heads that share keys, and gates by channel, keep their bounds", "[recurrence]") {
  CHECK(error_of(R"(input k : f32[2, 16] in [-1, 1]
input v : f32[6, 8] in [-2, 2]
input g : f32[6] in [-2, 9]
state s : bf16[6, 8, 16] = zeros
o, s1 = delta_rule(s, k, l2norm(k, eps = 1e-6), v, exp(-softplus(g)), sigmoid(g))
next s = s1)") < kRowError);
  const char* faded = "s * sigmoid(2 * q)[:, None, :] + b * (vc - matmul(s * sigmoid(2 * q)[:, None, :], kc)) * kr";
  CHECK(error_of(Delta{.update = faded}.text()) < kRowError);
}

// The computed c is false and its ideal is true, so the computed s reaches 2 and its ideal 2.5.
TEST_CASE("a bool state whose ideal is neither 0 nor 1 is no factor of a row", "[recurrence]") {
  const char* program = R"(input x : f32 in [1e-30, 2e-30]
input key : f32[4] in [-1, 1]
input v : f32[4] in [-1, 1]
state t : f16 = 0
next t = x
state c : bool in [0, 0]
next c = t
state s : f32[4, 4] = zeros
k = l2norm(key, eps = 1e-6)
next s = where(c, 0.6 * s, 0.5 * s) + v[:, None] * k[None, :]
output y : f32 = max(s, 2.2))";
  CHECK(error_of(program, "y") > 0.29);
}

TEST_CASE("a state that does not contract says why", "[recurrence]") {
  CHECK(contains(doubt_of(Delta{.alpha = "[0, 1]"}.text()), "by 1.004 (a gate of up to 1; its roundings, into bf16"));
  CHECK(contains(doubt_of(Delta{.alpha = "[0, 0.999]"}.text()), "by 1.003 (a gate of up to 0.999;"));
  CHECK(contains(doubt_of(Delta{.beta = "[0, 2.5]"}.text()), "beta |k|^2 of up to 2.5 where 2 is the limit"));
  CHECK(contains(doubt_of(Delta{.key = "k = key"}.text()), "beta |k|^2 of up to 4 "));
  CHECK(contains(doubt_of(Delta{.update = "a * s + b * (vc + a * matmul(s, kc)) * kr"}.text()), "by 1.8"));
  CHECK(contains(doubt_of(Delta{.update = "a * s + b * (vc - a * matmul(s, kc)) * q[:, None, :]"}.text()), "mix"));
  CHECK(contains(doubt_of(scan("f32", "next s = s + x")), "with a decay of up to 1, it may keep"));
  CHECK(contains(doubt_of(scan("f32", "next s = x - 1.5 * s")), "with a decay of up to 1.5,"));
  const ProgramReport report = Workspace().check(scan("f32", "next s = s + x\nprove error(s) <= 1"));
  CHECK(contains(report.claims.at(0).reason, "s does not contract"));
  CHECK(contains(doubt_of(scan("f16", "next s = 0.5 * s + 60000 * x")), "may overflow where s reaches 120000"));
}

TEST_CASE("a state whose error only its range limits says why", "[recurrence]") {
  const auto doubts = [](const std::string& lines) { return Proved(scan("bf16", lines)).proofs.doubts; };
  const std::string gated = "\nnext s = g * s + (1 - g) * x";
  const std::map<int, std::string> open = doubts("input g : bf16[2] in [0, 1]" + gated);
  REQUIRE(open.size() == 1);
  CHECK(contains(open.begin()->second, "does not contract: with a decay of up to 1, only its range"));
  const Proved limited(scan("bf16", "steps 8\ninput g : bf16[2] in [0, 1]" + gated));
  CHECK(limited.proofs.errors_in_declared_steps.at(limited.index("s")) < limited["s"].error / 10);
  CHECK(doubts("input z : f32[2] in [-8, 8]\ng : bf16 = sigmoid(z)" + gated).size() == 1);
  CHECK(doubts("input g : bf16[2] in [0, 0.9]" + gated).empty());
  CHECK(doubts("input keep : bool[2]\nnext s = where(keep, s, x)").empty());
}

TEST_CASE("a row is normalised by its own sum, with or without keepdims", "[recurrence]") {
  const auto is_within_one = [](const std::string& shape, const std::string& divisor) {
    return is_proved(fmt::format(
        "input k : f32{} in [-9, 9]\noutput y : f32 = k / max({}, 1e-3)\nprove y in [-1.5, 1.5]", shape, divisor));
  };
  CHECK(is_within_one("[8]", "sqrt(sum(k * k))"));
  CHECK(is_within_one("[8, 8]", "sqrt(sum(k * k))[:, None]"));
  CHECK(is_within_one("[8, 8]", "sqrt(sum(k * k, axis = 0))"));
  CHECK_FALSE(is_within_one("[8, 8]", "sqrt(sum(k * k))"));
  CHECK_FALSE(is_within_one("[8]", "abs(k)[:, None]"));
}

TEST_CASE("the values between a gate's ends may have more bits than those at them", "[recurrence]") {
  const Program program = parse_program(
      "input x : i8[4]\ninput g : bf16[4] in [0.5, 0.9]\nstate s : f32[4] = zeros\nnext s = g * s + (1 - g) * x",
      "test.tp");
  const Plan plan(program, Kernels::Any);
  const Givens givens = reachable_states(plan, {}, 1, 1e6).givens;
  const NodeId next = program.tensors.back().node;
  // 1 - g is a multiple of 2^-8 and no more.
  CHECK(bound_region(plan, givens, whole_region(program), {next}).facts.at(next).computed.quantum <= -8);
}

TEST_CASE("a scan that may start from an infinity stays unbounded", "[recurrence]") {
  for (const char* start : {"in [-inf, inf]", "in [0, inf]"}) {
    const std::string program = fmt::format(
        "input x : f32[2] in [-1, 1]\nstate s : f16[2] {}\nnext s = 0.5 * s + x\noutput y : f32 = s\n", start);
    CHECK_FALSE(is_proved(program + "prove finite(y) for 5 steps"));
    CHECK(may_be(Proved(program)["y"].computed, kPlusInfinity));
  }
}

TEST_CASE("a bound for many steps grows only as it must", "[recurrence]") {
  // Each step adds at most v^2 to the square of a row's norm.
  const std::string ungated = Delta{.type = "f32", .alpha = "[0, 1]"}.text();
  CHECK(is_proved(ungated + "prove s in [-700, 700] for 100000 steps"));
  CHECK_FALSE(is_proved(ungated + "prove s in [-632, 632] for 100000 steps"));
  const Proved proved(ungated);
  CHECK(proved.proofs.errors_in_declared_steps.at(proved.index("s")) < 1e-3);

  const std::string sum = scan("f32", "next s = s + x");
  CHECK(is_proved(sum + "prove s in [-1.03e6, 1.03e6] for 1000000 steps"));
  CHECK_FALSE(is_proved(sum + "prove s in [-999999, 999999] for 1000000 steps"));
  const std::string counter = "state c : i32 = 0\nnext c = c + 1\nprove c in [0, 100000000] for ";
  CHECK(is_proved(counter + "100000000 steps"));
  CHECK_FALSE(is_proved(counter + "100000001 steps"));
}

TEST_CASE("a state that reads another's sharper bound gains from it", "[recurrence]") {
  const std::string reader = "state t : f32[2, D, D] = zeros\nnext t = max(0.5 * t, s)\n";
  CHECK(error_of(Delta().text() + reader, "t") < 1.06 * kRowError);
}

const std::vector<std::string> kScans = {
    "next s = 0.99 * s + 0.013 * x",
    "next s = x - 0.95 * s",
    "input g : f32[2] in [0, 0.99]\nnext s = g * s + (1 - g) * x",
    "input b : f32 in [0.02, 1]\nnext s = s + b * (x - s)",
    "input z : f32[2] in [-4, 4]\nnext s = sigmoid(z) * s + (1 - sigmoid(z)) * x",
    "input dt : f32[2] in [0.02, 0.5]\nparam a : f32[2] in [-4, -1]\nnext s = exp(dt * a) * s + dt * x",
    "param a : f32[2] = [0.5, 0.98]\nparam b : f32[2] = [0.7, 0.02]\nnext s = a * s + b * x",
    "input reset : bool[2]\nt : bf16 = 0.98 * s\nnext s = where(reset, 0, t) + x"};

TEST_CASE("a narrow scan's bound is near its witness", "[recurrence]") {
  for (size_t i = 0; i < kScans.size(); ++i) require_tight(scan(i % 3 == 1 ? "f16" : "bf16", kScans[i]), 1.5);
  require_tight(scan("bf16", "next s = 0.999 * s + 0.001 * x"), 1.01);
  require_tight(scan("f32", "next s = 0.99 * s + 0.01 * x"), 3.5);
  require_tight(corpus_file("ops/ssm_scan.tp"), 1.05);
}

TEST_CASE("a state that is an output too is rounded once", "[recurrence]") {
  require_tight(scan("bf16", "output y : bf16 = 0.99 * s + 0.01 * x\nnext s = y"), 1.05);
  // Another type's rounding counts.
  CHECK(error_of(scan("bf16", "t : f16 = 0.99 * s + 0.01 * x\nnext s = t")) > (0x1p-9 + 0x1p-12) / 0.01);
}

TEST_CASE("a state that fades from its start loses less and less", "[recurrence]") {
  require_tight("state s : bf16 = 1\nnext s = 0.99 * s\n", 1.5);
}

TEST_CASE("the norm of a row's errors passes through products and roundings", "[recurrence]") {
  const std::string program = R"(input x : f32[1, 64] in [-1, 1]
input w : f32[1, 64] in [-1, 1]
input c : f32 in [0.5, 1]
u : bf16 = l2norm(x, eps = 1e-6)
d : bf16 = c * u - u / 3
output y : f32 = sum(d * l2norm(w, eps = 1e-6)))";
  // The first rounding loses 2^-8 of a unit row, and the second as much of the difference.
  const double most = 0x1p-8 * 2 * (1 + 1.0 / 3);
  const BoundReport bound = Workspace().prove(program).bounds.at(0);
  CHECK(bound.proved_error.value() < 1.01 * most);
  CHECK(bound.found_error.value() <= bound.proved_error.value());
  CHECK(bound.found_error > most / 8);
}

TEST_CASE("a slow scan keeps its range", "[recurrence]") {
  const std::string program = "input g : f32[2] in [0, 0.9999]\nnext s = g * s + (1 - g) * x\n";
  CHECK(is_proved(scan("f32", program + "prove s in [-1.01, 1.01]\nprove error(s) <= 0.002")));
  CHECK(is_proved(scan("bf16", program + "prove s in [-1, 1]")));
}

// Two elements of one tensor are not one gate: g = (0.9, 0.1) takes an element to 0.9 / 0.1.
TEST_CASE("a scan does not link different elements of a gate", "[recurrence]") {
  const char* program = R"(input g : f32[2] in [0.1, 0.9]
state s : f32[2, 2] = zeros
next s = g[:, None] * s + (1 - g[None, :]))";
  CHECK(Proved(program)["s"].computed.hi > 8.99);
}

// The search tries to refute the proved range too.
void require_sound(const std::string& program) {
  const Enclosure range = Proved(program)["s"].computed;
  const ProgramReport report =
      Workspace().prove(program + fmt::format("prove s in [{}, {}]\n", range.lo - 1e-9, range.hi + 1e-9));
  INFO(program << to_text(report));
  require_verdict(report, Verdict::Pass);
  CHECK(report.bounds.at(0).found_error > 0);
  CHECK(report.bounds.at(0).found_error.value() <= report.bounds.at(0).proved_error.value());
}

TEST_CASE("no steered run exceeds the bounds of a random recurrence", "[recurrence]") {
  Random random(1);
  const auto pick = [&](const std::vector<std::string>& texts) { return texts[random.below(std::ssize(texts))]; };
  const char* wanted = std::getenv("TPCHECK_RANDOM_RECURRENCES");
  for (int trial = wanted ? std::atoi(wanted) : 3; trial > 0; --trial) {
    const Delta delta = {.type = pick({"bf16", "f16", "f32", "bf16(rz)"}),
                         .alpha = pick({"[0, 0.5]", "[0.7, 0.9]", "[-0.8, 0.8]"}),
                         .beta = pick({"[0, 1]", "[0.5, 1.9]", "[1, 1]"}),
                         .key = pick(kKeys),
                         .update = pick(kSpellings),
                         .depth = "= 3",
                         .start = pick({"= zeros", "in [-9, 9]"})};
    require_sound(delta.text());
    require_sound(scan(pick({"f32", "bf16(rz)", "bf16(sr)", "tf32"}), pick(kScans)));
  }
}

TEST_CASE("a state that may grow is steered for its declared steps only", "[recurrence]") {
  for (const char* update : {"next s = s * s + x", "next s = s + x"}) {
    const ProgramReport report = Workspace().prove("steps 4\n" + scan("bf16", update));
    require_verdict(report, Verdict::Pass);
    CHECK(report.bounds.at(0).found_error.value() <= report.bounds.at(0).proved_for_steps.value().second);
  }
}

TEST_CASE("a steered run comes near the delta rule's bounds", "[recurrence]") {
  require_tight(Delta{.depth = "= 32"}.text(), 3);
  require_verdict(Workspace().prove(Delta().text() + "prove s in [-3.9, 3.9]"), Verdict::Fail);
}

TEST_CASE("an undefined input leaves a state with a negative decay unbounded", "[recurrence]") {
  CHECK_FALSE(
      is_proved("input x : f32[32] in [-1, 1]\nstate s : f32[32] = zeros\n"
                "next s = (s + max(sqrt(x + 1) - sqrt(x), 0)) / -3\nprove error(s) <= 100"));
}

}  // namespace
}  // namespace tpcheck::test
