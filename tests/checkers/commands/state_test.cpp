#include <fmt/core.h>

#include "data/safetensors.h"
#include "numeric/random.h"
#include "tests/checkers/commands/workspace.h"

namespace tpcheck::test {
namespace {

Tensor singles(const Shape& shape, const std::vector<double>& values) {
  return Tensor::rounded(Scalar::F32, shape, values);
}

constexpr const char* kAccumulator =
    "steps 10\ninput x : f32[2] in [-1, 1]\nstate s : f32[2] = zeros\nnext s = s + x\n";

// The gated delta rule in primitives, with gates near 1, where intervals alone would last a few dozen steps.
std::string delta_rule(int steps, const std::string& type) {
  return fmt::format(R"(steps {}
input q : f32[16] in [-1, 1]
input key : f32[16] in [-1, 1]
input v : f32[16] in [-1, 1]
input alpha : f32 in [0.97, 1]
input beta : f32 in [0.5, 1]
state s : {}[16, 16] = zeros
k = l2norm(key, eps = 1e-6)
c = beta * (v - alpha * matmul(s, k))
output o : f32 = (alpha * matmul(s, q) + c * sum(k * q)) / 4
next s = alpha * s + c[:, None] * k[None, :]
)",
                     steps, type);
}

TEST_CASE("a decay has a bound for every number of steps, near the worst drift", "[state]") {
  Workspace space;
  const ProgramReport report = space.check(corpus_file("ops/decay.tp"));
  require_verdict(report, Verdict::Pass);
  // A store loses at most 2^-9, and the decay keeps 0.99 of what was lost.
  const BoundReport& state = bound_in(report, "s");
  CHECK(state.proved_error.value() < 1.01 * 0x1p-9 / 0.01);
  CHECK(state.found_error.value() <= state.proved_error.value());
  CHECK(state.found_error > 0.18);
  CHECK(state.drift.front().step == 1);
  CHECK(state.drift.back().step == 2000);
  CHECK(state.drift.back().error > 10 * state.drift.front().error);

  space.options.parsing.state = Scalar::F32;
  CHECK(bound_in(space.check(corpus_file("ops/decay.tp")), "s").proved_error.value() < 2e-5);
}

TEST_CASE("a slow decay stalls in bf16, and not in f32", "[state]") {
  const std::string program = "steps 1000\nstate h : bf16 = 1\nnext h = 0.999 * h\nmeasure error(h) <= 0.001\n";
  Workspace space;
  const ProgramReport report = space.check(program);
  require_verdict(report, Verdict::Fail);
  CHECK(detail(report.findings[0], "step") == "2");
  CHECK(std::abs(bound_in(report, "h").drift.back().error - (1 - 0.36769542477)) < 1e-10);
  space.options.parsing.state = Scalar::F32;
  require_verdict(space.check(program), Verdict::Pass);
}

TEST_CASE("a claim covers every number of steps, unless it names one", "[state]") {
  Workspace space;
  const std::string program = kAccumulator;
  require_verdict(space.check(program + "prove s in [-10, 10] for 10 steps"), Verdict::Pass);
  require_verdict(space.check(program + "prove s in [-4, 4] for 4 steps"), Verdict::Pass);
  require_verdict(space.check(program + "prove s in [-4, 4] for 5 steps"), Verdict::Fail);
  // False from step 101 on, which no run reaches.
  const ProgramReport report = space.check(program + "prove s in [-100, 100]\nprove error(s) <= 1");
  require_verdict(report, Verdict::Undecided);
  CHECK(report.claims[0].status == Status::Unknown);
  CHECK(report.claims[1].status == Status::Unknown);
  CHECK(bound_in(report, "s").proved_for_steps.value_or(std::pair(0, 1.0)).second < 1e-5);
}

TEST_CASE("a claim on a state covers its start", "[state]") {
  const ProgramReport report = Workspace().check("state s : f32 = 5\nnext s = s / 8\nprove s in [0, 1]");
  require_verdict(report, Verdict::Fail);
  CHECK(detail(report.findings[0], "step") == "before the first");
  CHECK(report.claims[0].reason.empty());
}

TEST_CASE("a growing state is not proved finite, and its overflow is found", "[state]") {
  Workspace space;
  require_verdict(space.check("steps 20\nstate s : f16 = 1\nnext s = 1.01 * s\nprove finite(s)"), Verdict::Undecided);
  const ProgramReport report = space.check("steps 20\nstate s : f16 = 1\nnext s = 2 * s");
  require_verdict(report, Verdict::Fail);
  CHECK(report.findings[0].kind == FindingKind::NonFinite);
  CHECK(detail(report.findings[0], "step") == "16");
}

TEST_CASE("delay lines, counters and coupled states have invariants", "[state]") {
  const ProgramReport report = Workspace().check(R"(input x : f32[1] in [-2, 2]
state line : f32[600] = zeros
state slot : i32 = 0
state a : f32[1] = zeros
state b : f32[1] = zeros
next line = concat([line[1:], x])
next slot = (slot + 1) % 1000
next a = 0.9 * a + x
next b = 0.9999 * b + 0.0001 * a
prove exact(line)
prove line in [-2, 2]
prove slot in [0, 999]
prove b in [-20.5, 20.5])");
  require_verdict(report, Verdict::Pass);
}

TEST_CASE("proved bounds on random recurrences hold in every run", "[state]") {
  const std::vector<std::string> updates = {"A * s + x",           "A * s + (1 - A) * x", "tanh(A * s + x)",
                                            "max(A * s, x)",       "A * s * x + 0.25",    "A * mean(s) + x",
                                            "clamp(s + x, -3, 3)", "x - A * s",           "A * abs(s) - x * x"};
  for (size_t i = 0; i < 2 * updates.size(); ++i) {
    const std::string program = fmt::format(
        "steps 60\nA = {}\ninput x : f32[4] in [-0.75, 1]\nstate s : {}[4] = uniform(-1, 1)\nnext s = {}\n",
        std::array{0.5, 0.9, 0.97}[i % 3], std::array{"bf16", "f16", "f32", "bf16(rz)"}[i % 4], updates[i / 2]);
    INFO(program);
    const ProgramReport report = Workspace().check(program + "prove finite(s)");
    require_verdict(report, Verdict::Pass);
    CHECK(report.bounds[0].found_error > 0);
    CHECK(report.bounds[0].found_error.value() <= report.bounds[0].proved_error.value());
  }
}

TEST_CASE("the delta rule's drift is certain after thousands of steps", "[state]") {
  const ProgramReport report = Workspace().check(delta_rule(3000, "bf16") + "measure rms_error(o) <= 0.01");
  require_verdict(report, Verdict::Pass);
  const DriftPoint& last = bound_in(report, "s").drift.back();
  CHECK(last.step == 3000);
  CHECK(last.is_certain);
  CHECK(last.error > 1e-3);
}

TEST_CASE("an error that the reference cannot tell is not reported as measured", "[state]") {
  const ProgramReport report = Workspace().check("steps 300\nstate s : f32 = 0.3\nnext s = 3.9 * s * (1 - s)");
  CHECK(!bound_in(report, "s").measured_error);
  CHECK(contains(to_text(report), "too wide to measure its error"));
}

TEST_CASE("no error is proved where the ideal may be another infinity than the result", "[state]") {
  const std::string recorded = "record half\nparam w : f32 = 0.70001220703125\ninput x : f32[1, 1] in [-inf, inf]\n";
  for (const std::string& program :
       {std::string("steps 3\nstate h : bf16 = 1\nnext h = max(h - 2^-10, 0)\noutput z : f32 = 1 / h"),
        recorded + "output z : f32 = 1 / (w - 0.70001220703125)", recorded + "output z : f32 = x * (w - 0.7001)",
        recorded + "output z : f32 = matmul(x, reshape(w - 0.7001, [1, 1]))",
        recorded + "output z : f32 = (w + 0.2999) ^ max(abs(x), inf)"}) {
    INFO(program);
    CHECK(bound_in(Workspace().check(program), "z").proved_error == kInfinity);
  }
}

TEST_CASE("a cache pays for each value's rounding once", "[state]") {
  const std::string head = R"(input k : f32[1, 4] in [-4, 4]
state cache : f16[8, 4] = zeros
state slot : i32 = 0
next slot = (slot + 1) % 8
next cache = )";
  for (const char* kept : {"where(iota(8)[:, None] == slot, k, cache)", "concat([cache[1:], k], axis = 0)"}) {
    const BoundReport bound = bound_in(Workspace().check(head + kept), "cache");
    CHECK(bound.proved_error.value() < 1.001 * 0x1p-10);
    CHECK(bound.found_error == 0x1p-10);
  }
  for (const char* changed : {"concat([bf16(cache[1:]), k], axis = 0)", "where(k * 0.1 > 0.3, k, cache)"}) {
    const BoundReport bound = bound_in(Workspace().check(head + changed), "cache");
    CHECK(bound.proved_error > 0x1p-7);
    CHECK(bound.found_error.value() <= bound.proved_error.value());
  }
}

