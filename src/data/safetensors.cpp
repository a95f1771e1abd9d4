#include "data/safetensors.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <optional>
#include <tuple>

#include "core/error.h"
#include "core/files.h"
#include "data/catalog.h"
#include "data/json_limits.h"
#include "data/possible_shape.h"

// A file is the header's length as a little-endian u64, the header in JSON, and the tensors' bytes with no gaps.
namespace tpcheck {
namespace {

using nlohmann::json;

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t kLengthBytes = 8;
constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.
constexpr const char* kMetadataKey = "__metadata__";

// In the order of Scalar.
constexpr std::array<std::string_view, kFormats.size()> kDtypes = {
    "F64", "F32", "F32", "F16", "BF16", "F8_E4M3", "F8_E5M2", "I8", "U8", "I16", "I32", "I64", "BOOL"};

std::optional<Scalar> scalar_of(std::string_view dtype) {
  const auto* found = std::find(kDtypes.begin(), kDtypes.end(), dtype);
  if (found == kDtypes.end()) return std::nullopt;
  return static_cast<Scalar>(found - kDtypes.begin());
}

struct Entry {
  std::string name;
  std::string dtype;
  Shape shape;
  int64_t begin = 0;
  int64_t end = 0;
};

void sort_by_place(std::vector<Entry>& entries) {
  std::sort(entries.begin(), entries.end(),
            [](const Entry& a, const Entry& b) { return std::tie(a.begin, a.end) < std::tie(b.begin, b.end); });
}

class Reader {
 public:
  explicit Reader(const MappedFile& file) : file_(file), rest_(file.bytes) {}

  TensorFile read() {
    const json header = take_header();
    TensorFile file;
    std::vector<Entry> entries;
    for (const auto& item : header.items()) {
      if (item.key() == kMetadataKey) {
        file.metadata = metadata(item.value());
      } else {
        entries.push_back(entry(item.key(), item.value()));
      }
    }
    check_layout(entries);
    for (const Entry& entry : entries) {
      if (const auto type = scalar_of(entry.dtype)) {
        file.tensors.emplace(entry.name, tensor(entry, *type));
      } else {
        file.unreadable.emplace(entry.name, entry.dtype);
      }
    }
    return file;
  }

  Catalog catalog() {
    const json header = take_header();
    Catalog catalog;
    std::vector<Entry> readable;
    for (const auto& item : header.items()) {
      if (item.key() == kMetadataKey) continue;
      Catalog::Entry stored;
      try {
        const Entry own = entry(item.key(), item.value());
        stored = locate(own);
        if (std::holds_alternative<StoredTensor>(stored) && own.begin < own.end) readable.push_back(own);
      } catch (const InputError& error) {
        stored = Catalog::Fault{error.what()};
      }
      catalog.add(item.key(), std::move(stored));
    }
    sort_by_place(readable);
    for (size_t i = 1, furthest = 0; i < readable.size(); ++i) {
      if (readable[i].begin < readable[furthest].end) {
        catalog.tensors[readable[i].name] = catalog.tensors[readable[furthest].name] = Catalog::Fault{fmt::format(
            "malformed safetensors file: tensor \"{}\" overlaps \"{}\"", readable[i].name, readable[furthest].name)};
      }
      if (readable[i].end > readable[furthest].end) furthest = i;
    }
    return catalog;
  }

 private:
  [[noreturn]] void fail(const std::string& cause) const { throw InputError({file_.path.string()}, cause); }
  [[noreturn]] void malformed(const std::string& cause) const { fail("malformed safetensors file: " + cause); }

  json take_header() {
    uint64_t length = 0;
    std::memcpy(&length, rest_.data(), kLengthBytes);
    rest_ = rest_.subspan(kLengthBytes);
    if (length > kMaxHeaderBytes) fail("not a safetensors file: it does not begin with the length of a header");
    if (length > rest_.size())
      fail(fmt::format("the file is truncated: its header needs {} bytes, and {} are left", length, rest_.size()));
    const char* text = reinterpret_cast<const char*>(rest_.data());
    if (const auto excess = excess_in({text, length})) malformed("its header cannot be read: " + *excess);
    json header = json::parse(text, text + length, nullptr, false);
    if (!header.is_object()) malformed("its header is not a JSON object");
    rest_ = rest_.subspan(length);
    return header;
  }

