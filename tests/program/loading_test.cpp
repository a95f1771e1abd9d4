#include "core/files.h"
#include "data/encoded.h"
#include "data/safetensors.h"
#include "program/case.h"
#include "tests/program/parsing.h"
#include "tests/support/gguf.h"

namespace tpcheck {
namespace {

using test::bytes_of;

// A Q8_0 block whose codes are 0 to 31.
std::string ramp(uint16_t scale) {
  std::string block = bytes_of(scale);
  for (char code = 0; code < 32; ++code) block += code;
  return block;
}

class Model {
 public:
  Model() {
    std::string floats;
    for (int i = 0; i < 64; ++i) floats += bytes_of(static_cast<float>(i - 20) / 7);
    write_file(*options.checkpoint, test::Gguf()
                                        .key("layers", 4, bytes_of(30))
                                        .key("name", 8, test::Gguf::text("tiny"))
                                        .tensor("q", 8, {2, 32}, ramp(0x3800) + ramp(0xc000))
                                        .tensor("nan", 8, {2, 32}, ramp(0x3800) + ramp(0x7e00))
                                        .tensor("ragged", 8, {2, 40}, ramp(0) + ramp(0) + ramp(0))
                                        .tensor("new", 99, {32}, ramp(0))
                                        .tensor("f", 0, {64}, floats)
                                        .tensor("large", 0, {32}, bytes_of(1.0F, 1e7F) + std::string(120, '\0'))
                                        .bytes());
  }

  Program program(const std::string& declaration) const {
    return test::parse(declaration + "\noutput y : f32 = w", options);
  }
  Case data(const std::string& declaration) const { return data_case(program(declaration), {}, 0); }
  void check_refused(const std::string& declaration, const std::string& cause) const {
    test::check_refused(declaration, "1:", cause, options);
  }

  TemporaryFolder folder;
  ParseOptions options = {{}, folder.path() / "m.gguf"};
};

TEST_CASE("rows are the checkpoint's blocks, and their values are the ideal", "[loading]") {
  const Model model;
  const Case plain = model.data(R"(param w : q8_0[2, 32] = rows("q"))");
  CHECK(plain.values.at(0).value(3) == 1.5);
  CHECK(plain.values.at(0).value(35) == -6);
  CHECK(std::memcmp(plain.values.at(0).in_memory().bytes().data(), ramp(0x3800).data(), 34) == 0);
  CHECK(plain.ideals.empty());
  CHECK(model.data(R"(param w : q8_0[2, 32] in [-62, 16] = load("q"))").ideals.empty());
  CHECK(model.data(R"(param w : f32[1, 64] = rows("f"))").values.at(0).shape() == Shape{1, 64});

  const Program transposed = model.program(R"(param w : q8_0[32, 2] = rows("q", transposed = true))");
  CHECK(to_string(transposed.tensors[0].shape) == "[2, 32]");
  CHECK(to_string(transposed.tensors[1].shape) == "[32, 2]");
}

TEST_CASE("load quantizes, and the checkpoint's values stay the ideal", "[loading]") {
  const Model model;
  for (const std::string format : {"q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "mxfp4", "nvfp4"}) {
    INFO(format);
    const Case loaded = model.data("param w : " + format + "[64] = load(\"f\")");
    CHECK(name_of(loaded.values.at(0).encoded()->encoding) == format);
    CHECK(loaded.ideals.at(0).value(50) == 30.0F / 7);
    CHECK(loaded.values.at(0).value(50) != 30.0F / 7);
    CHECK(std::abs(loaded.values.at(0).value(50) - 30.0 / 7) < 0.5);
  }
  const Case widened = model.data(R"(param w : f32[2, 32] = load("q"))");
  CHECK(widened.values.at(0).in_memory().value(35) == -6);
  CHECK(model.data(R"(param w : q4_0[2, 32] = load("q"))").ideals.at(0).value(35) == -6);
}

TEST_CASE("safetensors holds blocks as bytes", "[loading]") {
  Model model;
  const Tensor bytes = model.data(R"(param w : q8_0[2, 32] = rows("q"))").values.at(0).in_memory();
  model.options.checkpoint = model.folder.path() / "m.safetensors";
  write_safetensors(*model.options.checkpoint, {{{"q", bytes}}});
  CHECK(model.data(R"(param w : q8_0[2, 32] = rows("q"))").values.at(0).value(35) == -6);
  model.check_refused(R"(param w : q4_0[2, 32] = rows("q"))", "as bytes of whole q4_0 blocks it would have [2, 18]");
}

TEST_CASE("a tensor that cannot be read as declared is named, with the cause", "[loading]") {
  const Model model;
  const std::vector<std::array<std::string, 3>> rows = {
      {R"(param w : q8_0[2, 40] = rows("ragged"))", "`ragged`", "rows of 40 values are not whole blocks"},
      {R"(param w : q4_0[2, 32] = rows("q"))", "`q`", "its format is q8_0, and the declared one is q4_0"},
      {R"(param w : f16[64] = rows("f"))", "`f`", "its format is f32, and the declared one is f16"},
      {R"(param w : q8_0[2, 32] = rows("nan"))", "`nan`", "block 0 of row 1 has the scale NaN"},
      {R"(param w : bf16[2, 32] = load("nan"))", "`nan`", "block 0 of row 1 has the scale NaN"},
      {R"(param w : q8_0[32] = rows("new"))", "`new`", "unknown ggml type 99"},
      {R"(param w : q8_0[32, 2] = rows("q"))", "`q`", "transposed = true"},
      {R"(param w : q8_0[2, 32] = rows("q", transposed = true))", "`q`", "leave out `transposed`"},
      {R"(param w : iq4_nl[64] = load("f"))", "`f`", "cannot quantize to iq4_nl"},
      {R"(param w : q8_0[32] = load("large"))", "`large[1]`", "scale that overflows f16"},
      {R"(param w : q8_0[2, 32] in [-61, 16] = rows("q"))", "`w[1, 31]`", "outside its range [-61, 16]"},
      {R"(input w : q8_0[2, 32] in [-64, 64] = rows("q"))", "`w`", "block 0 of row 1 has scales that encode 256"},
      {R"(param w : f32[64] = rows("larg"))", "`larg`", "did you mean `large`?"},
  };
  for (const auto& [declaration, name, cause] : rows) {
    model.check_refused(declaration, name);
    model.check_refused(declaration, cause);
  }
}

}  // namespace
}  // namespace tpcheck
