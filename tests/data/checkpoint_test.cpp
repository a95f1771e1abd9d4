#include "data/checkpoint.h"

#include <sys/resource.h>

#include "core/error.h"
#include "core/files.h"
#include "data/safetensors.h"
#include "tests/support/gguf.h"
#include "tests/support/test.h"

namespace tpcheck {
namespace {

namespace fs = std::filesystem;
using test::bytes_of;
using test::Gguf;

constexpr uint32_t kF32 = 0;
constexpr uint32_t kQ8_0 = 8;

struct Folder {
  fs::path write(const std::string& name, const std::string& bytes) const {
    write_file(path / name, bytes);
    return path / name;
  }

  fs::path write_number(const std::string& file, const std::string& name, double value) const {
    write_safetensors(path / file, {{{name, Tensor::rounded(Scalar::F32, {1}, std::vector{value})}}});
    return path / file;
  }

  TemporaryFolder folder;
  fs::path path = folder.path();
};

double first_value(const fs::path& path, const std::string& name) {
  return Checkpoint(path).find(name).value().bytes.value(0);
}

std::string refusal_of_tensor(const fs::path& path, const std::string& name) {
  try {
    Checkpoint(path).find(name);
  } catch (const InputError& error) {
    return error.what();
  }
  return "no error";
}

void check_refused(const fs::path& path, const std::string& name, const std::string& cause) {
  const std::string message = refusal_of_tensor(path, name);
  INFO(message << "\nshould hold: " << cause);
  CHECK(test::contains(message, cause));
}

Gguf holding(const std::string& name, float value) { return Gguf().tensor(name, kF32, {1}, bytes_of(value)); }

Gguf with_metadata() {
  const std::string words = bytes_of(8, uint64_t{2}) + Gguf::text("a") + Gguf::text("");
  return Gguf()
      .key("name", 8, Gguf::text("tiny"))
      .key("nested", 9, bytes_of(9, uint64_t{2}) + words + bytes_of(3, uint64_t{1}, int16_t{7}))
      .key("layers", 4, bytes_of(30))
      .key("shift", 1, bytes_of(int8_t{-3}))
      .key("eps", 6, bytes_of(1e-5F));
}

std::string safetensors(const std::string& header, const std::string& data) { return Gguf::text(header) + data; }

TEST_CASE("GGUF gives tensors with their axes in row-major order, and numbers from its metadata", "[checkpoint]") {
  const Folder folder;
  Gguf file = with_metadata();
  file.version = GENERATE(2, 3);
  file.alignment = GENERATE(32, 256);
  if (file.alignment != 32) file.key("general.alignment", 4, bytes_of(256));
  file.tensor("q", kQ8_0, {3, 64}, std::string(6 * 34, 'q'))
      .tensor("f", kF32, {2, 1}, bytes_of(1.5F, 2.5F))
      .tensor("b", 30, {1}, bytes_of<uint16_t>(0xc040));
  Checkpoint checkpoint(folder.write("any name", file.bytes()));
  const StoredTensor q = checkpoint.find("q").value();
  CHECK(q.blocks == BlockFormat::Q8_0);
  CHECK(q.shape == Shape{3, 64});
  CHECK(q.bytes.shape() == Shape{3, 68});
  CHECK(checkpoint.find("f")->bytes.value(1) == 2.5);
  CHECK(checkpoint.find("b")->bytes.value(0) == -3);
  CHECK(!checkpoint.find("g"));
  CHECK(checkpoint.names() == std::vector<std::string>{"b", "f", "q"});
  CHECK(checkpoint.metadata().at("layers") == 30);
  CHECK(checkpoint.metadata().at("shift") == -3);
  CHECK(checkpoint.metadata().at("eps") == 1e-5F);
  CHECK(!checkpoint.metadata().at("name"));
}

TEST_CASE("a tensor that cannot be read does not block the others", "[checkpoint]") {
  const Folder folder;
  const std::string some(64, '\0');
  const fs::path gguf = folder.write("m.gguf", holding("good", 4)
                                                   .tensor("new", 99, {32}, some)
                                                   .tensor("old", 4, {32}, some)
                                                   .tensor("ragged", kQ8_0, {2, 48}, some + some)
                                                   .tensor("huge", kF32, {int64_t{1} << 40, int64_t{1} << 40}, some)
                                                   .tensor("negative", kF32, {-1}, some)
                                                   .tensor("odd", kF32, {1}, some, 4)
                                                   .bytes());
  CHECK(first_value(gguf, "good") == 4);
  check_refused(gguf, "new", "unknown ggml type 99");
  check_refused(gguf, "old", "retired");
  check_refused(gguf, "ragged", "rows of 48 values are not whole blocks");
  check_refused(gguf, "huge", "impossibly large");
  check_refused(gguf, "negative", "impossibly large");
  check_refused(gguf, "odd", "not a multiple of the file's alignment");

  const fs::path other = folder.write("m.safetensors", safetensors(R"({
      "good": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]},
      "new": {"dtype": "F3", "shape": [1], "data_offsets": [4, 8]},
      "short": {"dtype": "F32", "shape": [2], "data_offsets": [8, 12]},
      "one": {"dtype": "F32", "shape": [2], "data_offsets": [12, 20]},
      "two": {"dtype": "F32", "shape": [1], "data_offsets": [16, 20]},
      "bare": 1})",
                                                                   bytes_of(4.0F) + std::string(16, '\0')));
  CHECK(first_value(other, "good") == 4);
  check_refused(other, "new", "unknown dtype F3");
  check_refused(other, "short", "does not fit F32[2]");
  check_refused(other, "one", "overlaps");
  check_refused(other, "bare", "no valid data_offsets");
}

