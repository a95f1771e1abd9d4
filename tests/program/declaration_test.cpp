#include <random>

#include "core/files.h"
#include "program/case.h"
#include "program/declaration.h"
#include "tests/program/parsing.h"

namespace tpcheck::test {
namespace {

using Keys = std::map<std::string, std::string>;

// A valid declaration with some keys changed. An empty value leaves its key out.
std::string declaration(Keys keys) {
  keys.merge(Keys{{"id", "0"},
                  {"name", R"("x")"},
                  {"role", R"("Input")"},
                  {"elems", R"({"rows": 2, "cols": 40})"},
                  {"tiles", R"({"rows_t": 1, "cols_t": 2})"},
                  {"dtype", R"("Int8")"},
                  {"layout", R"("RowMajorTiles")"},
                  {"space", R"("Dram")"},
                  {"init", R"("Zero")"}});
  std::vector<std::string> parts;
  for (const auto& [key, value] : keys) {
    if (!value.empty()) parts.push_back(fmt::format("\"{}\": {}", key, value));
  }
  return fmt::format("{{{}}}", fmt::join(parts, ", "));
}

Program with_file(const std::string& json, const std::string& text = "output y : f32 = x") {
  const TemporaryFolder folder;
  write_file(folder.path() / "t.json", json);
  return parse_program("tensors \"t.json\"\n" + text, folder.path() / "p.tp");
}

std::string refusal(const std::string& json, const std::string& text = "output y : f32 = x") {
  return error_from([&] { with_file(json, text); });
}

Tensor declared_values(const Keys& keys) {
  const Program program = with_file(declaration(keys));
  return data_case(program, {}, 3).values.at(0);
}

std::string bits(double x) { return std::to_string(std::bit_cast<uint64_t>(x)); }
std::string constant(double x) { return fmt::format(R"({{"ConstF": {}}})", bits(x)); }

TEST_CASE("each init gives the stated values", "[declarations]") {
  const Tensor ramp = declared_values({{"init", R"({"Pattern": {"modulus": 11, "shift": -5}})"}});
  for (int i = 0; i < 80; ++i) CHECK(ramp.value(i) == i % 11 - 5);
  CHECK(declared_values({}).value(79) == 0);
  CHECK(declared_values({{"init", R"({"Pattern": {"modulus": 1, "shift": -128}})"}}).value(79) == -128);

  const Keys pair = {{"elems", R"({"rows": 1, "cols": 2})"}, {"tiles", R"({"rows_t": 1, "cols_t": 1})"}};
  const auto of_pair = [&](Keys keys) {
    keys.insert(pair.begin(), pair.end());
    return declared_values(keys);
  };
  const Tensor longs =
      of_pair({{"dtype", R"("Int64")"}, {"init", R"({"Values": [9223372036854775807, -9007199254740993]})"}});
  CHECK(longs.bits(0) == INT64_MAX);
  CHECK(static_cast<int64_t>(longs.bits(1)) == -9007199254740993);
  const Tensor cut = of_pair({{"init", fmt::format(R"({{"FloatValues": [{}, {}]}})", bits(127.9), bits(-1.9))}});
  CHECK((cut.value(0) == 127 && cut.value(1) == -1));
  // Through f32, this is a tie, and goes to even. In one step it would go up.
  CHECK(of_pair({{"dtype", R"("Bf16")"}, {"init", constant(1 + 0x1p-8 + 0x1p-40)}}).value(1) == 1);
  CHECK(of_pair({{"dtype", R"("Fp32")"}, {"init", constant(-0.0)}}).bits(0) == 0x80000000);
  CHECK(of_pair({{"dtype", R"("Fp16")"}, {"init", constant(-kInfinity)}}).value(0) == -kInfinity);
}

TEST_CASE("RandomBf16 is the standard library's uniform draw from mt19937", "[declarations]") {
  const Tensor noise = declared_values({{"dtype", R"("Bf16")"},
                                        {"elems", R"({"rows": 300, "cols": 320})"},
                                        {"tiles", R"({"rows_t": 10, "cols_t": 10})"},
                                        {"init", R"({"RandomBf16": {"seed": 7, "shift_milli": -300}})"}});
  std::mt19937 engine(7);  // NOLINT(bugprone-random-generator-seed)
  std::vector<double> wanted(noise.size());
  for (double& value : wanted) value = std::uniform_real_distribution<float>(0, 1)(engine) - 0.3F;
  CHECK(std::ranges::equal(noise.bytes(), Tensor::rounded(Scalar::BF16, noise.shape(), wanted).bytes()));
}

TEST_CASE("a declaration that breaks a rule is refused, with its name and the cause", "[declarations]") {
  const auto [keys, cause] = GENERATE(table<Keys, std::string>({
      {{{"tiles", R"({"rows_t": 1, "cols_t": 1})"}}, "2 x 40 elements take 1 x 2 tiles of 32 x 32"},
      {{{"id", "1"}}, "`id` is 1, and must be 0"},
      {{{"role", R"("Weight")"}}, "`role` is \"Weight\", and must be one of"},
      {{{"dtype", ""}}, "`dtype` is missing"},
      {{{"layout", R"("RowMajor")"}}, "RowMajorTiles"},
      {{{"elems", R"({"rows": 0, "cols": 40})"}}, "`elems.rows` is 0"},
      {{{"elems", R"({"rows": 1099511627776, "cols": 1099511627776})"}}, "at most 1099511627776 elements"},
      {{{"space", R"("Sram")"}}, "cannot be in SRAM"},
      {{{"range", "[3, -3]"}}, "LO at most HI"},
      {{{"range", "[0.5, 1]"}}, "`range[0]` is 0.5"},
      {{{"range", "[200, 300]"}}, "holds no Int8 value"},
      {{{"range", "[1, 3]"}}, "the value 0, outside its range [1, 3]"},
      {{{"chip", "-1"}}, "`chip` is -1"},
      {{{"init", R"("Ones")"}}, "`init` is \"Ones\""},
      {{{"init", R"({"Pattern": {"modulus": 0, "shift": 0}})"}}, "`init.Pattern.modulus` is 0"},
      {{{"init", R"({"Pattern": {"modulus": 9, "shift": 120}})"}},
       "element [0, 8] the value 128, which overflows Int8"},
      {{{"init", R"({"Pattern": {"modulus": 9, "shift": 9223372036854775807}})"}}, "overflows i64"},
      {{{"init", R"({"Values": [1, 2]})"}}, "2 values, and 2 x 40 elements need 80"},
      {{{"init", R"({"ConstF": 1.0})"}}, "the bits of an f64"},
      {{{"dtype", R"("Fp16")"}, {"init", constant(70000)}}, "overflows Fp16"},
      {{{"dtype", R"("Fp32")"}, {"init", constant(kNaN)}}, "not a number"},
      {{{"dtype", R"("Bf16")"}, {"range", "[0, 259]"}, {"init", constant(259)}}, "stored as 260, outside"},
      {{{"dtype", R"("Bf16")"}, {"range", "[0, 1]"}, {"init", R"({"RandomBf16": {"seed": 1, "shift_milli": -500}})"}},
       "outside its range"},
  }));
  const std::string message = refusal(declaration(keys));
  INFO(message);
  CHECK((message.starts_with("1:") && contains(message, "`x`") && contains(message, cause)));
}

TEST_CASE("a file reads the same however it is saved, and a broken one is refused", "[declarations]") {
  const std::string one = declaration({{"range", "null"}, {"note", R"({"any": ["thing"]})"}});
  for (const std::string& json : {one, "\xEF\xBB\xBF[\r\n" + one + "\r\n]", "// Weights.\n[" + one + "]"})
    CHECK(to_string(named(with_file(json), "x").shape) == "[2, 40]");
  CHECK(contains(refusal("[" + one), "t.json: it is not JSON: parse error at line 1"));
  CHECK(contains(refusal("{\"id\": \u22121}"), "Unicode minus"));
  CHECK_FALSE(contains(refusal("{\"id\": \u22121}"), "\xe2"));  // The parser stops after this byte of the three.
  CHECK(contains(refusal("{\u201cid\u201d: 1}"), "curly quote"));
  CHECK(contains(refusal("{\"id\": 1,5}"), "decimal comma"));
  CHECK(contains(refusal(std::string("\xff\xfe[\0", 4)), "UTF-16"));
  CHECK(contains(refusal("[]"), "one or more tensor declarations"));
  CHECK(contains(refusal(std::string(100000, '[')), "nested more than 32"));
  CHECK(contains(refusal(R"({"dtype": "Fp32", )" + one.substr(1)), R"("dtype" is given twice)"));
  CHECK(
      contains(refusal(fmt::format("[{}, {}]", one, declaration({{"id", "1"}}))), "`x`: another tensor has this name"));
}

TEST_CASE("a grid counts the tiles of one of the program's targets", "[declarations]") {
  const std::string of_cuda = declaration({{"tiles", R"({"rows_t": 1, "cols_t": 3})"}});
  CHECK(with_file(of_cuda).declared_tile == 16);
  CHECK(with_file(declaration({})).declared_tile == 32);
  CHECK(contains(refusal(of_cuda, "target rdu\noutput y : f32 = x"), "the tile grid of `x` is 1 x 3"));
  CHECK(contains(refusal(fmt::format("[{}, {}]", of_cuda, declaration({{"id", "1"}, {"name", R"("z")"}}))), "of `z`"));
}

TEST_CASE("no shard is missing, or lacks its chip", "[declarations]") {
  const auto pair = [](const std::string& name, const std::string& chip) {
    return refusal(fmt::format("[{}, {}]", declaration({{"name", R"("w_c0")"}, {"chip", "0"}}),
                               declaration({{"id", "1"}, {"name", '"' + name + '"'}, {"chip", chip}})),
                   "output y : f32 = w_c0");
  };
  CHECK(pair("w_c1", "1") == "no error");
  CHECK(contains(pair("w_c1", ""), "`w_c1`: `chip` is missing"));
  CHECK(contains(pair("w_c1", "0"), "`w_c1`: `chip` is 0"));
  CHECK(contains(pair("w_c2", "2"), "`w_c1` before it is missing"));
}

TEST_CASE("each role is stored and read as it must be", "[declarations]") {
  const std::string json =
      fmt::format("[{}, {}, {}, {}]", declaration({}),
                  declaration({{"id", "1"}, {"name", R"("h")"}, {"role", R"("Activation")"}, {"range", "[0, 9]"}}),
                  declaration({{"id", "2"}, {"name", R"("y")"}, {"role", R"("Output")"}, {"dtype", R"("Bf16")"}}),
                  declaration({{"id", "3"}, {"name", R"("s")"}, {"role", R"("State")"}, {"space", R"("Sram")"}}));
  const Program program = with_file(json, "h = x\ny : bf16(sr) = h\nnext s = s");
  CHECK(named(program, "y").type == Rounding{Scalar::BF16, Rounding::Mode::Stochastic});
  CHECK(program.claims.at(0).text == "prove h in [0, 9]");
  const auto [text, cause] = GENERATE(table<std::string, std::string>({
      {"h = x\noutput z : f32 = h\nnext s = s", "the Output `y` is never stored"},
      {"y = x\nnext s = s", "the Activation `h` is never stored"},
      {"h = x\ny = x\nnext s = s", "the Activation `h` is never read"},
      {"h = x\ny = h", "the state `s` has no next value"},
      {"h = x\ny = h\nnext s = y", "4:10: the Output `y` is write-only"},
      {"h = x\ny = h\ny = x", "`y` is already defined"},
      {"x = 1", "`x` is already defined"},
      {"input y : f32", "`y` is already declared on line 1"},
      {"h = x[:1]", "`h` is declared with the shape [2, 40], and this gives it [1, 40]"},
      {"y : f16 = x", "`y` is declared as Bf16"},
      {"output h : i8 = x", "`h` is declared as an Activation"},
  }));
  INFO(refusal(json, text));
  CHECK(contains(refusal(json, text), cause));
}

TEST_CASE("placement follows the shape, or the type", "[declarations]") {
  const Program program = parse(
      "param w : bf16[4, 8] at hbm chip 1 in [-1, 1]\nstate s : f32 at sram = 0\nnext s = s\n"
      "h : bf16[4, 8] at sram chip 2 = w\noutput y : f32 chip 0 = h");
  CHECK((named(program, "w").placement.space == Space::Hbm && named(program, "w").placement.chip == 1));
  CHECK((named(program, "s").placement.space == Space::Sram && !named(program, "s").placement.chip));
  CHECK(named(program, "h").placement.chip == 2);
  CHECK((!named(program, "y").placement.space && named(program, "y").placement.chip == 0));
  check_refused("param w : f32[4] at sram", "1:7", "the Param `w` cannot be in SRAM");
  check_refused("param w : f32[4] at l2", "1:21", "dram, hbm, sram");
  check_refused("param w : f32[4] chip -1", "1:23", "numbered from 0");
}

TEST_CASE("a machine's file changes what it names, and a slip in it is refused", "[machine]") {
  const TemporaryFolder folder;
  const auto machine = [&](const std::string& json) {
    write_file(folder.path() / "m.json", json);
    return parse_program("target rdu(machine = \"m.json\")\noutput y = 1", folder.path() / "p.tp")
        .targets.at(0)
        .rdu->machine;
  };
  const Machine own = machine(R"x({"tile": 64, "memory": {"sram": "1.5 MiB"}, "spill": {"type": "bf16(sr)"}})x");
  CHECK((own.name == "m" && own.tile == 64 && own.spill.rounding.is_stochastic() && own.spill.every == 8));
  CHECK((own.capacity[Space::Sram] == 3 << 19 && own.capacity[Space::Hbm] == int64_t{64} << 30));
  const auto [json, cause] = GENERATE(table<std::string, std::string>({
      {R"({"tiles": 64})", "did you mean `tile`"},
      {R"({"memory": {"sram": "1,5 MiB"}})", "decimal comma"},
      {R"({"memory": {"sram": "\u22121 MiB"}})", "Unicode minus"},
      {R"({"tile": 48})", "16, 32, 64 or 128"},
      {R"({"memory": {"sram": "520 MB"}})", "`memory.sram` is \"520 MB\""},
      {R"({"spill": "bf16"})", "`spill` is \"bf16\", and must be an object"},
      {R"({"spill": {"every": 0}})", "`spill.every` is 0"},
      {R"({"all_reduce": {"type": "f16"}})", "`all_reduce.type`"},
  }));
  const std::string message = error_from([&, json = json] { machine(json); });
  INFO(message);
  CHECK((message.starts_with("1:") && contains(message, "m.json") && contains(message, cause)));
}

}  // namespace
}  // namespace tpcheck::test