TEST_CASE("the proved error of a random cache contains the error found, and is near it", "[state]") {
  Random random(1);
  const auto pick = [&](const std::vector<std::string>& texts) { return texts[random.below(std::ssize(texts))]; };
  for (int trial = 0; trial < 24; ++trial) {
    const std::string update =
        pick({"where(iota(N)[:, None] == slot, fresh, cache)", "concat([cache[1:], fresh], axis = 0)",
              "concat([fresh, cache[:-1]], axis = 0)", "concat([cache[2:], fresh, cache[:1]], axis = 0)"});
    const std::string type = pick({"f16", "bf16", "bf16(rz)", "e4m3"});
    const std::string fresh = pick({"k", "0.3 * k", "k * k"});
    const int length = 3 + static_cast<int>(random.below(14));
    const std::string program = fmt::format(
        "steps 200\nN = {}\ninput k : f32[1, 8] in [-{}, 0.5]\nstate cache : {}[N, 8] = zeros\n"
        "state slot : i32 = 0\nfresh = {}\nnext slot = (slot + 1) % N\nnext cache = {}\n",
        length, 1 + 9 * random.uniform(), type, fresh, update);
    INFO(program);
    const ProgramReport report = Workspace().check(program);
    require_verdict(report, Verdict::Pass);
    const BoundReport& bound = bound_in(report, "cache");
    CHECK(bound.found_error.value() <= bound.proved_error.value());
    CHECK(bound.found_error >= 0.9 * bound.proved_error.value());
  }
}

