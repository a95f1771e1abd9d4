#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "data/encoded.h"
#include "data/stack.h"
#include "program/algebra.h"
#include "program/block_values.h"
#include "program/case_source.h"
#include "program/size_space.h"
#include "program/spelling.h"
#include "program/values.h"

namespace tpcheck {
namespace {

// Keys of the metadata. A name follows the last three.
constexpr const char* kVersionKey = "tpcheck.version";
constexpr const char* kSeedKey = "tpcheck.choice_seed";
constexpr const char* kOriginKey = "tpcheck.origin";
constexpr const char* kStepsKey = "tpcheck.steps";
constexpr const char* kDimKey = "tpcheck.dim.";
constexpr const char* kFarKey = "tpcheck.far.";
constexpr const char* kLoadedKey = "tpcheck.loaded.";  // The input is its `load`, so the originals are its ideal.
constexpr uint64_t kVersion = 1;

std::string declared_sizes(const Dim& dim) {
  if (!dim.listed.empty()) return fmt::format("{} in {{{}}}", dim.name, fmt::join(dim.listed, ", "));
  if (dim.count() == 1) return fmt::format("{} = {}", dim.name, dim.first);
  return fmt::format("{} in {}..{}{}", dim.name, dim.first, dim.last,
                     dim.step > 1 ? fmt::format(" step {}", dim.step) : "");
}

// A file of tensors that a program declares. Its errors are given at the declaration, and name the file.
class CaseFile {
 public:
  CaseFile(const Program& program, const CaseSource& source, bool is_one_step = false)
      : program_(program),
        name_(source.name),
        file_(source.file),
        has_any_values_(source.has_any_values),
        is_one_step_(is_one_step) {}

  bool has(const TensorDecl& tensor) const { return file_.tensors.contains(tensor.name); }

  // A tensor that the file lacks keeps the `init` of its declaration.
  bool gives(const TensorDecl& tensor) const {
    return tensor.is_chosen() && (has(tensor) || !tensor.declared || !tensor.data);
  }

  bool has_steps(const TensorDecl& tensor) const {
    return program_.steps && !is_one_step_ && (tensor.role == Role::Input || tensor.role == Role::Output);
  }

  // The length of a tensor's leading axis of steps.
  int64_t steps(const TensorDecl& tensor) const {
    const Shape& shape = whole(tensor).shape();
    if (shape.empty() || shape[0] == 0 || (!tensor.blocks && shape.size() != tensor.shape.size() + 1))
      wrong_shape(tensor, "");
    return shape[0];
  }

  void require_steps(const TensorDecl& tensor, int64_t count) const {
    if (has_steps(tensor) && steps(tensor) != count)
      wrong_shape(tensor, fmt::format(", with {} steps in this case", count));
  }

  std::optional<std::string> text(const std::string& key) const {
    const auto found = file_.metadata.find(key);
    return found == file_.metadata.end() ? std::nullopt : std::optional(found->second);
  }

  template <class Integer>
  std::optional<Integer> integer(const std::string& key) const {
    const auto digits = text(key);
    if (!digits) return std::nullopt;
    Integer value = 0;
    const char* end = digits->data() + digits->size();
    if (const auto parsed = std::from_chars(digits->data(), end, value); parsed.ec != std::errc() || parsed.ptr != end)
      throw InputError({name_}, fmt::format("the metadata `{}` is \"{}\", which is not a count", key, *digits));
    return value;
  }

