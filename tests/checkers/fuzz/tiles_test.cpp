// Large cases are computed and judged in tiles, which must change nothing.
#include <fmt/core.h>
#include <tbb/global_control.h>

#include "checkers/fuzz/trial.h"
#include "checkers/witness/cost.h"
#include "program/parser.h"
#include "reference/evaluate.h"
#include "reference/walk.h"
#include "tests/support/test.h"

namespace tpcheck::test {
namespace {

Program program_of(const std::string& lines) {
  return parse_program(
      "input x : bf16[3, 50, 131] in [-4, 4]\ninput z : bf16[3, 50, 131] in [-4, 4]\ninput w : bf16[131] in [-1, 1]\n"
      "input m : bf16[131, 131] in [-1, 1]\ninput s : bf16[50, 1] in [1, 2]\n" +
          lines,
      "t.tp");
}

Grid<Enclosure> ideal_in_full(const Program& program, const Case& input, NodeId id) {
  const auto value_of = [&](NodeId own, const auto& values) {
    const Node& node = program.nodes[own];
    const auto* leaf = std::get_if<op::Leaf>(&node.operation);
    return leaf ? reference::enclose(input.values.at(leaf->tensor))
                : reference::evaluate(program, node, operands_of(node, values), {});
  };
  return walk<Grid<Enclosure>>(program, {id}, value_of).at(id);
}

struct Judged {
  Judged(const std::string& lines) : program(program_of(lines)), input(data_case(program, {}, 1)) {
    for (const NodeId id : result_nodes(program)) {
      const Grid<Enclosure> ideal = ideal_in_full(program, input, id);
      computed[id] = Tensor::rounded(program.nodes[id].type, ideal.shape(), reference::representatives(ideal));
    }
  }

  void move(int64_t index, double distance) {
    Tensor& y = computed.at(last);
    std::vector<double> values(y.size());
    for (int64_t i = 0; i < y.size(); ++i) values[i] = y.value(i) + (i == index ? distance : 0);
    y = Tensor::rounded(y.type(), y.shape(), values);
  }

  Judgement judgement(bool in_tiles, const std::optional<WrongElement>& only_around = std::nullopt) const {
    Plan plan(program, Kernels::Any);
    plan.vectors = in_tiles;
    reference::Ideal ideal(program, input, {}, -1);
    return judge({plan, input, computed, ideal, {}}, only_around);
  }