  std::map<std::string, std::string> metadata(const json& value) const {
    if (value.is_null()) return {};
    if (!value.is_object() || !std::all_of(value.begin(), value.end(), [](const json& v) { return v.is_string(); }))
      malformed("its metadata is not a map of strings");
    return value;
  }

  Entry entry(const std::string& name, const json& value) const {
    const auto counts = [&](const char* key) {
      const auto is_count = [](const json& v) { return v.is_number_unsigned() && v.get<int64_t>() >= 0; };
      const auto list = value.find(key);
      if (list == value.end() || !list->is_array() || !std::all_of(list->begin(), list->end(), is_count))
        malformed(fmt::format("tensor \"{}\" has no valid {}", name, key));
      return list->get<std::vector<int64_t>>();
    };
    const std::vector<int64_t> offsets = counts("data_offsets");
    if (offsets.size() != 2 || offsets[0] > offsets[1])
      malformed(fmt::format("tensor \"{}\" has no valid data_offsets", name));
    if (!value.contains("dtype") || !value["dtype"].is_string())
      malformed(fmt::format("tensor \"{}\" has no valid dtype", name));
    return {name, value["dtype"], counts("shape"), offsets[0], offsets[1]};
  }

  void check_layout(std::vector<Entry>& entries) const {
    sort_by_place(entries);
    int64_t end = 0;
    for (const Entry& entry : entries) {
      if (entry.begin != end)
        malformed(
            fmt::format("tensor \"{}\" {}", entry.name, entry.begin < end ? "overlaps another" : "follows a gap"));
      end = entry.end;
    }
    if (end > std::ssize(rest_))
      fail(fmt::format("the file is truncated: its tensors need {} bytes, and {} are left", end, rest_.size()));
    if (end < std::ssize(rest_)) malformed(fmt::format("{} bytes follow its last tensor", std::ssize(rest_) - end));
  }

  Tensor tensor(const Entry& entry, Scalar type) const {
    if (!is_possible(entry.shape) || element_count(entry.shape) * format_of(type).bytes != entry.end - entry.begin)
      malformed(fmt::format("tensor \"{}\" has {} bytes, which does not fit {}{}", entry.name, entry.end - entry.begin,
                            entry.dtype, to_string(entry.shape)));
    return {type, entry.shape, rest_.subspan(entry.begin, entry.end - entry.begin), file_.owner};
  }

  Catalog::Entry locate(const Entry& entry) const {
    // An end past the file's is the likelier cause of a wrong size.
    if (entry.end > std::ssize(rest_)) return past_the_end(entry.begin, entry.end - entry.begin, rest_.size());
    const auto type = scalar_of(entry.dtype);
    if (!type)
      return Catalog::Fault{fmt::format("it has the unknown dtype {}, which is no type of the language", entry.dtype),
                            false, true};
    return StoredTensor{entry.shape, std::nullopt, tensor(entry, *type)};
  }

  const MappedFile& file_;
  std::span<const std::byte> rest_;
};

}  // namespace

TensorFile read_safetensors(const std::filesystem::path& path) { return Reader(MappedFile(path)).read(); }

Catalog safetensors_catalog(const MappedFile& file) { return Reader(file).catalog(); }

void write_safetensors(const std::filesystem::path& path, const TensorFile& file) {
  json header = json::object();
  if (!file.metadata.empty()) header[kMetadataKey] = file.metadata;
  std::vector<std::string_view> pieces(2);  // The first two are the header's length and text.
  size_t offset = 0;
  // Widest first, after a padded header, leaves every tensor aligned.
  for (const int width : {8, 4, 2, 1}) {
    for (const auto& [name, values] : file.tensors) {
      const Tensor& tensor = values.in_memory();
      if (format_of(tensor.type()).bytes != width) continue;
      header[name] = {{"dtype", kDtypes[static_cast<size_t>(tensor.type())]},
                      {"shape", tensor.shape()},
                      {"data_offsets", {offset, offset + tensor.bytes().size()}}};
      pieces.emplace_back(reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size());
      offset += tensor.bytes().size();
    }
  }
  std::string text = header.dump(-1, ' ', false, json::error_handler_t::replace);
  const uint64_t length = (text.size() + 7) / 8 * 8;
  text.resize(length, ' ');
  pieces[0] = {reinterpret_cast<const char*>(&length), kLengthBytes};
  pieces[1] = text;
  write_file(path, pieces);
}

}  // namespace tpcheck