  // The largest sizes that agree with the metadata and with the shapes.
  Sizes sizes() const {
    const std::vector<Dim> dims = open_dims();
    SizeSpace space(dims);
    SymbolicShape formulas;
    Shape lengths;
    const auto excluded = [&](const SizeBox& box) {
      for (size_t i = 0; i < formulas.size(); ++i) {
        if (const Extent extent = formulas[i].extent(box); lengths[i] < extent.lo || lengths[i] > extent.hi)
          return true;
      }
      return false;
    };
    // One tensor at a time, to find the first that cannot agree with those before it.
    auto found = space.counterexample(formulas, excluded, SizeSpace::Prefer::Large);
    for (const TensorDecl& tensor : program_.tensors) {
      if (!gives(tensor)) continue;
      const SymbolicShape earlier = formulas;
      const Sizes settled = *found;
      add_lengths(tensor, formulas, lengths);
      found = space.counterexample(formulas, excluded, SizeSpace::Prefer::Large);
      if (!found) wrong_shape(tensor, constraints(tensor, dims, earlier, settled));
    }
    return *found;
  }

  std::optional<Sizes> far_sizes(Sizes sizes) const {
    bool is_far = false;
    for (size_t i = 0; i < sizes.size(); ++i) {
      const auto size = saved_size(kFarKey, program_.dims[i]);
      is_far |= size.has_value();
      sizes[i] = size.value_or(sizes[i]);
    }
    return is_far ? std::optional(sizes) : std::nullopt;
  }

  std::vector<std::string> unread_tensors() const {
    std::vector<std::string> names;
    for (const auto& entry : file_.tensors) {
      const std::optional<int> index = program_.find_tensor(entry.first);
      if (text(kVersionKey) && !(index && (program_.tensors[*index].varies() || program_.tensors[*index].is_result())))
        names.push_back(entry.first);
    }
    return names;
  }

  // In the declared type, which must hold each value exactly.
  Tensor values(const TensorDecl& tensor, const Sizes& sizes, int64_t step) const {
    Tensor given = stored(tensor, step);
    const Shape shape = shape_at(tensor.shape, sizes);
    const Shape wanted = tensor.blocks ? byte_shape(*tensor.blocks, shape) : shape;
    const bool is_regrouped = tensor.blocks && given.shape().size() != wanted.size();
    if (is_regrouped ? given.size() != element_count(wanted) : given.shape() != wanted)
      wrong_shape(tensor, SizeSpace(program_.dims).when(tensor.shape, sizes));
    if (tensor.blocks) return decoded(*tensor.blocks, shape, given.reshaped(wanted));
    if (given.type() == tensor.type.type) return given;
    Tensor result =
        stored_values(given, {.name = tensor.name, .type = {tensor.type.type}, .location = tensor.location});
    const int64_t count = given.size();
    for (int64_t i = 0; i < count; ++i) {
      const double x = given.value(i);
      const bool exact = given.type() != Scalar::I64 || (x < 0x1p63 && encode(x, Scalar::I64) == given.bits(i));
      if (!exact || (std::isnan(x) ? !std::isnan(result.value(i)) : result.value(i) != x))
        wrong_value(tensor, given, i, step,
                    fmt::format("which {} does not hold: round the tensor to that type", name_of(result.type())));
    }
    return result;
  }

  // The values of a tensor that varies, which must be in its range.
  Tensor values_in_range(const TensorDecl& tensor, const Sizes& sizes, int64_t step) const {
    Tensor given = values(tensor, sizes, step);
    if (has_any_values_) return given;
    const Range range = value_range(tensor, box_of(sizes));
    if (const auto fault = tensor.blocks ? first_invalid_block(given, range) : std::nullopt)
      throw InputError(tensor.location, fmt::format("`{}`{} in {}: {}", tensor.name, at(tensor, step), name_, *fault));
    if (const auto outside = first_outside(given, range))
      wrong_value(tensor, given, *outside, step, "outside " + range_name(tensor));
    return given;
  }

  void require_values(const TensorDecl& tensor, const Tensor& wanted, const Sizes& sizes, int64_t step) const {
    const Tensor given = values(tensor, sizes, step);
    for (int64_t i = 0; i < given.size(); ++i) {
      if (given.value(i) == wanted.value(i) || (wanted.undefined() && (*wanted.undefined())[i])) continue;
      wrong_value(tensor, given, i, step,
                  fmt::format("and its expression gives {}: leave the tensor out of the file", wanted.value(i)));
    }
  }

