#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/error.h"
#include "data/catalog.h"
#include "data/encoded.h"
#include "data/possible_shape.h"

// A file is "GGUF", a version, the numbers of tensors and of keys, the keys with their values, a description of each
// tensor, padding, and the tensors' data. The specification is docs/gguf.md in github.com/ggml-org/ggml.
namespace tpcheck {
namespace {

// Real headers are mostly a tokenizer, of some megabytes.
constexpr uint64_t kMaxGgufHeaderBytes = 256 << 20;
constexpr uint64_t kMaxEntries = 1 << 20;
constexpr uint64_t kMaxNameBytes = 65535;
constexpr uint32_t kMaxAxes = 8;
constexpr int kMaxArrayDepth = 16;
constexpr double kDefaultAlignment = 32;

enum class ValueType : uint32_t { U8, I8, U16, I16, U32, I32, F32, Bool, String, Array, U64, I64, F64 };
// The fewest that a value of each type takes.
constexpr std::array<uint64_t, 13> kValueBytes = {1, 1, 2, 2, 4, 4, 4, 1, 8, 12, 8, 8, 8};

constexpr auto kScalarTypes = std::to_array<std::pair<uint32_t, Scalar>>({{0, Scalar::F32},
                                                                          {1, Scalar::F16},
                                                                          {24, Scalar::I8},
                                                                          {25, Scalar::I16},
                                                                          {26, Scalar::I32},
                                                                          {27, Scalar::I64},
                                                                          {28, Scalar::F64},
                                                                          {30, Scalar::BF16},
                                                                          {43, Scalar::E4M3}});
constexpr std::array<uint32_t, 8> kRetiredTypes = {4, 5, 31, 32, 33, 36, 37, 38};

struct Description {
  Shape shape;
  uint32_t type = 0;
  uint64_t offset = 0;
};

// The tensor that starts `offset` bytes into the file's data, which starts at `data_start`.
Catalog::Entry locate_tensor(const MappedFile& file, uint64_t data_start, uint64_t offset,
                             std::variant<Scalar, BlockFormat> type, const Shape& shape) {
  if (!is_possible(shape)) return Catalog::Fault{fmt::format("its shape {} is impossibly large", to_string(shape))};
  StoredTensor tensor = {shape};
  if (const auto* format = std::get_if<BlockFormat>(&type)) {
    const BlockLayout& layout = layout_of(*format);
    const int64_t row = shape.empty() ? 1 : shape.back();
    if (row % layout.values != 0)
      return Catalog::Fault{fmt::format("its rows of {} values are not whole blocks: a {} block holds {}", row,
                                        layout.name, layout.values)};
    tensor.blocks = *format;
  }
  const Scalar element = tensor.blocks ? Scalar::U8 : std::get<Scalar>(type);
  const Shape packed = tensor.blocks ? byte_shape(*tensor.blocks, shape) : shape;
  const uint64_t size = element_count(packed) * format_of(element).bytes;
  const std::span<const std::byte> data = file.bytes.subspan(std::min<uint64_t>(data_start, file.bytes.size()));
  if (offset > data.size() || size > data.size() - offset) return past_the_end(offset, size, data.size());
  tensor.bytes = Tensor(element, packed, data.subspan(offset, size), file.owner);
  return tensor;
}

class GgufReader {
 public:
  explicit GgufReader(const MappedFile& file) : file_(file) {}

  Catalog read() {
    read_version();
    const uint64_t tensor_count = read_count("tensors");
    const uint64_t key_count = read_count("keys");
    Catalog catalog;
    for (uint64_t i = 0; i < key_count; ++i) {
      const std::string key = read_name("key");
      const ValueType type = read_type();
      const uint64_t text = position_ + sizeof(uint64_t);
      if (!catalog.metadata.emplace(key, read_value(type, 0)).second) malformed("it is there twice");
      if (type == ValueType::String && position_ - text <= kLongestWord)
        catalog.words[key] = file_.text().substr(text, position_ - text);
    }
    std::map<std::string, Description> descriptions;
    for (uint64_t i = 0; i < tensor_count; ++i) {
      const std::string name = read_name("tensor");
      if (!descriptions.emplace(name, read_description()).second) malformed("it is there twice");
    }
    subject_.clear();
    const uint64_t alignment = alignment_of(catalog.metadata);
    const uint64_t data_start = (position_ + alignment - 1) / alignment * alignment;
    for (const auto& [name, description] : descriptions) catalog.add(name, locate(description, data_start, alignment));
    return catalog;
  }

 private:
  [[noreturn]] void fail(const std::string& cause) const { throw InputError({file_.path.string()}, cause); }
  [[noreturn]] void malformed(const std::string& cause) const {
    fail(fmt::format("malformed GGUF file{}: {}", subject_, cause));
  }

  void require_room(uint64_t count, uint64_t width) const {
    if (count > (file_.bytes.size() - position_) / width)
      fail(fmt::format("the file is truncated: its {} bytes end inside the GGUF header{}", file_.bytes.size(),
                       subject_));
    if (position_ + count * width > kMaxGgufHeaderBytes)
      malformed(fmt::format("the header passes the limit of {} bytes", kMaxGgufHeaderBytes));
  }

