#include "data/safetensors.h"

#include <algorithm>

#include "core/error.h"
#include "core/files.h"
#include "tests/support/test.h"

namespace tpcheck {
namespace {

using namespace std::string_literals;

std::string file_bytes(const std::string& header, const std::string& data) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

TensorFile read_bytes(const std::string& bytes) {
  const TemporaryFolder folder;
  write_file(folder.path() / "file", bytes);
  return read_safetensors(folder.path() / "file");
}

std::string refusal(const std::string& bytes) {
  try {
    read_bytes(bytes);
  } catch (const InputError& error) {
    return error.what();
  }
  return "no error";
}

std::string sample() {
  return file_bytes(R"({"f":{"dtype":"F32","shape":[],"data_offsets":[2,6]},"__metadata__":{"format":"pt"},)"
                    R"("e":{"dtype":"F8_E4M3","shape":[2,1],"data_offsets":[0,2]},)"
                    R"("none":{"dtype":"I64","shape":[0,3],"data_offsets":[2,2]},)"
                    R"("u":{"dtype":"U16","shape":[1],"data_offsets":[6,8]}} )",
                    "\x7e\xb8\x00\x00\xc0\x3f\x01\x00"s);
}

TEST_CASE("a file is read as the format lays it out, aligned or not", "[safetensors]") {
  const TensorFile file = read_bytes(sample());
  CHECK(file.tensors.at("e").shape() == Shape{2, 1});
  CHECK(file.tensors.at("e").value(0) == 448);
  CHECK(file.tensors.at("e").value(1) == -1);
  CHECK(file.tensors.at("f").shape().empty());
  CHECK(file.tensors.at("f").value(0) == 1.5);
  CHECK(file.tensors.at("none").size() == 0);
  CHECK(file.unreadable.at("u") == "U16");
  CHECK(file.metadata.at("format") == "pt");
}

TEST_CASE("every type is written aligned, and read back", "[safetensors]") {
  TensorFile file{.metadata = {{"note", "\"\u00e9\"\n"}}};
  for (const Format& format : kFormats)
    file.tensors[std::string(format.name)] =
        Tensor::rounded(*scalar_named(format.name), {3}, std::array{format.lowest, 1.0, format.highest});
  const TemporaryFolder folder;
  write_safetensors(folder.path() / "file", file);
  const TensorFile read = read_safetensors(folder.path() / "file");
  CHECK(read.metadata == file.metadata);
  for (const auto& [name, written] : file.tensors) {
    const Tensor& tensor = read.tensors.at(name);
    CHECK(tensor.type() == (name == "tf32" ? Scalar::F32 : written.type()));
    CHECK(std::ranges::equal(tensor.bytes(), written.bytes()));
    CHECK(reinterpret_cast<uintptr_t>(tensor.bytes().data()) % format_of(tensor.type()).bytes == 0);
  }
}

TEST_CASE("a file cut anywhere is truncated", "[safetensors]") {
  const std::string whole = sample();
  for (size_t length = 0; length < whole.size(); ++length)
    CHECK(test::contains(refusal(whole.substr(0, length)), "truncated"));
}

TEST_CASE("a malformed file is refused with its cause", "[safetensors]") {
  const auto entry = [](const std::string& shape, const std::string& offsets) {
    return R"({"dtype":"I16","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}";
  };
  const std::vector<std::pair<std::string, std::string>> rows = {
      {"{", "not a JSON object"},
      {std::string(100000, '[') + std::string(100000, ']'), "nested more than 32 deep"},
      {R"({"__metadata__":{"a":1}})", "map of strings"},
      {R"({"a":3})", "no valid data_offsets"},
      {R"({"a":{"shape":[2],"data_offsets":[0,4]}})", "no valid dtype"},
      {R"({"a":)" + entry("[-2]", "[0,4]") + "}", "no valid shape"},
      {R"({"a":)" + entry("[2]", "[4,0]") + "}", "no valid data_offsets"},
      {R"({"a":)" + entry("[3]", "[0,4]") + "}", "has 4 bytes, which does not fit I16[3]"},
      {R"({"a":)" + entry("[2,3,3074457345618258603]", "[0,4]") + "}", "does not fit"},
      {R"({"a":)" + entry("[2]", "[0,4]") + R"(,"b":)" + entry("[0,4611686018427387904]", "[4,4]") + "}",
       "does not fit"},
      {R"({"a":)" + entry("[1]", "[2,4]") + "}", "follows a gap"},
      {R"({"a":)" + entry("[1]", "[0,2]") + "}", "2 bytes follow"},
      {R"({"a":)" + entry("[2]", "[0,4]") + R"(,"b":)" + entry("[1]", "[2,4]") + "}", "overlaps"},
  };
  for (const auto& [header, cause] : rows) {
    INFO(cause);
    CHECK(test::contains(refusal(file_bytes(header, "abcd")), cause));
  }
  CHECK(test::contains(refusal("some text in another format"), "not a safetensors file"));
}

}  // namespace
}  // namespace tpcheck