 private:
  const Tensor& find(const TensorDecl& tensor) const {
    if (has(tensor)) return file_.tensors.at(tensor.name);
    if (const auto dtype = file_.unreadable.find(tensor.name); dtype != file_.unreadable.end())
      throw InputError(tensor.location,
                       fmt::format("tensor `{}` in {} has the dtype {}, which is no type of the language", tensor.name,
                                   name_, dtype->second));
    throw InputError(tensor.location, fmt::format("{} has no tensor `{}`{}", name_, tensor.name,
                                                  suggestion(tensor.name, keys_of(file_.tensors))));
  }

  const Tensor& whole(const TensorDecl& tensor) const {
    const Tensor& found = find(tensor);
    if (!tensor.blocks || found.type() == Scalar::U8) return found;
    throw InputError(tensor.location, fmt::format("`{}` in {} is {}, and {} blocks are saved as U8 bytes", tensor.name,
                                                  name_, name_of(found.type()), name_of(*tensor.blocks)));
  }

  Tensor stored(const TensorDecl& tensor, int64_t step) const {
    return has_steps(tensor) && step < steps(tensor) ? layer_of(whole(tensor), step) : whole(tensor);
  }

  // The equations that a tensor's shape puts on the dims. Blocks of another rank give only their number.
  void add_lengths(const TensorDecl& tensor, SymbolicShape& formulas, Shape& lengths) const {
    SymbolicShape declared = tensor.shape;
    Shape shape = stored(tensor, 0).shape();
    if (tensor.blocks) {
      if (shape.size() != declared.size())
        std::tie(declared, shape) = std::pair(SymbolicShape{product(declared)}, Shape{element_count(shape)});
      const BlockLayout& layout = layout_of(*tensor.blocks);
      if (shape.back() % layout.bytes != 0) wrong_shape(tensor, ": a row is not whole blocks");
      shape.back() = shape.back() / layout.bytes * layout.values;
    }
    if (shape.size() != declared.size()) wrong_shape(tensor, "");
    formulas.insert(formulas.end(), declared.begin(), declared.end());
    lengths.insert(lengths.end(), shape.begin(), shape.end());
    // A dim that counts the steps follows them, unless the metadata has fixed it.
    const std::vector<Dim> dims = open_dims();
    const std::vector<int> counters = has_steps(tensor) ? dims_in({*program_.steps}) : std::vector<int>();
    if (std::none_of(counters.begin(), counters.end(), [&](int dim) { return dims[dim].count() > 1; })) return;
    formulas.push_back(*program_.steps);
    lengths.push_back(steps(tensor));
  }

  std::string at(const TensorDecl& tensor, int64_t step) const {
    return has_steps(tensor) ? fmt::format(" of step {}", step + 1) : "";
  }

  [[noreturn]] void wrong_value(const TensorDecl& tensor, const Tensor& given, int64_t index, int64_t step,
                                const std::string& fault) const {
    throw InputError(tensor.location,
                     fmt::format("`{}`{} in {} is {}, {}", element_name(tensor.name, given.shape(), index),
                                 at(tensor, step), name_, given.value(index), fault));
  }

  std::optional<int64_t> saved_size(const char* key, const Dim& dim) const {
    const auto size = integer<int64_t>(key + dim.name);
    if (!size || dim.admits(*size)) return size;
    throw InputError(dim.location, fmt::format("{} was saved with {} = {}, and the program declares {}: {}", name_,
                                               dim.name, *size, declared_sizes(dim),
                                               key == kDimKey ? fmt::format("pass --dim {}={}", dim.name, *size)
                                                              : "widen that range"));
  }

