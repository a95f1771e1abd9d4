// The programs of corpus/bugs. Their repaired forms are checked with the rest of the corpus.
#include <cmath>

#include "data/encoded.h"
#include "data/safetensors.h"
#include "kernels/cuda/target.h"
#include "reference/givens.h"
#include "tests/checkers/commands/workspace.h"

namespace tpcheck::test {
namespace {

using Values = std::vector<double>;

struct Bug {
  std::string name;
  FindingKind kind;
  std::string line;   // Part of the line that the finding points to.
  std::string cause;  // Part of its cause.
  // An input that shows it. A short list of values ends by repeating its last.
  Sizes sizes;
  std::map<std::string, Values> inputs;
  Values wrong;  // The first values of the result.
  Values right;
  int64_t steps = 1;
};

constexpr auto kOutside = FindingKind::OutsidePlan;
constexpr auto kNonFinite = FindingKind::NonFinite;

std::vector<Bug> bugs() {
  return {
      {"01_f16_accumulator",
       kOutside,
       "__half(sum)",
       "`acc = f16`",
       {64, 32},
       {{"q", {0}}, {"k", {0}}, {"v", {1024}}},
       {kInfinity},
       {1024}},
      {"02_block_sum",
       kNonFinite,
       "input x",
       "overflow its f16 field",
       {1, 32},
       {{"x", {2048}}},
       {-kInfinity},
       {16384}},
      {"03_infinite_scale",
       kNonFinite,
       "448 / largest",
       "first infinity",
       {2},
       {{"x", {0x1p-120, 0}}},
       {0, kNaN},
       {7.5232e-37, 0}},
      {"04_bf16_angle",
       kOutside,
       "__nv_bfloat16(angle)",
       "rounds to bf16",
       {1, 64},
       {{"x", {1, 0}}, {"position", {257}}},
       {-0.0398},
       {0.8193}},
      {"05_unsaturated_cast",
       kNonFinite,
       "e4m3(sat)",
       "`e4m3` in place of `e4m3(sat)`",
       {1},
       {{"x", {466}}, {"scale", {1}}},
       {kNaN},
       {448}},
      {"06_bf16_state",
       kOutside,
       "__nv_bfloat16(next)",
       "passes with `bf16(a * h + x)`",
       {1},
       {{"a", {0.999}}, {"x", {0}}, {"h", {1}}},
       {1},
       {0.3677},
       1000},
      {"07_rounded_gate",
       kOutside,
       "__nv_bfloat16(beta)",
       "passes with `beta : bf16`",
       {1},
       {{"v", {0}}, {"b", {6.25}}, {"h", {1}}},
       {0},
       {0.001927}},
      {"08_masked_row",
       kNonFinite,
       "- top",
       "first NaN",
       {1, 2, 32},
       {{"q", {1}}, {"k", {1}}, {"v", {1, 2}}, {"visible", {0}}},
       {kNaN},
       {0}},
      {"09_unshifted_softmax",
       kNonFinite,
       "expf(x[i] - top)",
       "first infinity",
       {1, 2},
       {{"x", {88, 89}}},
       {0, kNaN},
       {0.2689, 0.7311}},
      {"10_one_pass_variance",
       kOutside,
       "layernorm",
       "no precision explains it",
       {1, 2},
       {{"x", {4096, 4097}}},
       {-158.1, 158.1},
       {-0.99998, 0.99998}},
      {"11_softplus_overflow", kNonFinite, "logf(1 + expf", "first infinity", {1}, {{"x", {89}}}, {kInfinity}, {89}},
      {"12_index_overflow", FindingKind::OutOfBounds, "x[i]", "wraps at 32 bits"},
      {"13_infinite_maximum",
       kNonFinite,
       "top - next",
       "first NaN",
       {4},
       {{"logits", {0}}, {"kept", {0, 0, 1}}, {"best", {3}}},
       {kNaN, kNaN, kNaN, kNaN},
       {0, 0, 0.5, 0.5}},
      {"14_f16_square", kOutside, "__hmul", "mul.f16", {1, 2}, {{"x", {256, 1}}}, {0, 0}, {1.4142, 0.005524}},
      {"15_unused_slots",
       kNonFinite,
       "sum += p",
       "NaN from memory",
       {2, 32},
       {{"q", {1}}, {"keys", {1}}, {"values", {0.5}}, {"length", {1}}},
       {kNaN},
       {0.5}},
      {"16_fused_exponent",
       kNonFinite,
       "exp2f",
       "first infinity",
       {1, 64},
       {{"q", {133120}}, {"k", {133120}}, {"v", {133120}}},
       {kNaN},
       {133120}},
  };
}

std::filesystem::path path_of_bug(const std::string& form, const std::string& name) {
  return source_dir() / "corpus" / "bugs" / form / (name + ".tp");
}

std::string line_at(const Location& location) {
  std::istringstream text(read_file(location.file));
  std::string line;
  for (int i = 0; i < location.line; ++i) std::getline(text, line);
  return line;
}

// Every value is 0.25: a scale of 1/16 times the code 12, less 0.5.
Tensor quarters(const Shape& shape) {
  const Tensor header = Tensor::rounded(Scalar::F16, {2}, Values{0.0625, -0.5});
  std::vector<std::byte> bytes(header.bytes().begin(), header.bytes().end());
  bytes.resize(20, std::byte{0xcc});
  return decoded(BlockFormat::Q4_1, shape, Tensor(Scalar::U8, {1, 20}, bytes));
}

Tensor result_of(const Bug& bug, const std::string& form) {
  const Program program = load_program(path_of_bug(form, bug.name));
  Case input = constant_part(program, bug.sizes);
  for (int index = 0; index < std::ssize(program.tensors); ++index) {
    const TensorDecl& tensor = program.tensors[index];
    if (!tensor.is_chosen()) continue;
    const Shape shape = shape_at(tensor.shape, bug.sizes);
    Values values = tensor.blocks ? Values{0} : bug.inputs.at(tensor.name);
    values.resize(element_count(shape), values.back());
    input.values[index] = tensor.blocks ? quarters(shape) : Tensor::rounded(tensor.type.type, shape, values);
  }
  const std::unique_ptr<Target> target = make_cuda_target(program, "sm_90");
  const std::unique_ptr<Run> run = target->start(reference::with_givens(program, input));
  RunResult result;
  for (int64_t step = 0; step < bug.steps; ++step) result = run->step({}, Detail::Subjects);
  return result.values.at(std::ranges::find_if(program.tensors, &TensorDecl::is_result)->node);
}

void require_values(const Tensor& values, const Values& wanted) {
  for (int64_t i = 0; i < std::ssize(wanted); ++i) {
    const double value = values.value(i);
    INFO("element " << i << " is " << value << ", and should be " << wanted[i]);
    const double tolerance = std::max(2e-4, power_of_two(-format_of(values.type()).precision)) * std::abs(wanted[i]);
    CHECK((std::isfinite(wanted[i]) ? std::abs(value - wanted[i]) <= tolerance
                                    : value == wanted[i] || (std::isnan(value) && std::isnan(wanted[i]))));
  }
}

TEST_CASE("check fails each faulty kernel, with a small case and a cause", "[bugs]") {
  const Bug bug = GENERATE(from_range(bugs()));
  INFO(bug.name);
  const Workspace space;
  const Finding finding = only_finding(check({path_of_bug("faulty", bug.name)}, space.options).at(0));
  INFO(detail(finding, "cause"));
  CHECK(name_of(finding.kind) == name_of(bug.kind));
  CHECK(contains(line_at(finding.source), bug.line));
  CHECK(contains(detail(finding, "cause"), bug.cause));
  for (const auto& entry : read_safetensors(finding.case_path).tensors) CHECK(entry.second.size() <= 64);
}

TEST_CASE("each bug's input gives the wrong value, and the right one once repaired", "[bugs]") {
  const Bug bug = GENERATE(filter([](const Bug& one) { return !one.sizes.empty(); }, from_range(bugs())));
  INFO(bug.name);
  require_values(result_of(bug, "faulty"), bug.wrong);
  require_values(result_of(bug, "repaired"), bug.right);
}

TEST_CASE("row 65536 of 32768 elements starts at 2^31, and not at -2^31", "[bugs]") {
  const auto run = [](const std::string& form) {
    const Program program = load_program(path_of_bug(form, "12_index_overflow"));
    Case input = constant_part(program, {1, 1});
    input.values[0] = Tensor::rounded(Scalar::BF16, {1, 1}, Values{1});
    input.far_sizes = {65537, 32768};
    return make_cuda_target(program, "sm_90")->run(input);
  };
  CHECK(contains(run("faulty").findings.at(0).message, "at offset -4294967296 of x"));
  const RunResult repaired = run("repaired");
  CHECK(repaired.findings.empty());
  CHECK_FALSE(contains(repaired.far_remark, "not run"));
}

TEST_CASE("a folder with .tpcheck-skip is checked only when it is named", "[bugs]") {
  Workspace space;
  space.write("good.tp", "input x : f32 in [0, 1]\noutput y : f32 = x + 1\n");
  space.write("bad/bad.tp", "input x : f32 in [0, 1]\noutput y : bf16 = x\nprove exact(y)\n");
  space.write("bad/.tpcheck-skip", "");
  CHECK(check({space.path("")}, space.options).size() == 1);
  require_verdict(check({space.path("bad")}, space.options).at(0), Verdict::Fail);
}

}  // namespace
}  // namespace tpcheck::test
