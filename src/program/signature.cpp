#include "program/signature.h"

#include <algorithm>
#include <array>

#include "core/error.h"
#include "core/overloaded.h"

namespace tpcheck {
namespace {

using op::Function;
using Reduction = op::Reduce::Kind;
using Norm = op::Normalize::Kind;

constexpr std::string_view kUnary = "x";
constexpr std::string_view kBinary = "a, b";
constexpr std::string_view kExtreme = "x, axis = -1, keepdims = false";
constexpr std::string_view kTotal =
    "x, axis = -1, keepdims = false, acc = f32, order = any, partials = None, products = None";
constexpr std::string_view kSum =
    "x, axis = -1, keepdims = false, acc = f32, order = any, partials = None, products = None, chunk = None";
constexpr std::string_view kScan =
    "x, axis = -1, acc = f32, order = any, partials = None, products = None, chunk = None";
constexpr std::string_view kSoftmax =
    "x, axis = -1, acc = f32, order = any, partials = None, products = None, empty = zeros";
constexpr std::string_view kNorm = "x, eps, acc = f32, order = any, partials = None, products = None";

constexpr auto kSignatures = std::to_array<Signature>({
    {"or", Function::Or, kBinary, kOrPrecedence},
    {"and", Function::And, kBinary, kAndPrecedence},
    {"not", Function::Not, kUnary, kNotPrecedence},
    {"<", Function::Less, kBinary, kComparisonPrecedence},
    {"<=", Function::LessEqual, kBinary, kComparisonPrecedence},
    {"==", Function::Equal, kBinary, kComparisonPrecedence},
    {"!=", Function::NotEqual, kBinary, kComparisonPrecedence},
    {"+", Function::Add, kBinary, kSumPrecedence},
    {"-", Function::Subtract, kBinary, kSumPrecedence},
    {"*", Function::Multiply, kBinary, kProductPrecedence},
    {"/", Function::Divide, kBinary, kProductPrecedence},
    {"//", Function::FloorDivide, kBinary, kProductPrecedence},
    {"%", Function::Modulo, kBinary, kProductPrecedence},
    {"-", Function::Negate, kUnary, kSignPrecedence},
    {"^", Function::Power, kBinary, kPowerPrecedence},

    {"where", Function::Where, "condition, a, b"},
    {"abs", Function::Abs, kUnary},
    {"min", Function::Min, kBinary},
    {"max", Function::Max, kBinary},
    {"clamp", Form::Clamp, "x, lo = None, hi = None"},
    {"round", Function::Round, kUnary},
    {"floor", Function::Floor, kUnary},
    {"ceil", Function::Ceil, kUnary},
    {"sqrt", Function::Sqrt, kUnary},
    {"rsqrt", Function::Rsqrt, kUnary},
    {"exp", Function::Exp, kUnary},
    {"log", Function::Log, kUnary},
    {"log2", Function::Log2, kUnary},
    {"tanh", Function::Tanh, kUnary},
    {"sigmoid", Function::Sigmoid, kUnary},
    {"erf", Function::Erf, kUnary},
    {"sin", Function::Sin, kUnary},
    {"cos", Function::Cos, kUnary},
    {"silu", Function::Silu, kUnary},
    {"softplus", Function::Softplus, kUnary},
    {"gelu", Function::Gelu, "x, approximate = none"},
    {"gelu", Function::GeluTanh, "x, approximate = tanh"},

    {"sum", Reduction::Sum, kSum},
    {"mean", Reduction::Mean, kSum},
    {"amax", Reduction::Max, kExtreme},
    {"amin", Reduction::Min, kExtreme},
    {"cumsum", Reduction::CumulativeSum, kScan},
    {"logsumexp", Reduction::LogSumExp, kTotal},
    {"matmul", Form::Matmul, "a, b, acc = f32, order = any, partials = None, products = None, chunk = None"},

    {"transpose", Form::Transpose, "a, axes = None"},
    {"reshape", Form::Reshape, "a, shape"},
    {"concat", Form::Concat, "tensors, axis = -1"},
    {"repeat", Form::Repeat, "a, repeats, axis = -1"},
    {"iota", Form::Iota, "n"},
    {"gather", Form::Gather, "a, index, axis = 0"},
    {"topk", Form::TopK, "x, k, axis = -1, indices = false"},

    {"softmax", Norm::Softmax, kSoftmax},
    {"log_softmax", Norm::LogSoftmax, kSoftmax},
    {"rmsnorm", Norm::RmsNorm, kNorm},
    {"layernorm", Norm::LayerNorm, kNorm},
    {"l2norm", Norm::L2Norm, kNorm},

    {"quant", Form::Quant, "x, format = None, words = None, scale = None"},
    {"attention", Form::Attention,
     "q, k, v, scale = None, causal = false, mask = None, probs = f32, acc = f32, order = any, partials = None, "
     "products = None, chunk = None, empty = zeros"},
    {"rope", Form::Rope, "x, position, base = 10000, interleaved = false"},
});

template <class Predicate>
const Signature* find_row(Predicate matches) {
  const auto* row = std::find_if(kSignatures.begin(), kSignatures.end(), matches);
  return row == kSignatures.end() ? nullptr : row;
}

std::string name_of_meaning(Meaning meaning) { return std::string(signature_of(meaning).name); }

}  // namespace

const Signature& signature_of(Meaning meaning) {
  const Signature* signature = find_row([&](const Signature& row) { return row.meaning == meaning; });
  TPCHECK_ASSERT(signature != nullptr);
  return *signature;
}

const Signature* find_function(std::string_view name) {
  return find_row([&](const Signature& row) { return row.name == name && row.precedence == kAtomPrecedence; });
}

const Signature* find_operator(std::string_view symbol, bool prefix) {
  return find_row([&](const Signature& row) {
    return row.precedence != kAtomPrecedence && row.name == symbol && (row.parameters == kUnary) == prefix;
  });
}

std::vector<std::string> function_names() {
  std::vector<std::string> names;
  for (const Signature& row : kSignatures) {
    if (row.precedence == kAtomPrecedence) names.emplace_back(row.name);
  }
  return names;
}

bool gives_bool(Function function) { return signature_of(function).precedence <= kComparisonPrecedence; }

bool keeps_integers(Function function) {
  switch (function) {
    case Function::Negate:
    case Function::Abs:
    case Function::Round:
    case Function::Floor:
    case Function::Ceil:
    case Function::Add:
    case Function::Subtract:
    case Function::Multiply:
    case Function::FloorDivide:
    case Function::Modulo:
    case Function::Power:
    case Function::Min:
    case Function::Max:
    case Function::Where: return true;
    default: return false;
  }
}

std::string name_of(const Operation& operation) {
  return std::visit(
      Overloaded{
          [](const op::Leaf&) { return std::string("input"); },
          [](const op::Literal&) { return std::string("literal"); },
          [](const op::DimValue&) { return std::string("dim"); },
          [](const op::Slice&) { return std::string("slice"); },
          [](const op::Convert& convert) { return to_string(convert.rounding); },
          [](const op::Quantize& quantize) {
            return std::string(quantize.use == op::Quantize::Use::Touch ? "quant" : name_of(quantize.encoding));
          },
          [](const op::Attention&) { return name_of_meaning(Form::Attention); },
          [](const op::Rope&) { return name_of_meaning(Form::Rope); },
          [](const op::Elementwise& elementwise) { return name_of_meaning(elementwise.function); },
          [](const op::Reduce& reduce) { return name_of_meaning(reduce.kind); },
          [](const op::Normalize& normalize) { return name_of_meaning(normalize.kind); },
          [](const op::Iota&) { return name_of_meaning(Form::Iota); },
          [](const op::Matmul&) { return name_of_meaning(Form::Matmul); },
          [](const op::Transpose&) { return name_of_meaning(Form::Transpose); },
          [](const op::Reshape&) { return name_of_meaning(Form::Reshape); },
          [](const op::Concat&) { return name_of_meaning(Form::Concat); },
          [](const op::Repeat&) { return name_of_meaning(Form::Repeat); },
          [](const op::Gather&) { return name_of_meaning(Form::Gather); },
          [](const op::TopK&) { return name_of_meaning(Form::TopK); },
      },
      operation);
}

}  // namespace tpcheck