  // The program's dims, with those that the metadata gives fixed.
  std::vector<Dim> open_dims() const {
    std::vector<Dim> dims = program_.dims;
    for (Dim& dim : dims) {
      if (const auto size = saved_size(kDimKey, dim)) dim = {dim.name, dim.location, *size, *size};
    }
    return dims;
  }

  // What is known of the dims in a tensor's shape: ", with N = 3 from an earlier tensor and K in 1..8".
  static std::string constraints(const TensorDecl& tensor, const std::vector<Dim>& dims, const SymbolicShape& earlier,
                                 const Sizes& settled) {
    const std::vector<int> seen = dims_in(earlier);
    std::vector<std::string> parts;
    for (const int dim : dims_in(tensor.shape)) {
      const bool inferred = dims[dim].count() > 1 && std::binary_search(seen.begin(), seen.end(), dim);
      parts.push_back(inferred ? fmt::format("{} = {} from an earlier tensor", dims[dim].name, settled[dim])
                               : declared_sizes(dims[dim]));
    }
    return parts.empty() ? "" : fmt::format(", with {}", fmt::join(parts, " and "));
  }

  [[noreturn]] void wrong_shape(const TensorDecl& tensor, const std::string& sizes) const {
    std::string wanted = to_string(tensor.shape);
    if (tensor.blocks) {
      const BlockLayout& layout = layout_of(*tensor.blocks);
      wanted += fmt::format(" at {} bytes for {} values", layout.bytes, layout.values);
    }
    throw InputError(tensor.location, fmt::format("`{}` in {} has the shape {}, and the program's is {}{}{}",
                                                  tensor.name, name_, to_string(whole(tensor).shape()), wanted,
                                                  has_steps(tensor) ? " after a leading axis of steps" : "", sizes));
  }