TEST_CASE("a file that lacks bytes is refused, wherever it is cut", "[checkpoint]") {
  const Folder folder;
  const std::string gguf = with_metadata().tensor("w", kF32, {1}, "wwww").tensor("z", kF32, {1}, "zzzz").bytes();
  for (const std::string& whole : {gguf, read_file(folder.write_number("whole", "w", 1))}) {
    CHECK(refusal_of_tensor(folder.write("cut", whole), "w") == "no error");
    for (size_t size = 0; size < whole.size(); ++size)
      check_refused(folder.write("cut", whole.substr(0, size)), "w", "truncated");
  }
  for (const uint64_t offset : {uint64_t{64}, ~uint64_t{31}}) {
    const fs::path path = folder.write("far", holding("w", 1).tensor("z", kF32, {8}, "", offset).bytes());
    check_refused(path, "z", "past the end of the file");
    check_refused(path, "w", "at the tensor `z`");
  }
}

TEST_CASE("an absurd header is refused with its cause", "[checkpoint]") {
  const Folder folder;
  const uint64_t many = uint64_t{1} << 62;
  std::string deep;
  for (int i = 0; i < 100; ++i) deep += bytes_of(9, uint64_t{1});
  const std::vector<std::pair<std::string, std::string>> rows = {
      {"GGUF" + bytes_of(1, many, many), "version is 1"},
      {"GGUF" + bytes_of(3 << 24, many, many), "big-endian"},
      {"GGUF" + bytes_of(3, many, uint64_t{0}), "tensors, and the limit is"},
      {"GGUF" + bytes_of(3, uint64_t{0}, uint64_t{1}, many), "the name of a key claims"},
      {Gguf().key("k", 13, "").bytes(), "at the key `k`: 13 is not a type of value"},
      {Gguf().key("k", 8, bytes_of(many)).bytes(), "truncated"},
      {Gguf().key("k", 9, bytes_of(10, many)).bytes(), "truncated"},
      {Gguf().key("k", 9, bytes_of(8, many)).bytes(), "truncated"},
      {Gguf().key("k", 9, deep).bytes(), "nest more than"},
      {Gguf().key("general.alignment", 4, bytes_of(0)).bytes(), "general.alignment"},
      {Gguf().tensor("w", kF32, Shape(9, 1), "").bytes(), "at the tensor `w`: it claims 9 axes"},
      {holding("w", 1).tensor("w", kF32, {1}, "wwww").bytes(), "it is there twice"},
      {holding("w", 1).part(3, 2).bytes(), "part 4 of 2"},
      {safetensors("[]", ""), "not a JSON object"},
      {"PK\3\4 an archive", "not a GGUF file"},
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {R"({"hidden_size": 576})", "no `weight_map`"},
  };
  for (const auto& [bytes, cause] : rows) check_refused(folder.write("file", bytes), "w", cause);
  check_refused(folder.path / "absent", "w", "cannot read the file");
}

