#include "core/files.h"
#include "data/safetensors.h"
#include "program/launch.h"
#include "tests/program/parsing.h"

namespace tpcheck {
namespace {

using test::check_refused;
using test::named;
using test::parse;
using test::tree_of_y;

// Three lines.
const std::string kFunctionsHead = "dim N in 1..8\ninput x : f32[N, 32]\ninput v : f32[32]\n";

using Rows = std::vector<std::pair<std::string, std::string>>;

void check_trees(const Rows& rows) {
  for (const auto& [text, expected] : rows) {
    INFO(text);
    CHECK(tree_of_y(parse(kFunctionsHead + text)) == expected);
  }
}

std::string names_of(const Program& program, Role role) {
  std::vector<std::string> names;
  for (const TensorDecl& tensor : program.tensors) {
    if (tensor.role == role) names.push_back(tensor.name);
  }
  return fmt::to_string(fmt::join(names, " "));
}

TEST_CASE("a call means its function's body", "[functions]") {
  check_trees({
      {"function f(a, b = 2) = a * b\noutput y = f(x) + f(b = x, a = v)", "+(*(x, 2), *(v, x))"},
      {"function f(a, b = a + 1) = a * b\noutput y = f(x)", "*(x, +(x, 1))"},
      {"function f(a) = a * 2\noutput y = f(x + v)", "*(+(x, v), 2)"},
      {"function f(a, t) {\n  b : t = exp(a)\n  return t(b + 1)\n}\noutput y = f(x, f16)", "f16(+(f16(exp(x)), 1))"},
      {"function f(a, t) = t(a)\noutput y = f(x, bf16(rz))", "bf16(rz)(x)"},
      {"function g(a) = -a\nfunction f(a, act) = act(a)\noutput y = f(x, silu) + f(v, g)", "+(silu(x), -(v))"},
      {"function f(a) { return exp(a), a + 1 }\np, q : f16 = f(x)\noutput y = p * q", "*(exp(x), f16(+(x, 1)))"},
      {"function f(a) { return exp(a), a + 1 }\n_, q = f(x)\noutput y = q + f(v)[0]", "+(+(x, 1), exp(v))"},
      {"function f(a) {\n  a = a + 1\n  a = a * a\n  return a\n}\noutput y = f(x) - x", "-(*(+(x, 1), +(x, 1)), x)"},
      {"function f(a, b = None) {\n  if b == None { return a }\n  return a + b\n}\noutput y = f(x) * f(x, v)",
       "*(x, +(x, v))"},
      {"function f(parts) = parts[0] - parts[-1]\noutput y = f([x, x, v])", "-(x, v)"},
      {"function f(a, e) = rmsnorm(a, eps = e / 2)\noutput y = f(x, 1e-5)", "rmsnorm(x)"},
      {"function silu(a) = a * sigmoid(a)\noutput y = silu(x)", "*(x, sigmoid(x))"},
      {"function f(a, s = \"\\\"\") {\n  if s == \"\\\"\" { return -a }\n}\noutput y = f(x)", "-(x)"},
      {"function f(a)\n{\n  return a\n}\noutput y = f(x)", "x"},
  });
}

TEST_CASE("a function sees its own names and the top level's, and never its caller's", "[functions]") {
  check_trees({
      {"function f(v, x) = v - x\noutput y = f(x, v)", "-(x, v)"},
      {"function g(a) = a + v\nfunction f(v) = g(v)\noutput y = f(x)", "+(x, v)"},
      {"function f(a) {\n  v = a * 2\n  return v\n}\noutput y = f(x) + v", "+(*(x, 2), v)"},
      {"function f(N, a) = x * a + N\noutput y = f(3, N)", "+(*(x, N), 3)"},
  });
  check_refused(kFunctionsHead + "function g() = a\nfunction f(a) = g()\noutput y = f(x)", "4:", "`a` is not defined");
  check_refused(kFunctionsHead + "function f(a) {\n  t = a + 1\n  return a\n}\nz = f(x)\noutput y = t", "9:", "`f.t`");
}

TEST_CASE("an argument is computed once", "[functions]") {
  CHECK(parse(kFunctionsHead + "function f(a) = a * a\noutput y = f(exp(x))").nodes.size() == 5);
}

TEST_CASE("a loop carries the names that it sets again", "[functions]") {
  check_trees({
      {"h = x\nfor i in 1..3 { h = h + i }\noutput y = h", "+(+(+(x, 1), 2), 3)"},
      {"for i in 4..1 step -2 { x = x * i }\noutput y = x", "*(*(x, 4), 2)"},
      {"for i in 1..0 { x = -x }\noutput y = x", "x"},
      {"for i in 0..1 {\n  for j in 0..i { x = x + (10 * i + j) }\n}\noutput y = x", "+(+(+(x, 0), 10), 11)"},
      {"for act in [exp, tanh] { x = act(x) }\noutput y = x", "tanh(exp(x))"},
      {"for t in [v, x] { x = x + t }\noutput y = x", "+(+(x, v), x)"},
      {"for i in 1..1 { x, v = v, x }\noutput y = x - v", "-(v, x)"},
      {"for i in 0..2 { t = x * i }\noutput y = t.1 + t.{4 - 2}", "+(*(x, 1), *(x, 2))"},
      {"function f(a) {\n  for i in 1..9 {\n    if i == 2 { return a }\n    a = -a\n  }\n}\noutput y = f(x)", "-(x)"},
      {"function f(a) {\n  n = 0\n  for i in 1..2000 { n = n + i }\n  return a * n\n}\noutput y = f(x)",
       "*(x, 2001000)"},
  });
}

TEST_CASE("`if` chooses as the program is read", "[functions]") {
  const std::string chain =
      "dim K = 1\nif K == 1 {\n  z = exp(x)\n} else if K < 3 {\n  z = log(x)\n}\nelse {\n  z = -x\n}\noutput y = z";
  CHECK(tree_of_y(parse(kFunctionsHead + chain)) == "exp(x)");
  CHECK(tree_of_y(parse(kFunctionsHead + chain, {{{"K", 2}}})) == "log(x)");
  CHECK(tree_of_y(parse(kFunctionsHead + chain, {{{"K", 3}}})) == "-(x)");
  check_trees({
      {"function f(a, t) {\n  if t == q8_0 or t == \"none\" { return a }\n  return -a\n}\noutput y = f(x, q8_0) * f(v, "
       "f16)",
       "*(x, -(v))"},
      {"if rank(v) > 1 and shape(v, 1) == 3 { output y = v } else { output y = x }", "x"},
      {"if shape(x) == [N, 32] and not always(N > 1) { output y = v }", "v"},
  });
}

TEST_CASE("declarations in calls and loops have names of their own", "[functions]") {
  const Program program = parse(kFunctionsHead + R"(
    function scaled(a) {
      param w : f32[shape(a, -1)] in [0, 1]
      return a * w
    }
    function memory(a) {
      state s : f32[shape(a)] = zeros
      next s = 0.5 * s + scaled(scaled(a))
      prove finite(s)
      return s
    }
    for i in 0..1 {
      x = memory(x)
      output z : f16 = x
    }
    output y = scaled(x) + memory.0.scaled_2.w
    prove error(z.1) <= 1)");
  CHECK(names_of(program, Role::Param) ==
        "memory.0.scaled.w memory.0.scaled_2.w memory.1.scaled.w memory.1.scaled_2.w scaled.w");
  CHECK(names_of(program, Role::State) == "memory.0.s memory.1.s");
  CHECK(names_of(program, Role::Output) == "z.0 z.1 y");
  CHECK(to_string(named(program, "memory.1.s").shape) == "[N, 32]");
  CHECK(tree_of_y(program) == "+(*(memory.1.s, scaled.w), memory.0.scaled_2.w)");
  REQUIRE(program.claims.size() == 3);
  CHECK(program.claims[1].text == "prove finite(memory.1.s)");
  CHECK(program.tensors[program.claims[2].tensor].name == "z.1");
}

TEST_CASE("launches in calls and loops pass each other's buffers", "[functions]") {
  const Program program = parse(kFunctionsHead + R"(
    source "k.cu" "-DWIDTH={shape(v, 0)}" "-I${N}" "-DPAIR={N, 2}" "-DOTHER={M}{v}"
    function layer(a, index) {
      b : f16 = exp(a)
      launch "layer_{index % 2}"<<<N, 32>>>(a, b, index + 1)
      return b
    }
    for i in 0..2 { x = layer(x, i) }
    output y = x
    launch copy<<<N, 32>>>(x, y, 0))");
  CHECK(program.sources[0].flags ==
        std::vector<std::string>{"-DWIDTH=32", "-I${N}", "-DPAIR={N, 2}", "-DOTHER={M}{v}"});
  std::vector<std::string> launches;
  for (const Launch& launch : program.launches) {
    const auto name = [&](int i) {
      return program.tensors[std::get<Launch::TensorArgument>(launch.arguments[i]).tensor].name;
    };
    launches.push_back(
        fmt::format("{}({}, {}, {})", launch.kernel, name(0), name(1), std::get<Formula>(launch.arguments[2]).text()));
  }
  CHECK(launches == std::vector<std::string>{"layer_0(x, x.0, 1)", "layer_1(x.0, x.1, 2)", "layer_0(x.1, x.2, 3)",
                                             "copy(x.2, y, 0)"});
  CHECK(named(program, "x.2").type.type == Scalar::F16);
}

TEST_CASE("the words of functions and loops remain free as names", "[functions]") {
  for (const char* word :
       {"function", "for",    "if",    "else",       "return", "import", "assert", "shape",  "rank", "metadata",
        "always",   "stored", "route", "delta_rule", "state",  "next",   "steps",  "record", "def",  "_"}) {
    INFO(word);
    for (const char* form : {"input {0} : f32[2]\noutput y = {0} + 1", "input x : f32\n{0} = x\noutput y = {0} + 1",
                             "input x : f32\n{0} : f16 = x\noutput y = {0} + 1\nprove {0} in [0, 1]",
                             "dim {0} in {{1, 2}}\ninput x : f32[{0}]\noutput y = x + {0}"})
      CHECK(tree_of_y(parse(fmt::format(fmt::runtime(form), word))).starts_with("+("));
  }
}

TEST_CASE("a fault in a function or a loop is named where it is", "[functions]") {
  const std::vector<std::tuple<std::string, std::string, std::string>> rows = {
      {"function f(a) = a + iota(3)\noutput y = f(x)", "4:19:", "; in `f`, called at folder/test.tp:5"},
      {"for i in 30..40 {\n  z = v[i]\n}", "5:", "outside an axis of length 32; in the iteration i = 32"},
      {"function f(a, b) = a\ny = f(x)", "5:5:", "`b` is missing: the form is f(a, b)"},
      {"function f(a) = a\ny = f(x, c = 1)", "5:", "no argument `c`"},
      {"function f(a, a) = a", "4:15:", "two parameters named `a`"},
      {"function f(a) = a\nfunction f(b) = b", "5:", "already defined on line 4"},
      {"function f(a) = g(a)\nfunction g(a) = f(a)\ny = f(x)", "5:", "f calls g calls f"},
      {"function f(a) { return a, a }\ny = f(x) + 1", "5:", "`f` gives 2 results"},
      {"function f(a) { b = a }\ny = f(x)", "5:", "`f` gives 0 results"},
      {"function f(a) = a\np, q = f(x)", "5:", "2 names for 1 result"},
      {"function layer(a) = a\ny = layr(x)", "5:", "`layer`"},
      {"function f(a) {\n  return a", "4:15:", "never closed"},
      {"function f(a)\n  return a", "4:", "expected `{`"},
      {"def f(a):", "4:1:", "write `function`"},
      {"return x", "4:1:", "outside every function"},
      {"}", "4:1:", "closes no bracket"},
      {"else { }", "4:1:", "must follow the block of an `if`"},
      {"x = x + 1", "4:1:", "already defined on line 2"},
      {"for i in 0..N { }", "4:13:", "the same at every size"},
      {"for i in 0..3 step 0 { }", "4:", "step cannot be 0"},
      {"for i in range(3) { }", "4:", "for i in 0..N - 1"},
      {"for i in 0..3 { i = 2 }", "4:17:", "keeps its meaning"},
      {"state s : f32 = 0\nfor i in 0..3 { s = s + 1 }", "5:", "keeps its meaning"},
      {"state s : f32 = 0\nfor i in 0..3 { next s = i }", "5:", "already given"},
      {"for i in 0..3 { math ieee }", "4:", "cannot be inside a function or a loop"},
      {"for i in 0..3 { dim K in 1..2 }", "4:", "cannot be inside a function or a loop"},
      {"if N > 4 { }", "4:", "the same at every size"},
      {"if x > 4 { }", "4:", "`x` is a tensor"},
      {"function f(t) {\n  if t == bf61 { }\n}\nf(bf16)", "5:", "`bf61` is not defined"},
      {"assert N < 8, \"v is {shape(v)}\"", "4:1:", "v is [32] when N = 8"},
      {"param w = 1", "4:", "needs a type"},
      {"a.b = x", "4:", "has a dot"},
  };
  for (const auto& [text, place, cause] : rows) check_refused(kFunctionsHead + text, place, cause);
}

TEST_CASE("a program that would expand without bound is refused", "[functions]") {
  check_refused(kFunctionsHead + "for i in 0..2^40 { }", "4:", "65536 iterations");
  check_refused(kFunctionsHead + "for i in 0..60000 { for j in 0..60000 { } }", "4:", "written out");
  const auto chain = [](const std::string& link, int count, const std::string& argument) {
    std::string text = kFunctionsHead + "function f0(a) = a\n";
    for (int i = 0; i < count; ++i) text += fmt::format(fmt::runtime("function f{1}(a) = " + link + "\n"), i, i + 1);
    return text + fmt::format("output y = f{}({})", count, argument);
  };
  check_refused(chain("f{0}(f{0}(a))", 60, "x"), "", "written out");
  check_refused(chain("f{0}([a, a])", 60, "1"), "", "written out");
  check_refused(chain("f{0}(\"{{a}}{{a}}\")", 60, "\"s\""), "", "written out");
  check_refused(chain("f{0}(a)", 200, "x"), "", "nest at most 100 deep");
  std::string nested;
  for (int i = 0; i < 10000; ++i) nested += "if 1 {\n";
  check_refused(nested, "", "nest at most 100 deep");
}

TEST_CASE("a transformer of 100 layers is a short program", "[functions]") {
  const Program program = load_program(test::source_dir() / "corpus/models/transformer.tp", {{{"L", 100}}});
  const auto is_attention = [](const Node& node) { return std::holds_alternative<op::Attention>(node.operation); };
  CHECK(std::count_if(program.nodes.begin(), program.nodes.end(), is_attention) == 100);
  CHECK(to_string(named(program, "llama_block.100.swiglu.linear_3.w").shape) == "[D, 2 * D]");
}

TEST_CASE("a param takes its type and shape from the checkpoint", "[functions]") {
  const TemporaryFolder folder;
  const std::vector<double> values = {1, 2, 3, 4, 5, 6};
  write_safetensors(folder.path() / "m.safetensors", {{{"layer.0.w", Tensor::rounded(Scalar::BF16, {2, 3}, values)},
                                                       {"layer.1.w", Tensor::rounded(Scalar::F16, {3, 2}, values)}}});
  write_file(folder.path() / "config.json", R"({"layers": 2})");
  const ParseOptions options{.checkpoint = folder.path() / "m.safetensors"};
  const Program program = parse(R"(
    dim L = metadata("layers")
    for i in 0..L - 1 { param w = rows("layer.{i}.w") }
    param t : stored[3, 2] = rows("layer.{L - 2}.w", transposed = true)
    output y = t + w.1)",
                                options);
  CHECK(named(program, "w.0").type.type == Scalar::BF16);
  CHECK(named(program, "w.1").type.type == Scalar::F16);
  CHECK(to_string(named(program, "w.1").shape) == "[3, 2]");
  CHECK(to_string(named(program, "t").shape) == "[2, 3]");
  CHECK(tree_of_y(program) == "+(transpose<1, 0>(t), w.1)");
  check_refused("param t : stored[3, 3] = rows(\"layer.0.w\")", "1:", "[2, 3]", options);
  check_refused("dim L = metadata(\"layer\")", "1:", "no such key", options);
}

}  // namespace
}  // namespace tpcheck
