#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "program/case.h"
#include "program/size_space.h"
#include "program/values.h"

namespace tpcheck {
namespace {

// Keys of the metadata. A name follows the last two.
constexpr const char* kVersionKey = "tpcheck.version";
constexpr const char* kSeedKey = "tpcheck.choice_seed";
constexpr const char* kOriginKey = "tpcheck.origin";
constexpr const char* kDimKey = "tpcheck.dim.";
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
  CaseFile(const Program& program, const std::filesystem::path& path)
      : program_(program), name_(path.string()), file_(read_safetensors(path)) {}

  const Tensor& stored(const TensorDecl& tensor) const {
    return find_tensor(file_, tensor.name, name_, tensor.location);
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
      if (!tensor.varies()) continue;
      const Shape& shape = stored(tensor).shape();
      if (shape.size() != tensor.shape.size()) wrong_shape(tensor, "");
      const SymbolicShape earlier = formulas;
      const Sizes settled = *found;
      formulas.insert(formulas.end(), tensor.shape.begin(), tensor.shape.end());
      lengths.insert(lengths.end(), shape.begin(), shape.end());
      found = space.counterexample(formulas, excluded, SizeSpace::Prefer::Large);
      if (!found) wrong_shape(tensor, constraints(tensor, dims, earlier, settled));
    }
    return *found;
  }

  // In the declared type, which must hold each value exactly.
  Tensor values(const TensorDecl& tensor, const Sizes& sizes) const {
    const Tensor& given = stored(tensor);
    if (given.shape() != shape_at(tensor.shape, sizes))
      wrong_shape(tensor, SizeSpace(program_.dims).when(tensor.shape, sizes));
    if (given.type() == tensor.type.type) return given;
    Tensor result =
        stored_values(given, {.name = tensor.name, .type = {tensor.type.type}, .location = tensor.location});
    const int64_t count = given.size();
    for (int64_t i = 0; i < count; ++i) {
      const double x = given.value(i);
      const bool exact = given.type() != Scalar::I64 || (x < 0x1p63 && encode(x, Scalar::I64) == given.bits(i));
      if (!exact || (std::isnan(x) ? !std::isnan(result.value(i)) : result.value(i) != x))
        wrong_value(tensor, given, i,
                    fmt::format("which {} does not hold: round the tensor before saving it", name_of(result.type())));
    }
    return result;
  }

  [[noreturn]] void wrong_value(const TensorDecl& tensor, const Tensor& given, int64_t index,
                                const std::string& fault) const {
    throw InputError(tensor.location,
                     fmt::format("`{}` in {} is {}, {}", element_name(tensor.name, given.shape(), index), name_,
                                 given.value(index), fault));
  }

 private:
  // The program's dims, with those that the metadata gives fixed.
  std::vector<Dim> open_dims() const {
    std::vector<Dim> dims = program_.dims;
    for (Dim& dim : dims) {
      const auto size = integer<int64_t>(kDimKey + dim.name);
      if (!size) continue;
      if (!dim.admits(*size))
        throw InputError(dim.location,
                         fmt::format("{0} was saved with {1} = {2}, and the program declares {3}: pass --dim {1}={2}",
                                     name_, dim.name, *size, declared_sizes(dim)));
      dim = {dim.name, dim.location, *size, *size};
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
    throw InputError(tensor.location,
                     fmt::format("`{}` in {} has the shape {}, and the program's is {}{}", tensor.name, name_,
                                 to_string(stored(tensor).shape()), to_string(tensor.shape), sizes));
  }

  const Program& program_;
  std::string name_;
  TensorFile file_;
};

}  // namespace

Case read_case(const Program& program, const std::filesystem::path& path) {
  const CaseFile file(program, path);
  if (const auto version = file.integer<uint64_t>(kVersionKey); version > kVersion)
    throw Unsupported({path.string()}, fmt::format("the case has format version {}, from a newer tpcheck", *version));
  Case result = constant_part(program, file.sizes());
  result.choice_seed = file.integer<uint64_t>(kSeedKey).value_or(0);
  result.origin = file.text(kOriginKey).value_or(path.filename().string());
  for (int index = 0; index < std::ssize(program.tensors); ++index) {
    const TensorDecl& tensor = program.tensors[index];
    if (!tensor.varies()) continue;
    const Tensor& values = result.values[index] = file.values(tensor, result.sizes);
    if (const auto outside = first_outside(values, value_range(tensor, box_of(result.sizes))))
      file.wrong_value(tensor, values, *outside, "outside " + range_name(tensor));
    const data::Load* load = tensor.loaded();
    if (load != nullptr && file.text(kLoadedKey + tensor.name) &&
        std::equal(values.bytes().begin(), values.bytes().end(), load->stored.bytes().begin()))
      result.ideals[index] = load->original;
  }
  return result;
}

void write_case(const Program& program, const Case& input, const std::filesystem::path& path) {
  TensorFile file{.metadata = {{kVersionKey, std::to_string(kVersion)},
                               {kSeedKey, std::to_string(input.choice_seed)},
                               {kOriginKey, input.origin}}};
  for (size_t dim = 0; dim < program.dims.size(); ++dim)
    file.metadata[kDimKey + program.dims[dim].name] = std::to_string(input.sizes[dim]);
  for (const auto& [index, values] : input.values) {
    const TensorDecl& tensor = program.tensors[index];
    if (!tensor.varies()) continue;
    file.tensors[tensor.name] = values;
    if (input.ideals.contains(index)) file.metadata[kLoadedKey + tensor.name] = "true";
  }
  write_safetensors(path, file);
}

std::map<int, Tensor> read_outputs(const Program& program, const Sizes& sizes, const std::filesystem::path& path) {
  const CaseFile file(program, path);
  std::map<int, Tensor> outputs;
  for (int index = 0; index < std::ssize(program.tensors); ++index) {
    if (program.tensors[index].role == Role::Output) outputs[index] = file.values(program.tensors[index], sizes);
  }
  return outputs;
}

}  // namespace tpcheck
