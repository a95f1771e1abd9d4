#include "program/data_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "program/algebra.h"
#include "program/case.h"
#include "program/unbuilt.h"
#include "program/values.h"

namespace tpcheck {
namespace {

std::vector<Formula> range_ends(const TensorDecl& tensor) {
  return tensor.range ? std::vector{tensor.range->lo, tensor.range->hi} : std::vector<Formula>();
}

// Of values that are not NaN.
Range span_of(const Tensor& values) {
  Range span = {kInfinity, -kInfinity};
  const int64_t count = values.size();
  for (int64_t i = 0; i < count; ++i) {
    const double x = values.value(i);
    span = {std::min(span.lo, x), std::max(span.hi, x)};
  }
  return span;
}

// Whether rounding to the type turns `x` into something that does not stand for it.
bool overflows(double x, const Rounding& rounding) {
  const Format& format = format_of(rounding.type);
  if (rounding.saturate || (std::isinf(x) && format.has_infinity)) return false;
  if (rounding.mode != Rounding::Mode::Stochastic) x = round_unbounded(x, rounding.type, direction_of(rounding));
  return x < format.lowest || x > format.highest;
}

std::string overflow_cause(const std::string& subject, Scalar type) {
  return fmt::format("{} overflows {}, which holds {} to {}", subject, name_of(type), format_of(type).lowest,
                     format_of(type).highest);
}

}  // namespace

void DataReader::name_checkpoint(const std::filesystem::path& path, const Location& location) {
  if (named_at_) throw InputError(location, fmt::format("the checkpoint is already named on line {}", named_at_->line));
  named_at_ = location;
  if (!path_) path_ = path;
}

void DataReader::read(const Expr& expr, TensorDecl& tensor) {
  tensor.data = data(expr, tensor);
  // Random data is clipped.
  if (!std::holds_alternative<data::Uniform>(*tensor.data) && !std::holds_alternative<data::Normal>(*tensor.data))
    check_values(tensor, expr.location);
}

void DataReader::check_values(TensorDecl& tensor, const Location& location) const {
  // One element stands for all those of a constant.
  TensorDecl sample = tensor;
  if (std::holds_alternative<data::Constant>(*tensor.data)) sample.shape.clear();
  const Tensor values = data_values(sample, sizes_.smallest(), 0);
  const Range span = span_of(values);
  if (!tensor.range && !tensor.varies() && (std::isinf(span.lo) || std::isinf(span.hi))) {
    const Formula infinity = literal_formula("inf");
    tensor.range = {formula_of(op::Function::Negate, {infinity}), infinity};
  }
  if (!tensor.range && std::isfinite(span.lo) && std::isfinite(span.hi)) return;

  const auto inside = [&](const SizeBox& box) {
    return tensor.range && tensor.range->lo.range(box).hi <= span.lo && span.hi <= tensor.range->hi.range(box).lo;
  };
  const auto sizes = sizes_.counterexample(range_ends(tensor), inside);
  const auto index = sizes ? first_outside(values, value_range(tensor, box_of(*sizes))) : std::nullopt;
  if (!index) return;
  throw InputError(location,
                   fmt::format("the data gives `{}` the {} value {}, outside {}{}",
                               element_name(tensor.name, values.shape(), *index), name_of(tensor.type.type),
                               values.value(*index), range_name(tensor), sizes_.when(range_ends(tensor), *sizes)));
}

Data DataReader::data(const Expr& expr, const TensorDecl& tensor) {
  if (expr.is_name("zeros")) return data::Constant{};
  if (expr.kind == Expr::Kind::List) return list(expr, tensor);
  if (expr.is_call("uniform") || expr.is_call("normal")) return random(expr, tensor);
  if (expr.is_call("load")) return load(expr, tensor);
  if (expr.kind == Expr::Kind::Call) refuse_unbuilt(Place::Function, expr.text, expr.location);
  if (!scope_.is_formula(expr))
    throw InputError(expr.location,
                     "data is a number, a list, zeros, uniform(lo, hi), normal(mean, sd) or load(\"NAME\")");
  return data::Constant{number(expr, tensor)};
}

Number DataReader::number(const Expr& expr, const TensorDecl& tensor) const {
  Number value = scope_.fixed_number(expr);
  const Scalar type = tensor.type.type;
  const auto subject = [&] { return fmt::format("`{}`", scope_.formula(expr).text()); };
  const bool past_doubles = std::isinf(value.nearest) && value.lo != value.hi && !tensor.type.saturate;
  // The largest values of i64 are nearest to 2^63, which it lacks.
  if (past_doubles || overflows(type == Scalar::I64 ? value.lo : value.nearest, tensor.type))
    throw InputError(expr.location, overflow_cause(subject(), type));
  if (!is_float(type) && tensor.type == Rounding{type} &&
      (value.ratio.empty() || value.ratio.find('/') != std::string::npos))
    throw InputError(expr.location, fmt::format("{} is not an integer, as {} needs", subject(), name_of(type)));
  return value;
}

Data DataReader::random(const Expr& call, const TensorDecl& tensor) const {
  const bool normal = call.text == "normal";
  const Arguments arguments(call, normal ? "mean, sd" : "lo, hi");
  const double first = scope_.fixed_number(arguments[0]).nearest;
  const double second = scope_.fixed_number(arguments[1]).nearest;
  if (!std::isfinite(first) || !std::isfinite(second))
    throw InputError(call.location, fmt::format("`{}` needs finite numbers", call.text));
  if (normal) {
    if (second < 0) throw InputError(arguments[1].location, "a standard deviation cannot be negative");
    return data::Normal{first, second};
  }
  if (first > second)
    throw InputError(call.location, fmt::format("the range of uniform({}, {}) is empty", first, second));
  // Clipping would leave one value, which is never what was meant.
  const Format& format = format_of(tensor.type.type);
  const auto overlaps = [&](const SizeBox& box) {
    return !tensor.range ||
           (tensor.range->lo.inner_range(box).hi <= second && tensor.range->hi.inner_range(box).lo >= first);
  };
  if (first > format.highest || second < format.lowest || sizes_.counterexample(range_ends(tensor), overlaps))
    throw InputError(call.location, fmt::format("the data of `{}`, uniform({}, {}), lies outside {}", tensor.name,
                                                first, second, range_name(tensor)));
  return data::Uniform{first, second};
}

Shape DataReader::fixed_shape(const TensorDecl& tensor, const Location& location) const {
  for (const Formula& length : tensor.shape) {
    if (!scope_.is_fixed(length))
      throw InputError(location, fmt::format("this data has one shape, and the length {} of `{}` varies", length.text(),
                                             tensor.name));
  }
  return shape_at(tensor.shape, sizes_.smallest());
}

Data DataReader::list(const Expr& expr, const TensorDecl& tensor) const {
  Shape shape = fixed_shape(tensor, expr.location);
  const bool flat = expr.items.empty() || expr.items[0].kind != Expr::Kind::List;
  if (flat) shape = {element_count(shape)};
  data::List result;
  flatten(expr, shape, tensor, result);
  return result;
}

void DataReader::flatten(const Expr& expr, std::span<const int64_t> shape, const TensorDecl& tensor,
                         data::List& list) const {
  if (shape.empty()) return list.values.push_back(number(expr, tensor));
  const size_t count = expr.kind == Expr::Kind::List ? expr.items.size() : 0;
  if (static_cast<int64_t>(count) != shape[0])
    throw Miscount(expr.location, fmt::format("the shape {} of `{}` needs a list of {} here, and this has {}",
                                              to_string(tensor.shape), tensor.name, shape[0], count));
  for (const Expr& item : expr.items) flatten(item, shape.subspan(1), tensor, list);
}

const TensorFile& DataReader::checkpoint(const Location& location) {
  if (file_) return *file_;
  if (!path_)
    throw InputError(location, "`load` needs a checkpoint: pass --checkpoint FILE, or put `checkpoint \"FILE\"` above");
  refuse_unbuilt(Place::CheckpointFile, path_->extension().string(), location);
  try {
    return file_.emplace(read_safetensors(*path_));
  } catch (const InputError& error) {
    throw InputError(location, fmt::format("checkpoint {}: {}", path_->string(), error.what()));
  }
}

Data DataReader::load(const Expr& call, const TensorDecl& tensor) {
  const Arguments arguments(call, "name");
  const Expr& name = arguments[0];
  if (name.kind != Expr::Kind::String) throw InputError(name.location, "`load` takes a tensor's name in double quotes");
  const TensorFile& file = checkpoint(call.location);
  const std::string title = "checkpoint " + path_->string();
  const Tensor& original = find_tensor(file, name.text, title, name.location);

  const Shape shape = fixed_shape(tensor, call.location);
  if (original.shape() != shape) {
    const bool transposed = std::equal(shape.rbegin(), shape.rend(), original.shape().begin(), original.shape().end());
    throw InputError(call.location,
                     fmt::format("`{}` is declared with the shape {}, and `{}` in {} has {}{}", tensor.name,
                                 to_string(shape), name.text, title, to_string(original.shape()),
                                 transposed ? ": declare it as stored, and transpose it" : ""));
  }
  const int64_t count = original.size();
  const Format& format = format_of(tensor.type.type);
  for (int64_t i = 0; i < count; ++i) {
    const double x = original.value(i);
    if (x >= format.lowest && x <= format.highest) continue;
    const auto subject = [&] { return fmt::format("`{}` in {}", element_name(name.text, shape, i), title); };
    if (std::isnan(x)) throw InputError(call.location, subject() + " is NaN");
    if (original.type() != tensor.type.type && overflows(x, tensor.type))
      throw InputError(call.location,
                       overflow_cause(fmt::format("the value {} of {}", x, subject()), tensor.type.type));
  }
  return data::Load{name.text, original, stored_values(original, tensor)};
}

}  // namespace tpcheck
