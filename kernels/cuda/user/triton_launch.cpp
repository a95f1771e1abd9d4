#include "kernels/cuda/user/triton_launch.h"

#include <fmt/format.h>

#include <cstdlib>

#include "core/overloaded.h"
#include "device/source_text.h"
#include "device/triton.h"
#include "kernels/cuda/user/arguments.h"
#include "kernels/cuda/user/binding.h"
#include "kernels/cuda/user/launch_shape.h"
#include "program/algebra.h"

namespace tpcheck::cuda {
namespace {

using nlohmann::json;
using PythonValue = Launch::PythonValue;

std::string torch_name(Scalar type) {
  switch (type) {
    case Scalar::F64: return "float64";
    case Scalar::F32:
    case Scalar::TF32: return "float32";
    case Scalar::F16: return "float16";
    case Scalar::BF16: return "bfloat16";
    case Scalar::E4M3: return "float8_e4m3fn";
    case Scalar::E5M2: return "float8_e5m2";
    case Scalar::I8: return "int8";
    case Scalar::U8: return "uint8";
    case Scalar::I16: return "int16";
    case Scalar::I32: return "int32";
    case Scalar::I64: return "int64";
    case Scalar::Bool: return "bool";
  }
  TPCHECK_UNREACHABLE();
}

// JSON has no infinity.
json real(double value) { return {{"value", fmt::format("{:a}", value)}, {"real", true}}; }

// A launch's arguments as the host's Python code would have them.
class Describer {
 public:
  Describer(const Program& program, const Case& input, const Launch& launch)
      : program_(program), input_(input), launch_(launch) {}

  json all(const std::vector<PythonValue>& values) const {
    json list = json::array();
    for (const PythonValue& value : values) {
      list.push_back(describe(value));
      if (!value.keyword.empty()) list.back()["name"] = value.keyword;
    }
    return list;
  }

 private:
  json describe(const PythonValue& value) const {
    if (value.kind == PythonValue::Kind::Tuple) return {{"items", all(value.items)}};
    if (value.kind == PythonValue::Kind::Code) return {{"python", value.text}};
    if (value.kind == PythonValue::Kind::String) return {{"value", value.text}};
    json result = std::visit(
        Overloaded{[&](const Launch::TensorArgument& argument) {
                     return argument.value ? number(*argument.value, value.kind) : pointer(argument);
                   },
                   [&](const Formula& formula) { return number(formula, value.kind); },
                   [&](const Launch::TypedArgument& argument) {
                     const auto* formula = std::get_if<Formula>(&argument.value);
                     return formula ? number(*formula, value.kind) : scalar(std::get<int>(argument.value), value.kind);
                   },
                   [&](const Launch::TensorMapArgument& argument) {
                     json map = pointer({argument.tensor});
                     map.update({{"box", shape_at(argument.box, input_.sizes)}, {"nan", argument.fills_with_nan}});
                     return map;
                   },
                   [&](const Launch::QuantArgument& argument) {
                     return tensor(Scalar::I8,
                                   Layout::packed(shape_at(program_.nodes[argument.node].shape, input_.sizes), 1));
                   },
                   [&](const auto&) {
                     return json{{"value", nullptr}};
                   }},
        launch_.arguments[value.argument]);
    result["index"] = value.argument;
    return result;
  }

  json number(const Formula& formula, PythonValue::Kind kind) const {
    const double nearest = formula.value(input_.sizes).nearest;
    if (kind == PythonValue::Kind::Integer) return {{"value", formula.integer(input_.sizes)}};
    return kind == PythonValue::Kind::Bool ? json{{"value", nearest != 0}} : real(nearest);
  }