TEST_CASE("any part of a split GGUF file opens all of it", "[checkpoint]") {
  const Folder folder;
  const std::vector<fs::path> parts = {
      folder.write("m-00001-of-00003.gguf", with_metadata().part(0, 3).bytes()),
      folder.write("m-00002-of-00003.gguf", holding("a", 1).part(1, 3).bytes()),
      folder.write("m-00003-of-00003.gguf", holding("b", 2).part(2, 3).bytes()),
  };
  for (const fs::path& path : {parts[0], parts[2], folder.path}) {
    CHECK(first_value(path, "a") == 1);
    CHECK(first_value(path, "b") == 2);
    CHECK(Checkpoint(path).metadata().at("layers") == 30);
  }
  CHECK(Checkpoint(parts[0]).files() == parts);
  CHECK(!Checkpoint(parts[0]).find("c"));

  fs::rename(parts[1], folder.path / "renamed.gguf");
  CHECK(first_value(parts[0], "b") == 2);
  check_refused(parts[0], "a", "m-00002-of-00003.gguf is missing");
  check_refused(folder.path / "renamed.gguf", "b", "their names must end like `-00001-of-00003.gguf`");
  check_refused(folder.path, "b", "several checkpoints");
  fs::copy(parts[2], parts[1]);
  check_refused(parts[0], "a", "it says that it is part 3 of 3");
}

TEST_CASE("an index leads to the shards, and config.json gives the metadata", "[checkpoint]") {
  const Folder folder;
  folder.write_number("one.safetensors", "a", 1);
  folder.write_number("two.safetensors", "b", 2);
  folder.write("config.json", R"({"text": {"heads": 9}, "limit": [0.0, Infinity], "tied": true, "act": "silu"})");
  const fs::path index = folder.write("model.safetensors.index.json",
                                      "\xef\xbb\xbf\r\n"
                                      R"({"weight_map":
      {"a": "one.safetensors", "b": "two.safetensors", "c": "two.safetensors", "d": "three.safetensors"}})");
  CHECK(first_value(index, "a") == 1);
  CHECK(first_value(folder.path, "b") == 2);
  check_refused(index, "c", "the index puts it in two.safetensors, which has no such tensor");
  check_refused(index, "d", "three.safetensors is missing");
  Checkpoint checkpoint(index);
  CHECK(!checkpoint.find("e"));
  CHECK(checkpoint.files().size() == 5);
  CHECK(checkpoint.metadata().at("text.heads") == 9);
  CHECK(checkpoint.metadata().at("tied") == 1);
  CHECK(!checkpoint.metadata().at("act"));
}

TEST_CASE("opening 16 GiB touches only the header and the tensor that is used", "[checkpoint]") {
  const Folder folder;
  constexpr int64_t kHole = int64_t{1} << 34;
  const std::string gguf = holding("w", 5).tensor("hole", kF32, {kHole / 4}, "").bytes();
  const std::string other = safetensors(R"({"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]},
      "hole": {"dtype": "U8", "shape": [17179869184], "data_offsets": [4, 17179869188]}})",
                                        bytes_of(5.0F));
  const auto page_faults = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt + usage.ru_majflt;
  };
  for (const std::string& start : {gguf, other}) {
    const fs::path path = folder.write("large", start);
    fs::resize_file(path, start.size() + kHole);
    const int64_t before = page_faults();
    CHECK(first_value(path, "w") == 5);
    CHECK(std::ssize(Checkpoint(path).find("hole")->bytes.bytes()) == kHole);
    // Reading it all would take 8192 faults even in huge pages.
    CHECK(page_faults() - before < 500);
  }
}

}  // namespace
}  // namespace tpcheck
