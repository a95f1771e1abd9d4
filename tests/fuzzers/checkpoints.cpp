// Files of tensors: checkpoints and cases.
#include <fmt/core.h>

#include "data/checkpoint.h"
#include "data/encoded.h"
#include "data/safetensors.h"
#include "program/case_source.h"
#include "program/loading.h"
#include "program/parser.h"
#include "tests/fuzzers/subject.h"
#include "tests/fuzzers/support.h"
#include "tests/support/gguf.h"

namespace tpcheck::test {
namespace {

namespace fs = std::filesystem;

// As `rows` and `load` would.
void use_tensors(Checkpoint checkpoint) {
  checkpoint.open_all();
  for (const std::string& name : checkpoint.names()) {
    const StoredTensor stored = checkpoint.find(name).value();
    if (element_count(stored.shape) == 0) continue;  // No declaration has such a shape.
    read_in_place(name, stored, {.type = {stored.blocks ? Scalar::F32 : stored.bytes.type()}, .blocks = stored.blocks});
    read_converted(name, stored, {.type = {Scalar::BF16}});
    if (!stored.shape.empty() && stored.shape.back() % 32 == 0)
      read_converted(name, stored, {.blocks = BlockFormat::Q4_0});
  }
  checkpoint.metadata();
}

// The address sanitizer guards the ends of the heap's blocks, and not those of a mapped file.
void use_from_heap(const fs::path& path, Catalog (*catalog_of)(const MappedFile&)) {
  MappedFile file(path);
  const std::vector<std::byte> copy(file.bytes.begin(), file.bytes.end());
  file.bytes = copy;
  use_tensors(Checkpoint(path, catalog_of(file)));
}

class GgufFiles : public FuzzSubject {
 public:
  explicit GgufFiles(const fs::path& folder) : path_(folder / "m-00001-of-00002.gguf") {
    write_file(folder / "m-00002-of-00002.gguf", Gguf().part(1, 2).tensor("last", 0, {1}, bytes_of(1.0F)).bytes());
  }

  std::vector<std::string> seeds() const override {
    std::vector<std::string> files = {
        Gguf().part(0, 2).tensor("a", 0, {2}, bytes_of(1.0F, 2.0F)).tensor("b", 24, {1, 2}, "12").bytes(),
        Gguf()
            .key("general.alignment", 4, bytes_of(32))
            .key("general.architecture", 8, Gguf::text("llama"))
            .key("eps", 6, bytes_of(1e-5F))
            .key("tokens", 9, bytes_of(8, uint64_t{2}) + Gguf::text("a") + Gguf::text("bc"))
            .key("nested", 9, bytes_of(9, uint64_t{1}, 5, uint64_t{2}, 1, 2))
            .tensor("w", 1, {32}, std::string(64, '\x30'))
            .bytes()};
    for (const BlockFormat format : block_formats()) {
      const BlockLayout& layout = layout_of(format);
      const auto id = static_cast<uint32_t>(format);
      files.push_back(Gguf().tensor("w", id, {1, layout.values}, std::string(layout.bytes, '\x11')).bytes());
    }
    return files;
  }

  void read(std::string_view input) const override {
    if (!input.starts_with("GGUF")) throw InputError({}, "it would be read as another kind of file");
    write_file(path_, input);
    read_as_any({[&] { use_from_heap(path_, gguf_catalog); }, [&] { use_tensors(Checkpoint(path_)); }});
  }

  bool is_text() const override { return false; }

 private:
  fs::path path_;
};

// An input that begins with `{` is a header up to its first NUL, and then the data, so the header may change in length.
// Its header is also read as an index, and as a config.json.
class SafetensorsFiles : public FuzzSubject {
 public:
  explicit SafetensorsFiles(fs::path folder) : folder_(std::move(folder)) {
    write_safetensors(folder_ / "shard", {.tensors = {{"w", Tensor::rounded(Scalar::F16, {}, std::array{1.0})}}});
    for (const char* text :
         {"dim N in 1..4\ndim K in {2, 3}\ninput x : bf16[N, 2 * K] in [-N, N]\nparam n : i32\noutput y : f32 = x * "
          "n\n",
          "dim T in 1..3\nsteps T\ninput x : f16[2]\nstate s : f32[2] in [0, 1]\nnext s = s + x\noutput y : f32 = s\n",
          "dim K in 32..64 step 32\nsteps 2\ninput x : q4_1[1, K] in [-1, 1]\nstate s : f32[1] = zeros\n"
          "next s = sum(x)\n"})
      programs_.push_back(parse_program(text, folder_ / "p.tp"));
  }

  std::vector<std::string> seeds() const override {
    std::vector<std::string> files = {R"({"metadata": {"total_size": 2}, "weight_map": {"w": "shard"}})",
                                      R"({"text": {"eps": 1e-05, "ids": [1, 2]}, "limit": [0, Infinity], "a": true})"};
    const auto add_written = [&] {
      const std::string& file = files.emplace_back(read_file(folder_ / "seed"));
      uint64_t length = 0;
      std::memcpy(&length, file.data(), sizeof length);
      files.push_back(file.substr(sizeof length).insert(length, 1, '\0'));
    };
    for (const Program& program : programs_) {
      write_case(program, data_case(program, program.largest_sizes(), 0), folder_ / "seed");
      add_written();
    }
    for (const Scalar type : {Scalar::F64, Scalar::BF16, Scalar::E4M3, Scalar::I64, Scalar::Bool}) {
      write_safetensors(folder_ / "seed", {.tensors = {{"y", Tensor::rounded(type, {1, 4}, std::vector(4, 1.0))}}});
      add_written();
    }
    return files;
  }

  void read(std::string_view input) const override {
    const fs::path path = folder_ / "file";
    const std::string_view header = input.substr(0, input.find('\0'));
    const std::string_view data = input.substr(std::min(header.size() + 1, input.size()));
    const bool is_split = input.starts_with('{');
    write_file(path, is_split ? fmt::format("{}{}{}", bytes_of<uint64_t>(header.size()), header, data) : input);
    write_file(folder_ / "config.json", header);
    const auto as_index = [&] {
      refuse_any(header, {"/", "\\"});
      use_tensors(Checkpoint(folder_ / "config.json"));
    };
    read_as_any({[&] { use_from_heap(path, safetensors_catalog); }, as_index,
                 [&] { Checkpoint(folder_ / "shard").metadata(); }, [&] { use_case(programs_[0], path); },
                 [&] { use_case(programs_[1], path); }, [&] { use_case(programs_[2], path); }});
  }

 private:
  static void use_case(const Program& program, const fs::path& path) {
    read_as_any(
        {[&] {
           const CaseSource source = CaseSource::at(path);
           const Case input = read_case(program, source);
           input.inputs_at(input.steps - 1);
           unread_tensors(program, source);
         },
         [&] { read_results(program, constant_part(program, least_sizes(program)), CaseSource::at(path))(0); }});
  }

  fs::path folder_;
  std::vector<Program> programs_;
};

}  // namespace

std::unique_ptr<FuzzSubject> gguf_subject(const fs::path& folder) { return std::make_unique<GgufFiles>(folder); }
std::unique_ptr<FuzzSubject> safetensors_subject(const fs::path& folder) {
  return std::make_unique<SafetensorsFiles>(folder);
}

}  // namespace tpcheck::test