  json scalar(int index, PythonValue::Kind kind) const {
    const Tensor& held = input_.values.at(index);
    const int64_t whole = held.type() == Scalar::I64 ? static_cast<int64_t>(held.bits(0))
                          : is_float(held.type())    ? 0
                                                     : static_cast<int64_t>(held.value(0));
    json result = kind == PythonValue::Kind::Real || is_float(held.type())         ? real(held.value(0))
                  : kind == PythonValue::Kind::Bool || held.type() == Scalar::Bool ? json{{"value", whole != 0}}
                                                                                   : json{{"value", whole}};
    result["varies"] = program_.steps && program_.tensors[index].role == Role::Input;
    return result;
  }

  static json tensor(Scalar type, const Layout& layout) {
    return {{"tensor", torch_name(type)},
            {"shape", layout.shape},
            {"strides", layout.steps},
            {"offset", 0},
            {"filled", true}};
  }

  json pointer(const Launch::TensorArgument& argument) const {
    const TensorDecl& declared = program_.tensors[argument.tensor];
    const Layout layout = layout_at(declared, input_.sizes);
    json result = tensor(declared.blocks ? Scalar::U8 : declared.type.type, layout);
    const int64_t shift = argument.shift ? argument.shift->integer(input_.sizes) : 0;
    result["offset"] = (layout.place_of(shape_at(argument.first, input_.sizes)) + shift) * layout.unit_bytes;
    result["filled"] = input_.values.contains(declared.into >= 0 ? declared.into : argument.tensor);
    if (may_go_by_value(program_, argument)) result.update(scalar(argument.tensor, PythonValue::Kind::Tensor));
    return result;
  }