  const Program& program_;
  std::string name_;
  TensorFile file_;
  bool has_any_values_;
  bool is_one_step_;
};

}  // namespace

Case read_case(const Program& program, const CaseSource& source) {
  const auto file = std::make_shared<const CaseFile>(program, source);
  if (const auto version = file->integer<uint64_t>(kVersionKey); version > kVersion)
    throw Unsupported({source.name}, fmt::format("the case has format version {}, from a newer tpcheck", *version));
  Case result = constant_part(program, file->sizes());
  result.far_sizes = file->far_sizes(result.sizes);
  result.choice_seed = file->integer<uint64_t>(kSeedKey).value_or(0);
  result.origin = file->text(kOriginKey).value_or(std::filesystem::path(source.name).filename().string());
  const auto input = std::find_if(program.tensors.begin(), program.tensors.end(), [&](const TensorDecl& tensor) {
    return tensor.role == Role::Input && file->gives(tensor);
  });
  if (program.steps && input != program.tensors.end()) {
    result.steps = file->steps(*input);
  } else if (program.steps) {
    result.steps = std::max<int64_t>(file->integer<uint32_t>(kStepsKey).value_or(result.steps), 1);
  }
  for (int index = 0; index < std::ssize(program.tensors); ++index) {
    const TensorDecl& tensor = program.tensors[index];
    if (tensor.is_chosen() && !file->gives(tensor)) result.values[index] = data_values(tensor, result.sizes, 0);
    if (!file->gives(tensor)) continue;
    file->require_steps(tensor, result.steps);
    const Tensor& values = result.values[index] = file->values_in_range(tensor, result.sizes, 0);
    const data::Load* load = tensor.loaded();
    bool is_loaded = load != nullptr && file->text(kLoadedKey + tensor.name);
    for (int64_t step = 0; step < (file->has_steps(tensor) ? result.steps : 1); ++step) {
      const Tensor now = step == 0 ? values : file->values_in_range(tensor, result.sizes, step);
      is_loaded = is_loaded && std::equal(now.bytes().begin(), now.bytes().end(), load->stored.bytes().begin());
    }
    if (is_loaded) result.ideals[index] = load->original;
  }
  result.inputs_at = [&program, file, sizes = result.sizes, first = result.values](int64_t step) {
    std::map<int, Tensor> inputs;
    for (int index = 0; index < std::ssize(program.tensors); ++index) {
      const TensorDecl& tensor = program.tensors[index];
      if (tensor.role == Role::Input && tensor.is_chosen())
        inputs[index] = file->gives(tensor) ? file->values(tensor, sizes, step) : first.at(index);
    }
    return inputs;
  };
  return result;
}

void require_same_givens(const Program& program, const Case& input, const CaseSource& source) {
  const CaseFile file(program, source);
  const auto is_stored = [&](const TensorDecl& tensor) { return tensor.is_structured() && file.has(tensor); };
  for (int64_t step = 0; step < input.steps && std::ranges::any_of(program.tensors, is_stored); ++step) {
    for (const auto& [index, values] : step == 0 ? input.values : input.inputs_at(step)) {
      if (is_stored(program.tensors[index])) file.require_values(program.tensors[index], values, input.sizes, step);
    }
  }
}

std::vector<std::string> unread_tensors(const Program& program, const CaseSource& source) {
  return CaseFile(program, source).unread_tensors();
}

void write_case(const Program& program, const Case& input, const std::filesystem::path& path) {
  TensorFile file{.metadata = {{kVersionKey, std::to_string(kVersion)},
                               {kSeedKey, std::to_string(input.choice_seed)},
                               {kOriginKey, input.origin}}};
  for (size_t dim = 0; dim < program.dims.size(); ++dim) {
    file.metadata[kDimKey + program.dims[dim].name] = std::to_string(input.sizes[dim]);
    if (input.far_sizes) file.metadata[kFarKey + program.dims[dim].name] = std::to_string((*input.far_sizes)[dim]);
  }
  for (const auto& [index, values] : input.values) {
    const TensorDecl& tensor = program.tensors[index];
    if (!tensor.varies()) continue;
    file.tensors[tensor.name] = values;
    if (input.ideals.contains(index)) file.metadata[kLoadedKey + tensor.name] = "true";
  }
  if (program.steps) {
    file.metadata[kStepsKey] = std::to_string(input.steps);
    std::map<int, Stack> stacks;
    for (int64_t step = 0; step < input.steps; ++step) {
      for (const auto& [index, values] : input.inputs_at(step)) stacks[index].push(values);
    }
    for (auto& [index, stack] : stacks) file.tensors[program.tensors[index].name] = std::move(stack).finish();
  }
  write_safetensors(path, file);
}

std::map<int, Tensor> read_step(const Program& program, const Sizes& sizes, const CaseSource& source) {
  const CaseFile file(program, source, true);
  std::map<int, Tensor> results;
  for (int index = 0; index < std::ssize(program.tensors); ++index) {
    if (program.tensors[index].is_result()) results[index] = file.values(program.tensors[index], sizes, 0);
  }
  return results;
}

StepValues read_results(const Program& program, const Case& input, const CaseSource& source) {
  const auto file = std::make_shared<const CaseFile>(program, source);
  for (const TensorDecl& tensor : program.tensors) {
    if (tensor.role == Role::Output) file->require_steps(tensor, input.steps);
  }
  const auto is_output = [](const TensorDecl& tensor) { return tensor.role == Role::Output; };
  const bool has_outputs = std::any_of(program.tensors.begin(), program.tensors.end(), is_output);
  return [&program, file, has_outputs, sizes = input.sizes, steps = input.steps](int64_t step) {
    std::map<int, Tensor> results;
    for (int index = 0; index < std::ssize(program.tensors); ++index) {
      const TensorDecl& tensor = program.tensors[index];
      const bool is_final = tensor.role == Role::State && step + 1 == steps && (file->has(tensor) || !has_outputs);
      if (tensor.role == Role::Output || is_final) results[index] = file->values(tensor, sizes, step);
    }
    return results;
  };
}

}  // namespace tpcheck
