#include "program/data_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "program/algebra.h"
#include "program/block_values.h"
#include "program/capacity.h"
#include "program/case.h"
#include "program/loading.h"
#include "program/spelling.h"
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

std::string quoted_text(const Expr& argument, const Expr& call, std::string_view what) {
  if (argument.kind != Expr::Kind::String)
    throw InputError(argument.location, fmt::format("`{}` takes {} in double quotes", call.text, what));
  return argument.text;
}

// Of `load` or `rows`.
struct Request {
  explicit Request(const Expr& call) : in_place(call.text == "rows") {
    const Arguments arguments(call, in_place ? "name, transposed = false" : "name");
    name = quoted_text(arguments[0], call, "a tensor's name");
    name_location = arguments[0].location;
    transposed = in_place && flag(arguments[1]);
  }

  bool in_place;
  std::string name;
  Location name_location;
  bool transposed;
};

// Runs `read`, and says in its errors what was being read.
template <class Read>
auto reading(const std::string& subject, const Location& location, Read read) {
  try {
    return read();
  } catch (const InputError& error) {
    throw InputError(location, fmt::format("{}: {}", subject, error.what()));
  }
}

template <class Lengths>
void swap_last_two(Lengths& shape, const Location& location) {
  if (shape.size() < 2) throw InputError(location, "`transposed` needs a tensor with two axes or more");
  std::swap(shape.back(), shape[shape.size() - 2]);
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

// A proof about a tensor that varies covers only the blocks that are valid for its range, so its data must be such.
void DataReader::check_scales(const TensorDecl& tensor, const Location& location) const {
  const Range range = value_range(tensor, box_of(sizes_.smallest()));
  if (const auto invalid = first_invalid_block(tensor.loaded()->stored, range))
    throw InputError(
        location, fmt::format("the data of `{}` is not valid for {}: {}", tensor.name, range_name(tensor), *invalid));
}

void DataReader::check_values(TensorDecl& tensor, const Location& location) const {
  if (tensor.blocks && tensor.loaded() != nullptr) {
    if (tensor.varies()) check_scales(tensor, location);
    if (!tensor.range) return;
  }
  // One element stands for all those of a constant, and blocks that are made from data stay in the range if it does.
  TensorDecl sample = tensor;
  sample.blocks.reset();
  if (std::holds_alternative<data::Constant>(*tensor.data)) sample.shape.clear();
  const Tensor values = data_values(sample, sizes_.smallest(), 0);
  const Range span = span_of(values);
  if (!tensor.range && !tensor.varies() && !tensor.blocks && (std::isinf(span.lo) || std::isinf(span.hi)))
    tensor.range = {infinite_formula(-1), infinite_formula(1)};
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

Data DataReader::data(const Expr& expr, TensorDecl& tensor) {
  if (expr.is_name("zeros")) return data::Constant{};
  if (expr.kind == Expr::Kind::List) return list(expr, tensor);
  if (expr.is_call("uniform") || expr.is_call("normal")) return random(expr, tensor);
  if (expr.is_call("load") || expr.is_call("rows")) return load(expr, tensor);
  if (!scope_.is_formula(expr))
    throw InputError(
        expr.location,
        "data is a number, a list, zeros, uniform(lo, hi), normal(mean, sd), load(\"NAME\") or rows(\"NAME\")");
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

std::string DataReader::subject(const Expr& call, const std::string& item) const {
  if (!path_)
    throw InputError(call.location, fmt::format("`{}` needs a checkpoint: pass --checkpoint FILE, or put `checkpoint "
                                                "\"FILE\"` above",
                                                call.text));
  return fmt::format("{} in checkpoint {}", item, path_->string());
}

std::string DataReader::subject(const Expr& call, const TensorDecl& tensor) const {
  return subject(call, fmt::format("for `{}`, tensor `{}`", tensor.name, Request(call).name));
}

Checkpoint& DataReader::checkpoint() { return checkpoint_ ? *checkpoint_ : checkpoint_.emplace(*path_); }

std::vector<std::filesystem::path> DataReader::files() const {
  if (checkpoint_) return checkpoint_->files();
  return path_ ? std::vector{*path_} : std::vector<std::filesystem::path>();
}

StoredTensor DataReader::find(const Expr& call, const TensorDecl& tensor) {
  const Request request(call);
  auto stored = reading(subject(call, tensor), call.location, [&] { return checkpoint().find(request.name); });
  if (!stored)
    throw InputError(request.name_location,
                     fmt::format("for `{}`, checkpoint {} has no tensor `{}`{}", tensor.name, path_->string(),
                                 request.name, suggestion(request.name, checkpoint().names())));
  return *stored;
}

void DataReader::adopt(const Expr& data, TensorDecl& tensor, bool with_shape) {
  const StoredTensor stored = find(data, tensor);
  tensor.blocks = stored.blocks;
  tensor.type = {stored.blocks ? Scalar::F32 : stored.bytes.type()};
  if (!with_shape) return;
  if (element_count(stored.shape) == 0) throw InputError(data.location, subject(data, tensor) + ": it has no elements");
  tensor.shape.assign(stored.shape.begin(), stored.shape.end());
  if (Request(data).transposed) swap_last_two(tensor.shape, data.location);
}

std::string DataReader::stored_type(const Expr& call) {
  const std::string name = quoted_text(Arguments(call, "name")[0], call, "a tensor's name");
  const auto stored =
      reading(subject(call, fmt::format("tensor `{}`", name)), call.location, [&] { return checkpoint().find(name); });
  return std::string(stored ? stored->type_name() : "None");
}

std::optional<double> DataReader::metadata(const Expr& call) {
  const Arguments arguments(call, "key, default = None");
  const std::string key = quoted_text(arguments[0], call, "a key");
  return reading(subject(call, fmt::format("the metadata `{}`", key)), call.location, [&]() -> std::optional<double> {
    const Metadata& all = checkpoint().metadata();
    const auto found = all.find(key);
    if (found == all.end() && !arguments[1].is_absent()) return std::nullopt;
    if (found == all.end()) throw InputError({}, "there is no such key" + suggestion(key, keys_of(all)));
    if (!found->second || !std::isfinite(*found->second)) throw InputError({}, "it is not a finite number");
    return found->second;
  });
}

Data DataReader::load(const Expr& call, TensorDecl& tensor) {
  const Request request(call);
  if (request.transposed) {
    if (tensor.role != Role::Param) throw InputError(call.location, "only a param can be `transposed`");
    swap_last_two(tensor.shape, call.location);
    tensor.transposed = true;
  }
  const StoredTensor found = find(call, tensor);
  const Shape shape = fixed_shape(tensor, call.location);
  return reading(subject(call, tensor), call.location, [&] {
    const StoredTensor stored = as_declared(found, tensor, shape, checkpoint().omits_leading_ones());
    if (element_count(shape) > kMaxLoadedElements) {
      throw Unsupported(tensor.location,
                        fmt::format("`{}` has {} elements, and a tensor from a checkpoint is limited to 2^26",
                                    tensor.name, element_count(shape)));
    }
    return request.in_place ? read_in_place(request.name, stored, tensor)
                            : read_converted(request.name, stored, tensor);
  });
}

}  // namespace tpcheck