  const Program& program_;
  const Case& input_;
  const Launch& launch_;
};

// From one of Triton's names: `*`, `map`, `fp32`, `bf16`, `i64`, `u1`.
ParameterType type_named(const std::string& name, const ptx::Parameter& parameter) {
  using Kind = ParameterType::Kind;
  ParameterType type = {.bytes = parameter.size, .alignment = parameter.alignment, .spelling = name};
  if (name == "*" || name == "map") {
    type.kind = name == "*" ? Kind::Pointer : Kind::Struct;
  } else if (const auto format = scalar_named(name.starts_with("fp") ? "f" + name.substr(2) : name);
             format && is_float(*format)) {
    type.kind = Kind::Float;
    type.format = *format;
  } else {
    type.kind = name == "u1" || name == "i1" ? Kind::Bool : name.starts_with('u') ? Kind::Unsigned : Kind::Signed;
  }
  return type;
}

// A float of Python's. It may be NaN or -0, which no formula is.
std::optional<Tensor> real_in(const json& parameter) {
  if (!parameter.contains("value") || !parameter["value"].is_string()) return std::nullopt;
  const std::vector<double> value = {std::strtod(parameter["value"].get<std::string>().c_str(), nullptr)};
  return Tensor::rounded(Scalar::F64, {}, value);
}

// A zero holds the place of a float.
Launch::Argument argument_for(const json& parameter, const Launch& launch) {
  if (parameter.contains("value")) return Formula(real_in(parameter) ? 0 : parameter["value"].get<int64_t>());
  if (!parameter.contains("index")) return Launch::NullArgument{};
  Launch::Argument argument = launch.arguments.at(parameter["index"]);
  auto* map = std::get_if<Launch::TensorMapArgument>(&argument);
  if (map == nullptr) return argument;
  if (parameter["type"] != "map") return Launch::TensorArgument{map->tensor};
  const std::vector<int64_t> box = parameter["box"];
  const int mode = parameter["swizzle"];  // A CUtensorMapSwizzle.
  map->box.assign(box.begin(), box.end());
  map->swizzle = mode == 0 ? 0 : 16 << mode;
  return argument;
}

std::string kernels_of(TritonSource& source) {
  std::vector<std::string> names;
  for (const json& kernel : source.outline()) names.push_back(fmt::format("`{}`", kernel["name"].get<std::string>()));
  return names.empty() ? "none" : fmt::to_string(fmt::join(names, ", "));
}

}  // namespace

TritonKernels::TritonKernels(const Program& program, const Device::Properties& device)
    : program_(program), device_(device) {
  for (const Source& source : program.sources) {
    if (!source.is_triton()) continue;
    require_source_file(source);
    if (device.is_later_device)
      throw Unsupported(source.location, "Triton's PTX for sm_90 does not run on a later device");
    sources_.push_back(std::make_unique<TritonSource>(source, device));
  }
  for (const Launch& launch : program.launches) {
    if (!launch.triton || homes_.contains(launch.kernel)) continue;
    // The first source that has it, since a later one may import it.
    const auto home = std::ranges::find_if(sources_, [&](auto& source) { return source->has_kernel(launch.kernel); });
    if (home != sources_.end()) {
      homes_[launch.kernel] = home->get();
      continue;
    }
    if (sources_.empty())
      throw InputError(launch.location, "`NAME[GRID]` launches a Triton kernel, and no source is a .py file");
    std::vector<std::string> known;
    known.reserve(sources_.size());
    for (const auto& source : sources_) known.push_back(kernels_of(*source));
    throw InputError(launch.location, fmt::format("there is no Triton kernel `{}`; the sources have {}", launch.kernel,
                                                  fmt::join(known, "; ")));
  }
}

TritonKernels::~TritonKernels() = default;

KernelCall TritonKernels::call(const Launch& launch, const Case& input, Buffers& buffers, Schedule& schedule) const {
  const json arguments = Describer(program_, input, launch).all(launch.triton.value_or(std::vector<PythonValue>()));
  const auto [variant, parameters, tuned] = homes_.at(launch.kernel)->call(launch.kernel, arguments, launch.location);
  if (!tuned.empty()) schedule.choices.insert(fmt::format("autotuning of {} ({})", launch.kernel, tuned));
  const ptx::KernelSignature& signature = variant.module->kernels().at(0);

  // The same launch as CUDA would have it. Triton adds pointers to its own scratch memory after the parameters.
  Launch plain = launch;
  KernelDeclaration kernel = {signature.name, launch.kernel};
  plain.arguments.clear();
  for (size_t i = 0; i < std::max(signature.parameters.size(), parameters.size()); ++i) {
    const json parameter = i < parameters.size() ? parameters[i] : json{{"type", "*"}};
    if (i >= signature.parameters.size() || (parameter["type"] == "*" && signature.parameters[i].size != 8))
      throw Unsupported(launch.location, "this version of Triton passes the arguments in a way that is not known");
    plain.arguments.push_back(argument_for(parameter, launch));
    kernel.parameters.push_back(type_named(parameter["type"], signature.parameters[i]));
  }
  plain.block = {variant.shape.block[0]};
  plain.shared_bytes = variant.shape.shared_bytes;
  if (variant.shape.cluster) {
    plain.cluster.assign(variant.shape.cluster->begin(), variant.shape.cluster->end());
    plain.grid.resize(plain.cluster.size(), 1);
    for (size_t axis = 0; axis < plain.grid.size(); ++axis) plain.grid[axis] = plain.grid[axis] * plain.cluster[axis];
  }

  const ptx::LaunchShape shape = launch_shape(plain, input.sizes, device_);
  Binding binding = bind_arguments(program_, input, plain, kernel, buffers, schedule);
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (const std::optional<Tensor> value = real_in(parameters[i]))
      binding.arguments[i] = Parameter(kernel, i, launch.location).bytes_for(*value);
  }
  if (variant.scratch_bytes > 0) {
    const Shape blocks = {shape.grid[2], shape.grid[1], shape.grid[0], variant.scratch_bytes};
    const Buffer scratch = {"Triton's scratch memory", launch.location, Scalar::U8, blocks};
    const BufferId id = schedule.job.add(scratch);
    schedule.job.buffers[id].internal = true;
    binding.pointers.push_back({parameters.size(), 0, {id}});
  }
  return binding.call(*variant.module, kernel, shape, launch.location);
}

}  // namespace tpcheck::cuda
