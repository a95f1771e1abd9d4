// Programs, and the JSON files that they name.
#include <boost/algorithm/string/replace.hpp>

#include "data/safetensors.h"
#include "program/case.h"
#include "program/declaration.h"
#include "program/parser.h"
#include "tests/fuzzers/subject.h"
#include "tests/fuzzers/support.h"

namespace tpcheck::test {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMostElements = 1 << 12;

// Makes the program's data, where that is small.
void make_data(const Program& program) {
  const Sizes sizes = least_sizes(program);
  int64_t elements = 0;
  for (const TensorDecl& tensor : program.tensors) elements += element_count(shape_at(tensor.shape, sizes));
  if (elements <= kMostElements) data_case(program, sizes, 0);
}

// A loop may take seconds to reach the limit on operations, and minutes under the sanitizers.
bool has_long_loop(std::string_view text) {
  for (size_t at = text.find("for"); at != std::string::npos; at = text.find("for", at + 1)) {
    const std::string_view head = text.substr(at, text.find_first_of("{\n", at) - at);
    const auto in_number = [](char c, char) { return c >= '0' && c <= '9'; };
    if (head.find("..") != std::string::npos &&
        std::search_n(head.begin(), head.end(), 3, '0', in_number) != head.end())
      return true;
  }
  return false;
}

// What the corpus lacks.
const std::vector<std::string> kPrograms = {
    R"(checkpoint "w.safetensors"
param w : q8_0[2, 32] = load("w")
param v : f32[32, 2] in [0, 2] = rows("w", transposed = true)
record half
output y : bf16(sr) = matmul(w, v)
)",
    R"(target sm_80, rdu(chips = 2, machine = "sn40l.json", split = output)
dim N in {2, 4}
input x : f32[N, 2] at hbm chip 1 in [-N, N / 3] = normal(0, 1)
param p : i8[2] = [1, -2]
output y : e4m3(sat) = x[::-1, 0:1] * p
)",
    R"(dim N in 4..64 step 4
function halves(x, scale = 2) {
  assert N % 2 == 0, "N is {N}"
  return x[:N // 2] * scale, x[N // 2:]
}
input x : f16[N] in [-1, 1] = uniform(-1, 1)
for i in 1..3 {
  a, b = halves(x)
  if i == 2 {
    x = concat([b, a])
  } else {
    x : f16 = concat([a, b])
  }
}
output y : f32 = x.{1 + 2}
allow race at "k.cu:3"
scratch s : i32[N] strides [2] offset 1 = zeros
source "k.cu" "-O3"
launch "k<{N}>"<<<(N, 2), 32, 4 * N>>>({i64(N), f32(0.5)}, null, s, y) when N > 2
)"};

class Programs : public FuzzSubject {
 public:
  explicit Programs(fs::path folder) : folder_(std::move(folder)) {
    for (const char* library : {"corpus/models/layers.tp", "corpus/ops/declared_tensors.json", "machines/sn40l.json",
                                "models/gpt2.tp", "models/linear.tp", "models/llama.tp"})
      fs::copy_file(fs::path(TPCHECK_SOURCE_DIR) / library, folder_ / fs::path(library).filename());
    write_safetensors(folder_ / "w.safetensors",
                      {.tensors = {{"w", Tensor::rounded(Scalar::F32, {2, 32}, std::vector(64, 0.3))}}});
  }

  std::vector<std::string> seeds() const override {
    std::vector<std::string> texts = kPrograms;
    for (const fs::path& path : project_files("corpus", ".tp")) {
      // Comments would take most of the changes.
      std::string text;
      bool in_comment = false;
      for (const char c : read_file(path)) {
        in_comment = c == '#' || (in_comment && c != '\n');
        if (!in_comment) text += c;
      }
      if (path.filename() != "layers.tp") texts.push_back(boost::replace_all_copy(text, "../", ""));
    }
    return texts;
  }

  void read(std::string_view input) const override {
    refuse_any(input, {"\"/", "../", "}/", "$"});
    if (!has_long_loop(input)) make_data(parse_program(input, folder_ / "p.tp"));
  }

 private:
  fs::path folder_;
};

class Declarations : public FuzzSubject {
 public:
  explicit Declarations(fs::path folder) : folder_(std::move(folder)) {}

  std::vector<std::string> seeds() const override {
    std::vector<std::string> texts;
    for (const fs::path& path : project_files("machines", ".json")) texts.push_back(read_file(path));
    const std::vector<Init> inits = {init::Zero{},
                                     init::External{},
                                     init::Pattern{9, -4},
                                     init::Values{{1, -2}},
                                     init::FloatValues{{0, std::bit_cast<uint64_t>(2.0)}},
                                     init::ConstF{std::bit_cast<uint64_t>(3.0)},
                                     init::RandomBf16{7, -500}};
    for (const Init& init : inits) {
      for (const Scalar type : {Scalar::I8, Scalar::I64, Scalar::BF16, Scalar::E4M3}) {
        if (std::holds_alternative<init::RandomBf16>(init) && type != Scalar::BF16) continue;
        const Declaration input = {.name = "x", .elements = {1, 2}, .type = type, .init = init, .range = {{-8, 8}}};
        const Declaration shard = {.name = "w_c0", .role = Role::Param, .space = Space::Hbm, .chip = 0};
        texts.push_back(to_json(std::array{input, shard}));
      }
    }
    return texts;
  }

  void read(std::string_view input) const override {
    write_file(folder_ / "f.json", input);
    const auto parse = [&](const char* text) {
      make_data(parse_program(text, folder_ / "p.tp", {.may_only_declare = true}));
    };
    read_as_any({[&] { parse("tensors \"f.json\"\n"); },
                 [&] { parse("target rdu(chips = 2)\ntensors \"f.json\"\noutput y : f32 = x\n"); },
                 [&] { parse("target rdu(machine = \"f.json\")\ninput x : f32[2] at hbm\noutput y : f32 = x\n"); },
                 [&] { to_json(read_declarations(folder_ / "f.json")); }});
  }

 private:
  fs::path folder_;
};

}  // namespace

std::unique_ptr<FuzzSubject> program_subject(const fs::path& folder) { return std::make_unique<Programs>(folder); }
std::unique_ptr<FuzzSubject> declarations_subject(const fs::path& folder) {
  return std::make_unique<Declarations>(folder);
}

}  // namespace tpcheck::test