  Program program;
  Case input;
  NodeId last = program.tensors.back().node;
  std::map<NodeId, Tensor> computed;
};

std::string detail(const Judgement& judgement, const std::string& name) {
  for (const auto& [key, text] : judgement.findings.at(0).details) {
    if (key == name) return text;
  }
  return {};
}

TEST_CASE("tiles give the ideal and the judgement of the whole", "[fuzz]") {
  const std::string lines = GENERATE(
      "output y : bf16 = rmsnorm(x, eps = 1e-5) * (1 + w)", "output y : f32 = silu(x) * z / s",
      "output y : f32 = x - mean(x, axis = 1, keepdims = true)", "output y : f32 = sum(x * z, axis = 0)",
      "output y : f32 = x * rsqrt(mean(x ^ 2, keepdims = true) + 1e-5)", "output y : f32 = matmul(x, transpose(m)) + w",
      "output y : f32 = x + matmul(x, m)", "output y : f32 = matmul(gelu(matmul(x, m)), m) - z",
      "output y : f32 = matmul(m, m) + transpose(m)", "output y : f32 = matmul(x, transpose(z))",
      "output y : f32 = sum(w / 3) + x", "p : bf16 = softmax(where(z > -3, x, -inf))\noutput y : f32 = p * w",
      "output y : f32 = reshape(cumsum(x), [150, 131]) * w", "output y : f32 = transpose(x) * 3",
      "output h : bf16 = x + z\noutput y : bf16 = layernorm(h, eps = 1e-5)",
      "output y : f32 = x[:, :, 1:] * z[:, :, :-1]", "output y : i32 = x > z");
  INFO(lines);
  Judged judged(lines);
  const Grid<Enclosure> whole = ideal_in_full(judged.program, judged.input, judged.last);
  const Grid<Enclosure> tiled = reference::evaluate(judged.program, judged.input, {judged.last}).at(judged.last);
  REQUIRE(tiled.shape() == whole.shape());
  CHECK(std::ranges::equal(tiled.cells(), whole.cells(),
                           [](const Enclosure& a, const Enclosure& b) { return overlap(a, b) && a.hi - a.lo < 1e-8; }));

  const Judgement right = judged.judgement(true);
  const Sharpness sharpness = right.sharpness.at(judged.last);
  const Sharpness wanted = judged.judgement(false).sharpness.at(judged.last);
  CHECK(right.findings.empty());
  CHECK(std::pair(sharpness.values, sharpness.sharp) == std::pair(wanted.values, wanted.sharp));
  CHECK(std::abs(sharpness.pinned - wanted.pinned) <= wanted.values / 1000);
  CHECK(std::abs(sharpness.width - wanted.width) <= wanted.width / 100);

  judged.move(whole.size() / 3, 2);
  judged.move(whole.size() - 1, -8);
  const Judgement wrong = judged.judgement(true);
  REQUIRE(wrong.wrong);
  CHECK(wrong.wrong->index == whole.size() / 3);
  CHECK(detail(wrong, "wrong").starts_with(fmt::format("2 of {} elements; the farthest is y[", whole.size())));
  const tbb::global_control one_thread(tbb::global_control::max_allowed_parallelism, 1);
  const Judgement alone = judged.judgement(true);
  CHECK(alone.findings[0].details == wrong.findings[0].details);
  CHECK(std::pair(alone.nearness, alone.sharpness.at(judged.last).width) ==
        std::pair(wrong.nearness, wrong.sharpness.at(judged.last).width));
}

TEST_CASE("a finding says how far off a value is, and one tile can be judged alone", "[fuzz]") {
  Judged judged("output y : bf16 = x * 0 + 1");
  judged.move(5, 0x1p-7);
  judged.move(19000, 0.25);
  const Judgement all = judged.judgement(true);
  CHECK(detail(all, "off by") == "0.00781 (1 step of bf16)");
  CHECK(detail(all, "wrong") == "2 of 19650 elements; the farthest is y[2, 45, 5], off by 0.25 (32 steps of bf16)");
  const Judgement part = judged.judgement(true, WrongElement{judged.last, 19000});
  CHECK(part.wrong.value().index == 19000);
  CHECK(part.share < 0.5);
  CHECK(judged.judgement(true, WrongElement{judged.last, 9000}).within_plan);
}

TEST_CASE("an overflow is a fault of the ranges in tiles too, and behind a mask", "[fuzz]") {
  Judged judged("t : f16 = where(z > -3, x * 3e4, -inf)\noutput y : f32 = max(t, 0)");
  const Tensor& y = judged.computed.at(judged.last);
  std::vector<double> values(y.size());
  for (int64_t i = 0; i < y.size(); ++i) values[i] = y.value(i) > 7e4 ? kInfinity : y.value(i);
  judged.computed[judged.last] = Tensor::rounded(Scalar::F32, y.shape(), values);
  const Plan plan(judged.program, Kernels::Any);
  reference::Ideal ideal(judged.program, judged.input, {judged.last}, 1000);
  const Judgement judgement = judge({plan, judged.input, judged.computed, ideal, {}});
  CHECK(judgement.within_plan);
  CHECK(judgement.findings.at(0).kind == FindingKind::NonFinite);
}

TEST_CASE("the reference's values agree with and without a grid", "[fuzz]") {
  const Judged judged(GENERATE("output y : f32 = softmax(x) * w", "output y : f32 = matmul(x, m)",
                               "output y : f32 = log(x)", "output y : f32 = x[:, ::2] / 3",
                               "output y : f32 = (x / 3 + 1e20) - 1e20"));
  const auto values = [&](const std::vector<NodeId>& nodes) {
    return reference::Ideal(judged.program, judged.input, nodes, 0).values(judged.last).tensor;
  };
  const Tensor plain = values({});
  const Tensor enclosed = values({judged.last});
  REQUIRE(plain.shape() == enclosed.shape());
  // Strips and intervals round in different places, so the last few of f64's bits may differ.
  const auto agrees = [&](int64_t i) {
    const double a = plain.value(i);
    const double b = enclosed.value(i);
    return a == b || std::abs(a - b) <= 0x1p-44 * std::abs(b) || (std::isnan(a) && std::isnan(b));
  };
  for (int64_t i = 0; i < plain.size(); ++i) REQUIRE(agrees(i));
}

TEST_CASE("a result that is judged in tiles may be larger than a run can hold", "[fuzz]") {
  const auto program = [](const std::string& expression) {
    return parse_program("input x : bf16[8192, 16384]\noutput y : bf16 = " + expression, "t.tp");
  };
  CHECK_THROWS_AS(require_runnable(program("softmax(x * 2)"), {}, 1), Unsupported);
  CHECK_NOTHROW(require_judgeable(program("softmax(x * 2)"), {}));
  CHECK_THROWS_AS(require_judgeable(program("x[::-1]"), {}), Unsupported);
  CHECK_THROWS_AS(require_judgeable(program("softmax(reshape(x, [-1]))"), {}), Unsupported);
}

// Its first run is wrong, and all later ones are right.
struct FlakyTarget final : Target {
  struct Once final : Run {
    explicit Once(std::map<NodeId, Tensor> values) : values(std::move(values)) {}
    RunResult step(const std::map<int, Tensor>&, Detail) override { return {.values = values}; }

    std::map<NodeId, Tensor> values;
  };

  std::unique_ptr<Run> start(const Case&) const override { return std::make_unique<Once>(runs++ == 0 ? wrong : right); }

  std::map<NodeId, Tensor> right, wrong;
  mutable int runs = 0;
};

TEST_CASE("a wrong result is reported with its ideal, though the kernel would not give it again", "[fuzz]") {
  Judged judged("output y : f32 = x * 0 + 1");
  FlakyTarget target;
  target.right = judged.computed;
  judged.move(3, 1);
  target.wrong = judged.computed;
  const Trial trial = assess(Plan(judged.program, Kernels::Any), target, judged.input, {.needs_errors = false});
  CHECK(trial.judgement.wrong.value().index == 3);
  CHECK(detail(trial.judgement, "ideal") == "1");
  CHECK(std::pair(target.runs, trial.judgement.findings.size()) == std::pair(1, size_t{1}));
}

}  // namespace
}  // namespace tpcheck::test