  std::string_view take(uint64_t count, uint64_t width = 1) {
    require_room(count, width);
    position_ += count * width;
    return file_.text().substr(position_ - count * width, count * width);
  }

  template <class Number>
  Number read_number() {
    Number number{};
    std::memcpy(&number, take(sizeof number).data(), sizeof number);
    return number;
  }

  void read_version() {
    take(4);
    const auto version = read_number<uint32_t>();
    if (version != 0 && (version & 0xffff) == 0)
      fail("the GGUF file is big-endian, and only little-endian ones can be read");
    if (version != 2 && version != 3)
      fail(fmt::format("the GGUF version is {}, and only 2 and 3 can be read", version));
  }

  uint64_t read_count(std::string_view things) {
    const auto count = read_number<uint64_t>();
    if (count > kMaxEntries) malformed(fmt::format("it claims {} {}, and the limit is {}", count, things, kMaxEntries));
    return count;
  }

  std::string read_name(std::string_view kind) {
    subject_.clear();
    const auto length = read_number<uint64_t>();
    if (length > kMaxNameBytes) malformed(fmt::format("the name of a {} claims {} bytes", kind, length));
    std::string name(take(length));
    subject_ = fmt::format(", at the {} `{}`", kind, name);
    return name;
  }

  ValueType read_type() {
    const auto type = read_number<uint32_t>();
    if (type >= kValueBytes.size()) malformed(fmt::format("{} is not a type of value", type));
    return static_cast<ValueType>(type);
  }

  std::optional<double> read_value(ValueType type, int depth) {
    switch (type) {
      case ValueType::U8:
      case ValueType::Bool: return read_number<uint8_t>();
      case ValueType::I8: return read_number<int8_t>();
      case ValueType::U16: return read_number<uint16_t>();
      case ValueType::I16: return read_number<int16_t>();
      case ValueType::U32: return read_number<uint32_t>();
      case ValueType::I32: return read_number<int32_t>();
      case ValueType::U64: return static_cast<double>(read_number<uint64_t>());
      case ValueType::I64: return static_cast<double>(read_number<int64_t>());
      case ValueType::F32: return read_number<float>();
      case ValueType::F64: return read_number<double>();
      case ValueType::String: take(read_number<uint64_t>()); break;
      case ValueType::Array: skip_array(depth + 1);
    }
    return std::nullopt;
  }

  void skip_array(int depth) {
    if (depth > kMaxArrayDepth) malformed(fmt::format("arrays nest more than {} deep", kMaxArrayDepth));
    const ValueType type = read_type();
    const auto count = read_number<uint64_t>();
    const uint64_t width = kValueBytes[static_cast<size_t>(type)];
    if (type == ValueType::String || type == ValueType::Array) {
      require_room(count, width);
      for (uint64_t i = 0; i < count; ++i) read_value(type, depth);
    } else {
      take(count, width);
    }
  }

  Description read_description() {
    const auto rank = read_number<uint32_t>();
    if (rank > kMaxAxes) malformed(fmt::format("it claims {} axes", rank));
    Shape shape(rank);
    // The innermost axis comes first.
    std::generate(shape.rbegin(), shape.rend(), [&] { return read_number<int64_t>(); });
    return {shape, read_number<uint32_t>(), read_number<uint64_t>()};
  }

  uint64_t alignment_of(const Metadata& metadata) const {
    const auto found = metadata.find("general.alignment");
    const double value = found == metadata.end() ? kDefaultAlignment : found->second.value_or(0);
    if (!(value >= 1 && value < 0x1p32) || value != std::floor(value))
      malformed("general.alignment is not a positive 32-bit integer");
    return static_cast<uint64_t>(value);
  }

  Catalog::Entry locate(const Description& tensor, uint64_t data_start, uint64_t alignment) const {
    const auto* scalar = std::find_if(kScalarTypes.begin(), kScalarTypes.end(),
                                      [&](const auto& known) { return known.first == tensor.type; });
    const std::optional<BlockFormat> blocks = block_format_with_id(tensor.type);
    if (scalar == kScalarTypes.end() && !blocks) {
      const bool retired = std::count(kRetiredTypes.begin(), kRetiredTypes.end(), tensor.type) != 0;
      return Catalog::Fault{fmt::format("it has the unknown ggml type {}{}", tensor.type,
                                        retired ? ", which ggml has retired: quantize the model again" : ""),
                            false, true};
    }
    Catalog::Entry entry = blocks ? locate_tensor(file_, data_start, tensor.offset, *blocks, tensor.shape)
                                  : locate_tensor(file_, data_start, tensor.offset, scalar->second, tensor.shape);
    if (std::holds_alternative<StoredTensor>(entry) && tensor.offset % alignment != 0)
      return Catalog::Fault{
          fmt::format("its offset {} is not a multiple of the file's alignment, {}", tensor.offset, alignment)};
    return entry;
  }

  const MappedFile& file_;
  uint64_t position_ = 0;
  std::string subject_;  // What is being read, as a part of a message.
};

}  // namespace

Catalog gguf_catalog(const MappedFile& file) { return GgufReader(file).read(); }

}  // namespace tpcheck