TEST_CASE("a claim is tested for all its steps, and a stalled sum is bounded", "[state]") {
  Workspace space;
  require_verdict(space.check("steps 4\nstate c : i32 = 0\nnext c = c + 1\nprove c in [0, 5] for 10 steps"),
                  Verdict::Fail);
  require_verdict(space.check("input x : f32 in [0, 1]\nstate r : bf16 = 0\nnext r = r + x\nprove r in [0, 256]"),
                  Verdict::Pass);
}

TEST_CASE("the delta rule's heads may share keys", "[state]") {
  require_verdict(Workspace().check(R"(steps 4
input k : f32[2, 2, 5] in [-0.4, 0.4]
input v : f32[2, 6, 3] in [-1, 1]
state s : f32[2, 6, 3, 5] = zeros
o, s1 = delta_rule(s, -k, k, v, 0.9, 0.5)
next s = s1
output y : f32 = o
measure error(y) <= 1e-6)"),
                  Verdict::Pass);
}

TEST_CASE("steps need no state", "[state]") {
  const ProgramReport report =
      Workspace().check("steps 3\ninput x : f32[4] in [-1, 1]\noutput y : bf16 = x\nprove error(y) <= 2^-9");
  require_verdict(report, Verdict::Pass);
  CHECK(bound_in(report, "y").drift.back().step == 3);
}

TEST_CASE("run gives each step's outputs and the final state, and compare judges them", "[state]") {
  Workspace space;
  const auto program = space.write("sum.tp", kAccumulator + std::string("output y : f32 = 2 * s"));
  const auto inputs = space.path("in.safetensors");
  const auto outputs = space.path("out.safetensors");
  write_safetensors(inputs, {{{"x", singles({3, 2}, {1, 0.5, 1, 0.25, -1, 1})}}});
  for (const char* target : {"reference", "sm_90"}) {
    space.options.targets = {target};
    require_verdict(run(program, inputs, outputs, space.options), Verdict::Pass);
    const TensorFile file = read_safetensors(outputs);
    CHECK(file.tensors.at("y").shape() == Shape{3, 2});
    CHECK(file.tensors.at("y").value(5) == 1.5);
    CHECK(file.tensors.at("s").shape() == Shape{2});
    CHECK(file.tensors.at("s").value(1) == 1.75);
  }
  const auto compared = [&](const TensorFile& file) {
    write_safetensors(outputs, file);
    return compare(program, inputs, outputs, space.options);
  };
  const Tensor right = singles({3, 2}, {0, 0, 2, 1, 4, 1.5});
  require_verdict(compared({{{"y", right}}}), Verdict::Pass);
  require_verdict(compared({{{"y", right}, {"s", singles({2}, {1, 1.75})}}}), Verdict::Pass);
  require_verdict(compared({{{"y", right}, {"s", singles({2}, {1, 0.75})}}}), Verdict::Fail);
  const ProgramReport late = compared({{{"y", singles({3, 2}, {0, 0, 2, 1, 4, 1.501})}}});
  require_verdict(late, Verdict::Fail);
  CHECK(detail(late.findings[0], "step") == "3");
  require_verdict(compared({{{"y", singles({2, 2}, {0, 0, 2, 1})}}}), Verdict::Error);

  write_safetensors(inputs, {{{"x", singles({2}, {1, 1})}}});
  CHECK(contains(run(program, inputs, outputs, space.options).findings.at(0).message, "leading axis of steps"));
  write_safetensors(inputs, {{{"x", singles({2, 2}, {1, 1, 3, 1})}}});
  CHECK(contains(run(program, inputs, outputs, space.options).findings.at(0).message, "`x[0]` of step 2"));
}

