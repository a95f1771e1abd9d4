#include "bench/mutants/tolerances.h"

#include <algorithm>

#include "checkers/conform/evidence.h"
#include "checkers/witness/sizes.h"
#include "kernels/cuda/target.h"
#include "program/launch.h"
#include "reference/givens.h"

namespace tpcheck::bench {
namespace {

enum Tolerance : size_t { kAssertClose, kNmse, kTwice };

constexpr int64_t kMostSteps = 16;
constexpr double kDearestCase = 1e6;

// From torch.testing.assert_close, which has no default for fp8 or integers but equality.
double relative_tolerance(Scalar type) {
  return type == Scalar::F16 ? 1e-3 : type == Scalar::BF16 ? 1.6e-2 : type == Scalar::F32 ? 1.3e-6 : 0;
}

// From ggml's test-backend-ops.
double nmse_limit(const Program& program) {
  double limit = 1e-7;
  for (const Node& node : program.nodes) {
    const auto* normalize = std::get_if<op::Normalize>(&node.operation);
    if (normalize && normalize->kind == op::Normalize::Kind::Softmax) limit = std::max(limit, 1e-6);
    if (std::holds_alternative<op::Matmul>(node.operation) || std::holds_alternative<op::Attention>(node.operation))
      limit = 5e-4;
  }
  return limit;
}

// Tensors of one sign, such as gates, stay uniform in their range.
Program with_data(Program program, const Data& data) {
  for (TensorDecl& tensor : program.tensors) {
    if (!tensor.is_chosen() || tensor.role == Role::State || !is_float(tensor.type.type) || tensor.blocks) continue;
    const Range range = value_range(tensor, box_of(program.largest_sizes()));
    if (range.lo > -1 || range.hi < 1) continue;
    tensor.data = data;
    tensor.role = tensor.role == Role::Param && !program.steps ? Role::Input : tensor.role;
  }
  return program;
}

void append(std::vector<double>& values, const Tensor& tensor) {
  for (int64_t i = 0; i < tensor.size(); ++i) values.push_back(tensor.value(i));
}

Results ideal_of(const Program& program, const Case& input) {
  const std::vector<NodeId> nodes = result_nodes(program);
  Results results(nodes.size());
  reference::Ideal ideal(program, input, nodes, 0);
  for (int64_t step = 0; step < input.steps; ++step) {
    if (step > 0) ideal.advance(input.inputs_at(step));
    for (size_t i = 0; i < nodes.size(); ++i) append(results[i], ideal.values(nodes[i]).tensor);
  }
  return results;
}

}  // namespace

std::optional<Results> results_of(const Program& program, const Target& target, const Case& input) {
  const std::vector<NodeId> nodes = result_nodes(program);
  Results results(nodes.size());
  const std::unique_ptr<Run> run = target.start(input);
  for (int64_t step = 0; step < input.steps; ++step) {
    const RunResult result = run->step(input.new_inputs_at(step), Detail::Subjects);
    if (!result.findings.empty()) return std::nullopt;
    for (size_t i = 0; i < nodes.size(); ++i) append(results[i], result.values.at(nodes[i]));
  }
  return results;
}

// The baseline of the 2x rule is the built-in kernels, which take the operations one at a time as PyTorch would.
Tolerances::Tolerances(const Program& program, const Target& correct)
    : program_(program), with_data_{with_data(program, data::Normal{0, 1}), with_data(program, data::Uniform{-1, 1})} {
  for (const NodeId node : result_nodes(program)) types_.push_back(program.nodes[node].type);
  Program plain = program;
  plain.launches.clear();
  const std::unique_ptr<Target> baseline = make_cuda_target(plain, "sm_90");
  for (const int64_t size : {int64_t{4}, int64_t{77}, int64_t{1} << 30}) {
    const Sizes sizes = sizes_near(program, Sizes(program.dims.size(), size), kDearestCase);
    for (const size_t tolerance : {kAssertClose, kNmse, kTwice}) {
      Case input = reference::with_givens(program, data_case(with_data_[tolerance == kNmse], sizes, 0));
      input.steps = std::min(input.steps, kMostSteps);
      Test test = {tolerance, input, ideal_of(program, input)};
      const Results own = results_of(program, correct, input).value();
      const Results of_baseline = results_of(plain, *baseline, input).value();
      for (size_t i = 0; i < own.size(); ++i) {
        const double limit = std::array{1.0, nmse_limit(program), 2 * score(test, i, of_baseline[i])}[tolerance];
        const double needed = score(test, i, own[i]);
        widened_[tolerance] |= needed > limit;
        test.limits.push_back(needed > limit ? 2 * needed : limit);
      }
      tests_.push_back(std::move(test));
    }
  }
}

double Tolerances::score(const Test& test, size_t result, const std::vector<double>& values) const {
  const Scalar type = types_[result];
  double worst = 0;
  double squares = 0;
  double errors = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values[i])) return kInfinity;
    const double exact = test.ideal[result][i];
    const double wanted = test.tolerance == kTwice ? exact : round_to(exact, type, Direction::Nearest, true);
    const double error = std::abs(values[i] - wanted);
    worst = std::max(worst,
                     test.tolerance == kTwice ? error : error / (1e-5 + relative_tolerance(type) * std::abs(wanted)));
    squares += wanted * wanted;
    errors += error * error;
  }
  return test.tolerance != kNmse ? worst : errors == 0 ? 0 : errors / squares;
}

std::array<bool, 3> Tolerances::reject(const Target& target) const {
  std::array<bool, 3> rejects{};
  for (const Test& test : tests_) {
    const std::optional<Results> results = results_of(program_, target, test.input);
    if (!results) return {true, true, true};
    for (size_t i = 0; i < results->size(); ++i)
      rejects[test.tolerance] |= score(test, i, (*results)[i]) > test.limits[i];
  }
  return rejects;
}

}  // namespace tpcheck::bench
