#pragma once

#include <fmt/format.h>

#include <cmath>
#include <map>
#include <string>

#include "data/for_each_value.h"
#include "kernels/cuda/target.h"
#include "kernels/rdu/target.h"
#include "program/parser.h"
#include "tests/support/test.h"

namespace tpcheck::test {

struct TrialOptions {
  std::string target = "sm_90";
  std::map<std::string, Tensor> inputs;  // Replace the program's data.
  std::filesystem::path path = "trial.tp";
  uint64_t choice_seed = 0;
  std::optional<Rdu> rdu;  // In place of the target.
};

// One run of a program at its largest sizes.
struct Trial {
  explicit Trial(const std::string& text, const TrialOptions& options = {})
      : program(parse_program(text, options.path)), input(data_case(program, program.largest_sizes(), 1)) {
    for (const auto& [name, tensor] : options.inputs) input.values.at(program.find_tensor(name).value()) = tensor;
    input.choice_seed = options.choice_seed;
    result =
        (options.rdu ? make_rdu_target(program, *options.rdu) : make_cuda_target(program, options.target))->run(input);
  }

  // A named tensor: what the kernels were given, or what they computed.
  const Tensor& operator[](const std::string& name) const {
    if (!result.findings.empty()) FAIL(to_string(result.findings[0].source) << ": " << result.findings[0].message);
    const int index = program.find_tensor(name).value();
    return input.values.contains(index) ? input.values.at(index) : result.values.at(program.tensors[index].node);
  }

  Program program;
  Case input;
  RunResult result;
};

inline Tensor vector_of(Scalar type, const std::vector<double>& values) {
  return Tensor::rounded(type, {std::ssize(values)}, values);
}

inline Tensor i64_vector(const std::vector<int64_t>& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return {Scalar::I64, {std::ssize(values)}, {bytes.begin(), bytes.end()}};
}

// Requires |got - wanted| <= absolute + relative * |wanted| at each element. NaN matches only NaN.
inline void require_close(const Tensor& got, const std::vector<double>& wanted, double relative = 0,
                          double absolute = 0) {
  REQUIRE(got.size() == std::ssize(wanted));
  for (int64_t i = 0; i < got.size(); ++i) {
    const double value = got.value(i);
    if (value == wanted[i] || (std::isnan(value) && std::isnan(wanted[i]))) continue;
    if (std::isfinite(wanted[i]) && std::abs(value - wanted[i]) <= absolute + relative * std::abs(wanted[i])) continue;
    FAIL(fmt::format("element {} is {}, not {}", to_string(coordinates(got.shape(), i)), value, wanted[i]));
  }
}

// The values of `tensor` over `shape`, where `source` maps the coordinates of each place to those of its element.
template <class Source>
std::vector<double> rearranged(const Tensor& tensor, const Shape& shape, Source source) {
  std::vector<double> values(element_count(shape));
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const Shape from = source(coordinates(shape, i));
    int64_t index = 0;
    for (size_t axis = 0; axis < from.size(); ++axis) index = index * tensor.shape()[axis] + from[axis];
    values[i] = tensor.value(index);
  }
  return values;
}

inline std::vector<double> broadcast(const Tensor& tensor, const Shape& shape) {
  return rearranged(tensor, shape, [&](const Shape& at) {
    Shape from(at.end() - std::ssize(tensor.shape()), at.end());
    for (size_t axis = 0; axis < from.size(); ++axis) from[axis] %= tensor.shape()[axis];
    return from;
  });
}

}  // namespace tpcheck::test