TEST_CASE("compare stays sharp through a long delta rule", "[state]") {
  Workspace space;
  const auto program = space.write("delta.tp", delta_rule(400, "f32"));
  const auto outputs = space.path("out.safetensors");
  require_verdict(run(program, std::nullopt, outputs, space.options), Verdict::Pass);
  require_verdict(compare(program, std::nullopt, outputs, space.options), Verdict::Pass);

  const Tensor o = read_safetensors(outputs).tensors.at("o");
  std::vector<double> values(o.size());
  for (int64_t i = 0; i < o.size(); ++i) values[i] = o.value(i) + (i == 390 * 16 ? 0.01 : 0);
  write_safetensors(space.path("wrong.safetensors"), {{{"o", singles(o.shape(), values)}}});
  const ProgramReport report = compare(program, std::nullopt, space.path("wrong.safetensors"), space.options);
  require_verdict(report, Verdict::Fail);
  CHECK(detail(report.findings[0], "step") == "391");
}

TEST_CASE("a kernel's fault at a late step is found, and its case replays", "[state]") {
  Workspace space;
  const std::string program = R"(steps 3000
input x : f32[32] in [-1, 1]
state s : f32[32] = zeros
scratch count : i32[32] = zeros
next s = 0.5 * s + x
source "late.cu"
launch step<<<1, 32>>>(x, s, count)
)";
  const std::string kernel = R"(__global__ void step(const float* x, float* s, int* count) {
  const int i = threadIdx.x;
  s[i] = 0.5f * s[i] + (++count[i] == 2501 ? 0 : x[i]);
})";
  space.write("late.cu", kernel);
  const ProgramReport report = space.check(program);
  require_verdict(report, Verdict::Fail);
  CHECK(detail(report.findings[0], "step") == "2501");
  CHECK(read_safetensors(report.findings[0].case_path).tensors.at("x").shape() == Shape{2501, 32});

  space.write("test.cases/late.safetensors", read_file(report.findings[0].case_path));
  CHECK(contains(detail(space.check(program).findings.at(0), "input"), "late.safetensors"));
  space.write("late.cu", replaced(kernel, "2501", "-1"));
  require_verdict(space.check(program), Verdict::Pass);
}

TEST_CASE("a half record names what it loses, and counts what it flushes", "[record]") {
  Workspace space;
  const std::string program =
      "param w : f32[6] = [65519, 65520, -1e6, 2^-25, 1.0001 * 2^-25, 1e-9]\n"
      "input x : f32[6] in [-1, 1]\noutput y : f32 = x * w\n";
  require_verdict(space.check(program), Verdict::Pass);
  space.options.parsing.half_record = true;
  const ProgramReport report = space.check(program + "prove finite(y)");
  require_verdict(report, Verdict::Fail);
  CHECK(report.findings[0].kind == FindingKind::NonFinite);
  CHECK(contains(report.findings[0].message, "2 values of w would become infinite: w[1] = 65520, w[2] = -1"));
  CHECK(report.claims[0].status == Status::Refuted);
  CHECK(report.records.at(0).flushed == 2);
  CHECK(report.records.at(0).lost.size() == 2);

  const ProgramReport integers =
      space.check("param n : i32[3] = [-32768, 32767, 32768]\noutput y : i32 = n\nprove exact(y)");
  require_verdict(integers, Verdict::Fail);
  CHECK(contains(integers.findings[0].message, "1 value of n would not fit i16: n[2] = 32768"));
  CHECK(integers.claims[0].status == Status::Unknown);

  const ProgramReport ranged = space.check("param w : bf16[4] in [-1e5, 1e5]\noutput y : f32 = w");
  require_verdict(ranged, Verdict::Fail);
  CHECK(contains(detail(ranged.findings[0], "fix"), "range of w"));
}

TEST_CASE("a half record's rounding is error, for params alone", "[record]") {
  Workspace space;
  const ProgramReport report = space.check(
      "record half\nparam w : f32[256] in [1, 2]\ninput x : f32[4] in [1, 2]\noutput y : f32 = w\noutput z : f32 = x");
  CHECK(bound_in(report, "y").proved_error == 0x1p-11);
  CHECK(bound_in(report, "y").found_error > 0.99 * 0x1p-11);
  CHECK(bound_in(report, "z").proved_error == 0);

  // 1 + 2^-11 + 2^-30 is a tie once it is an f32, and then goes down to 1.
  const auto program = space.write("twice.tp", "record half\nparam w : f64 = 1 + 2^-11 + 2^-30\noutput y : f64 = w");
  require_verdict(run(program, std::nullopt, space.path("y.safetensors"), space.options), Verdict::Pass);
  CHECK(read_safetensors(space.path("y.safetensors")).tensors.at("y").value(0) == 1);
}

}  // namespace
}  // namespace tpcheck::test
