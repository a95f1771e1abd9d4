#include <fmt/format.h>

#include "program/launch.h"
#include "tests/program/parsing.h"

namespace tpcheck {
namespace {

using test::check_refused;
using test::parse;
using test::tree;

// Five lines.
constexpr const char* kHead =
    "dim N in 2..64 step 2\n"
    "input x : bf16[N, 8]\n"
    "input v : f16[8]\n"
    "input k : i8[3]\n"
    "input b : f32[2, N, 8]\n";

struct Lowered {
  Program program;
  NodeId id;

  explicit Lowered(const std::string& expression)
      : program(parse(kHead + ("output y : f64 = " + expression))), id(program.nodes.back().operands[0]) {}
  const Node& node() const { return program.nodes[id]; }
};

using Rows = std::vector<std::pair<std::string, std::string>>;

TEST_CASE("expressions have NumPy's shapes and the plan's types", "[parser]") {
  const Rows rows = {
      {"x + v", "f32[N, 8]"},
      {"x[:, :1] * b", "f32[2, N, 8]"},
      {"x > 0 and not v", "bool[N, 8]"},
      {"k * k % 3", "i32[3]"},
      {"k^2", "i32[3]"},
      {"k^-1", "f32[3]"},
      {"k / 2", "f32[3]"},
      {"k * 2.0", "f32[3]"},
      {"k + 2^40", "i64[3]"},
      {"k + -2147483648", "i32[3]"},
      {"f64(v) * 2", "f64[8]"},
      {"where(v[:3], k, 0)", "i32[3]"},
      {"sum(x)", "f32[N]"},
      {"sum(k)", "f32[]"},
      {"sum(k, acc = i16)", "i32[]"},
      {"mean(b, 1, true, acc = f64)", "f64[2, 1, 8]"},
      {"amax(x, axis = None)", "bf16[]"},
      {"logsumexp(b, axis = [0, -1], keepdims = true)", "f32[1, N, 1]"},
      {"cumsum(b, axis = None)", "f32[16 * N]"},
      {"matmul(x, v)", "f32[N]"},
      {"matmul(v, v)", "f32[]"},
      {"matmul(v, transpose(b))", "f32[2, N]"},
      {"matmul(b[:, None], transpose(b))", "f32[2, 2, N, N]"},
      {"transpose(b, [-1, 0, 1])", "f32[8, 2, N]"},
      {"reshape(x, [-1, 16])", "bf16[N // 2, 16]"},
      {"reshape(b, (N / 2, -1))", "f32[N // 2, 32]"},
      {"concat([x, x[:1]], axis = 0)", "bf16[N + 1, 8]"},
      {"concat([v, k])", "f32[11]"},
      {"repeat(k, N)", "i8[3 * N]"},
      {"iota(N)[:, None] >= iota(8)", "bool[N, 8]"},
      {"gather(b, k, axis = 1)", "f32[2, 3, 8]"},
      {"x[[[0], [1]]]", "bf16[2, 1, 8]"},
      {"topk(x, 2)", "bf16[N, 2]"},
      {"topk(x, 2, axis = 0, indices = true)", "i32[2, 8]"},
      {"b[..., None, 0]", "f32[2, N, 1]"},
      {"x[:5, -100:100]", "bf16[min(5, N), 8]"},
      {"concat([x[::2], x[1::2]], 0) + x", "f32[N, 8]"},
      {"[[1, 2], [3, 4.5]]", "f32[2, 2]"},
      {"l2norm(x, eps = 0)", "f32[N, 8]"},
  };
  for (const auto& [expression, wanted] : rows) {
    INFO(expression);
    const Lowered lowered(expression);
    CHECK(std::string(name_of(lowered.node().type)) + to_string(lowered.node().shape) == wanted);
  }
}

TEST_CASE("expressions become the primitives in the order written", "[parser]") {
  const Rows rows = {
      {"-x^2", "-(^(x, 2))"},
      {"x^v^-x", "^(x, ^(v, -(x)))"},
      {"x - v - 1 / x * -0.5", "-(-(x, v), *(/(1, x), -0.5))"},
      {"x > v or x <= 1 and not x == v", "or(<(v, x), and(<=(x, 1), not(==(x, v))))"},
      {"x * 2^-2 / N", "/(*(x, 0.25), N)"},
      {"clamp(x, -inf, hi = v)", "min(max(x, -inf), v)"},
      {"e4m3(bf16(x), sat)", "e4m3(sat)(x)"},
      {"sum(x, 0, keepdims = true)", "sum<0>(x)"},
      {"sum(b, axis = (2, 0))", "reshape(sum<0>(reshape(transpose<0, 2, 1>(b))))"},
      {"softmax(x, axis = 0)", "transpose<1, 0>(softmax(transpose<1, 0>(x)))"},
      {"f16(softmax(x, axis = 0)) + 1", "+(transpose<1, 0>(f16(softmax(transpose<1, 0>(x)))), 1)"},
      {"x[-1, 6:1:-2]", "slice<0, 6, -2>(reshape(slice<0, N - 1, 1>(x)))"},
      {"x[::-1, -3:]", "slice<1, 5, 1>(slice<0, N - 1, -1>(x))"},
      {"x[:, 100::-1]", "slice<1, 7, -1>(x)"},
      {"x[:, ...]", "x"},
  };
  for (const auto& [expression, wanted] : rows) {
    const Lowered lowered(expression);
    CHECK(tree(lowered.program, lowered.id) == wanted);
  }
  CHECK(std::get<op::Elementwise>(Lowered("gelu(x, approximate = tanh)").node().operation).function ==
        op::Function::GeluTanh);
  CHECK(std::get<op::Elementwise>(Lowered("gelu(x)").node().operation).function == op::Function::Gelu);
  const auto norm =
      std::get<op::Normalize>(Lowered("layernorm(x, 1e-5, acc = f16(rz), order = pairwise)").node().operation);
  CHECK(norm.kind == op::Normalize::Kind::LayerNorm);
  CHECK(norm.eps.ratio == "1/100000");
  CHECK(to_string(norm.accumulation.acc) == "f16(rz)");
  CHECK(norm.accumulation.order == op::Order::Pairwise);
}

TEST_CASE("a type on a result is a rounding, and only an output's is stored", "[parser]") {
  const Program program = parse(std::string(kHead) +
                                "n : bf16(sr) = x * x\n"
                                "same : f32 = n + 1\n"
                                "wide = sum(x, keepdims = true, acc = f64)\n"
                                "output y : f16 = same\n"
                                "output z = y * y + wide\n");
  const auto tree_of = [&](const char* name) {
    return tree(program, program.tensors[*program.find_tensor(name)].node);
  };
  CHECK(tree_of("y") == "f16!(+(bf16(sr)(*(x, x)), 1))");
  CHECK(tree_of("wide") == "f32(sum<1>(x))");
  CHECK(tree_of("z").starts_with("f32!(+(*(f16(+("));
  const Node& square = program.nodes[program.nodes[program.nodes.back().operands[0]].operands[0]];
  CHECK(square.operands[0] == square.operands[1]);
  CHECK(to_string(square.location) == "folder/test.tp:10");
  CHECK(square.location.column == 14);
  // The inner reshape is dropped.
  CHECK(Lowered("reshape(reshape(x, [-1]), [8, N])").program.nodes.size() == 6);
}

TEST_CASE("dims are fixed, ranged, listed or derived, and can be replaced", "[parser]") {
  const std::string text =
      "dim D = 64\ndim F = 4 * D\ndim K in 32..F + 10 step 32\ndim H in {8, 2, 4, 2}\ndim E = D / H\n"
      "input x : f32[F, K, E]\noutput y = x * E";
  const auto sizes = [&](const std::map<std::string, int64_t>& dims) {
    const Program program = parse(text, {dims});
    return shape_at(program.tensors[0].shape, program.largest_sizes());
  };
  CHECK(sizes({}) == Shape{256, 256, 8});
  CHECK(sizes({{"D", 16}, {"Other", 1}}) == Shape{64, 64, 2});
  CHECK(sizes({{"K", 7}, {"E", 1000}}) == Shape{256, 7, 1000});
  const Program program = parse(text);
  REQUIRE(program.dims.size() == 4);
  CHECK(program.dims[2].count() == 8);
  CHECK(program.dims[2].admits(64));
  CHECK_FALSE(program.dims[2].admits(65));
  CHECK(program.dims[3].listed == Shape{2, 4, 8});
  CHECK(tree(program, program.tensors[1].node) == "f32!(*(x, //(D, H)))");
  check_refused(text, "5:", "`D / H` is not an integer when D = 64 and H = 3", {{{"H", 3}}});
}

TEST_CASE("shapes are decided over ranges too large to try", "[parser]") {
  const std::string head = "dim B in 1..1000\ndim T in 1..100000\ndim K in 32..8192 step 32\ninput x : f32[B, T, K]\n";
  for (const char* expression : {"reshape(reshape(x, [B, T, K // 32, 32]), [B * T, -1])",
                                 "concat([x[:, :8], x], 1)[:, :T] + x", "concat([x[..., ::2], x[..., 1::2]]) + x"})
    CHECK(parse(head + "output y = " + expression).nodes.back().shape.back().extent({{1, 1}, {1, 1}, {64, 64}}) ==
          Extent{64, 64});
  check_refused(head + "output y = x + x[:, :99999]", "5:14", "100000 against 99999 when T = 100000");
}

TEST_CASE("claims, targets, sources and launches are read", "[parser]") {
  const Program program =
      parse(std::string(kHead) +
            "eps = 1e-3\n"
            "output y : bf16 = rmsnorm(x, eps = eps)\n"
            "target sm_80, rdu(chips=2), gpu\nmath ieee\nallow tanh.approx\n"
            "prove   error(y)  <=  eps + abs(y) / 256  # why\n"
            "measure y in [-N,\n  N]\n"
            "measure rms_error(y) <= 0.5\nprove exact(y)\nprove finite(y)\n"
            "scratch work : i32[N] = zeros\n"
            "source \"k.cu\" \"-DNAME=\\\"a\\\"\" \"-I$HOME\"\n"
            "launch ops::k<<<(N / 4, 2), 32, 8 * N>>>(x, work, null, 1 / sqrt(N)) when N % 4 == 0\n");
  REQUIRE(program.targets.size() == 3);
  CHECK(program.targets[1].name == "rdu(chips = 2)");
  CHECK(program.targets[2].name == "gpu");
  CHECK(program.math == Math::Ieee);
  CHECK(program.allows(Approximation::Tanh));
  REQUIRE(program.claims.size() == 5);
  CHECK(program.claims[0].text == "prove error(y) <= eps + abs(y) / 256");
  CHECK(program.claims[0].first.value({2}).ratio == "1/1000");
  CHECK(program.claims[0].second.value({2}).ratio == "1/256");
  CHECK(program.claims[1].text == "measure y in [-N, N]");
  CHECK(program.claims[1].method == Claim::Method::Measure);
  CHECK(program.claims[1].first.integer({6}) == -6);
  CHECK(program.claims[2].kind == Claim::Kind::RmsError);
  CHECK(program.claims[2].location.line == 14);
  CHECK(program.claims[3].kind == Claim::Kind::Exact);
  CHECK(program.claims[4].kind == Claim::Kind::Finite);
  CHECK(program.sources[0].path == "folder/k.cu");
  CHECK(program.sources[0].flags == std::vector<std::string>{"-DNAME=\"a\"", "-I$HOME"});
  const Launch& launch = program.launches[0];
  CHECK(launch.kernel == "ops::k");
  CHECK(shape_at(launch.grid, {16}) == Shape{4, 2});
  CHECK(launch.shared_bytes.integer({16}) == 128);
  CHECK(std::get<Launch::TensorArgument>(launch.arguments[1]).tensor == program.find_tensor("work"));
  CHECK(std::holds_alternative<Launch::NullArgument>(launch.arguments[2]));
  CHECK(std::get<Formula>(launch.arguments[3]).value({16}).nearest == 0.25);
  CHECK(launch.when->integer({6}) == 0);
  CHECK(parse("output y = 1").targets.at(0).name == "sm_90");
}

TEST_CASE("a faulty statement is refused with its place and cause", "[parser]") {
  // Each follows kHead, on line 6.
  const std::vector<std::tuple<std::string, int, std::string>> rows = {
      {"y = x +", 8, "expected a value, found the end of the line"},
      {"y = (x + v\nz = x", 5, "`(` is never closed"},
      {"y = exp(x]", 8, "`(` is closed by `]`"},
      {"y = x ** 2", 7, "`^`"},
      {"y = x * 0.5f", 9, "`0.5f` is not a number"},
      {"// a note", 1, "a comment starts with `#`"},
      {"y = 0 < x < 1", 11, "do not chain"},
      {"ouptut y : f32 = x", 1, "did you mean `output`?"},
      {"y = sofmax(x)", 5, "did you mean `softmax`?"},
      {"y = X", 5, "did you mean `x`?"},
      {"y = y + 1", 5, "`y` is not defined"},
      {"x = v", 1, "already defined on line 2"},
      {"inf = v", 1, "word of the language"},
      {"y : fp16 = x", 5, "`fp16` is not a type"},
      {"y : f16(up) = x", 9, "not a rounding option"},
      {"y : f16[8, N] = x", 5, "declared with the shape [8, N]"},
      {"y = x + k", 7, "[N, 8] and [3] do not broadcast in `+`: 8 against 3"},
      {"y = x + b[:, 0]", 7, "4 against 2 when N = 4"},
      {"y = x + x[:N / 2]", 7, "2 against 1 when N = 2"},
      {"y = matmul(x, x)", 5, "the inner lengths are 8 against 2 when N = 2"},
      {"y = matmul(x, 2)", 5, "at least one axis"},
      {"y = matmul(x)", 5, "`b` is missing: the form is matmul(a, b, acc = f32, order = any, partials = None"},
      {"y = x // 2", 7, "for integers, and an operand is bf16"},
      {"y = gather(x, v)", 5, "integer type, and this one is f16"},
      {"y = sum(x, acc = i32)", 5, "needs integer operands"},
      {"y = mean(k, acc = i32)", 5, "is an integer type"},
      {"y = sum(x, order = fast)", 20, "not an order"},
      {"y = sum(x, dim = 0)", 18, "no argument `dim`"},
      {"y = sum(x, 0, axis = 0)", 22, "given twice"},
      {"y = sum(x, axis = 2)", 19, "[N, 8] has no axis 2"},
      {"y = sum(x, axis = [1, -1])", 23, "listed twice"},
      {"y = max(x)", 5, "use `amax`"},
      {"y = rmsnorm(x, eps = -1)", 22, "not negative"},
      {"y = rmsnorm(x, eps = 1 / N)", 24, "same at every size"},
      {"y = reshape(x, [3, -1])", 5, "3 does not divide"},
      {"y = reshape(x, [64, 8])", 5, "16 against 512 when N = 2"},
      {"y = transpose(b, [1, 0])", 18, "all 3 axes"},
      {"y = concat([x, v])", 5, "rank 2 against 1"},
      {"y = x[2:]", 7, "empty when N = 2"},
      {"y = x[-3]", 7, "outside an axis of length N when N = 2"},
      {"y = x[0, 0, 0]", 6, "too many"},
      {"y = x[::0]", 7, "step cannot be 0"},
      {"y = x[k, k]", 7, "only index"},
      {"y = topk(v, 9)", 5, "cannot take 9 values"},
      {"y = x * 1e400", 9, "past the range of f64"},
      {"dim M in 8..1", 10, "the range 8..1 is empty"},
      {"dim M in [1, 8]", 10, "written 1..64"},
      {"dim M in 1..8 step 0", 20, "at least 1"},
      {"dim M = 2.5", 9, "not an integer"},
      {"dim M = N / 4", 11, "not an integer when N = 2"},
      {"input z : f32[N - 2]", 14, "empty axis when N = 2"},
      {"input z : f32[x]", 15, "`x` is a tensor"},
      {"input z : f32 in [1, -1]", 18, "is empty: its lower end is above"},
      {"input z : f32 in [N, 10]", 18, "is empty when N = 12"},
      {"input z : bf16 in [1.001, 1.002]", 19, "holds no bf16 value"},
      {"input z : u8 in [-5, -1]", 17, "holds no u8 value"},
      {"input z : f16 in [1e5, 1e6]", 18, "holds no f16 value"},
      {"input z : e4m3 in [inf, inf]", 19, "holds no e4m3 value"},
      {"param z : f32[2] in [0, 1] = [1, 2]", 30, "`z[1]` the f32 value 2, outside its range [0, 1]"},
      {"param z : bf16 in [0, 0.1] = 0.1", 30, "0.10009765625, outside"},
      {"param z : f32 in [0, N] = 3", 27, "when N = 2"},
      {"input z : f32 = inf", 17, "outside the finite values of f32"},
      {"param z : f16 = 65520", 17, "overflows f16"},
      {"param z : i64 = 2^63", 18, "overflows i64"},
      {"param z : i8 = 1.5", 16, "not an integer"},
      {"param z : f32[2, 2] = [[1, 2], [3]]", 32, "needs a list of 2 here, and this has 1"},
      {"param z : f32[N] = [1, 2]", 20, "length N of `z` varies"},
      {"input z : f32 in [0, 1] = uniform(2, 3)", 27, "lies outside its range"},
      {"input z : f32 = normal(0, -1)", 27, "cannot be negative"},
      {"param z : f32 = x", 17, "data is a number"},
      {"param z : f32 = load(\"w\")", 17, "needs a checkpoint"},
      {"target sm_70", 8, "`sm_70` is not a target"},
      {"allow everything", 7, "expected `tanh.approx`"},
      {"prove rms_error(x) <= 1", 7, "use `measure`"},
      {"prove error(x) <= -1", 19, "negative"},
      {"prove error(x) <= abs(x)^2", 25, "A + R * abs(x)"},
      {"prove finite(N)", 14, "`N` is a dim"},
      {"prove small(x)", 7, "expected a claim"},
      {"launch f<<<1>>>(x)", 9, "GRID, BLOCK"},
      {"launch f<<<N / 4, 1>>>(x)", 14, "not an integer when N = 2"},
      {"launch f<<<1, 1>>>(x)\noutput y = x", 1, "add `source"},
      {"y = x", 1, "no output"},
      // What word processors and other locales write.
      {"y = x \u2212 1", 7, "Unicode minus"},
      {"y = x * 1e\u22125", 11, "Unicode minus"},
      {"y = x\u2009* 2", 6, "Unicode space (U+2009)"},
      {"\ufeffy = x", 1, "byte-order mark"},
      {"source \"k.cu\u201d", 8, "curly quote"},
      {"source \"$" + std::string(500'000, 'a') + '"', 1, "which is not set"},
      {"source \u201ck.cu\u201d", 8, "curly quote"},
      {"source \"\u00e9.cu\" \u00e9", 15, "U+00E9"},
      {"y = \xe9", 5, "not UTF-8"},
      {"prove error(x) <= 0,75", 20, "decimal comma, write `0.75`"},
      {"input z : f32 in [-0,5, 1,5]", 18, "decimal comma"},
      {"y = rmsnorm(x, eps = 1,5e-5)", 24, "write `1.5e-5`"},
      {"input z : f32[4,096]", 17, "thousands separator"},
  };
  for (const auto& [statement, column, cause] : rows)
    check_refused(kHead + statement, fmt::format("6:{}:", column), cause);
  check_refused(std::string("\xff\xfe"
                            "d\0i\0",
                            6),
                "1:1:", "UTF-16");
  check_refused("", "1:1:", "no output");
  check_refused("scratch s : f32\noutput y = s", "2:12:", "only launches can read");
}

TEST_CASE("a tensor may have the name of a statement or an operation", "[parser]") {
  CHECK(parse("input rows : f32[2]\nstate = sum(rows)\nmean = mean(rows)\noutput next = state + mean").tensors.size() ==
        4);
}

TEST_CASE("line ends, a byte-order mark, kinds of space and comments change nothing", "[parser]") {
  for (const char* text :
       {"input x : f32[2]\noutput y : f16 = exp(\nx)\n", "\ufeffinput x : f32[2]\r\noutput y : f16 = exp(\r\nx)\r\n",
        "input\tx:f32[2,] # \u00e9 \u2212 \" (\routput y:f16=exp( # )\r\tx)",
        "input\u00a0x : f32[2]\u00a0\n\u00a0 \u00a0output y\u202f: f16 = exp(x)"}) {
    const Program program = parse(text);
    CHECK(tree(program, program.tensors[1].node) == "f16!(exp(x))");
    CHECK(program.tensors[1].location.line == 2);
  }
}

TEST_CASE("a program past a limit is refused", "[parser]") {
  const auto repeated = [](const std::string& part, int count) {
    std::string text;
    for (int i = 0; i < count; ++i) text += fmt::format(fmt::runtime(part), i, i + 1);
    return text;
  };
  const std::string head = std::string(kHead) + "output y = ";
  check_refused(head + repeated("(", 100000) + "x" + repeated(")", 100000), "6:", "nest at most 1000");
  check_refused(head + repeated("-", 100000) + "x", "6:", "nest at most 1000");
  check_refused(head + "x" + repeated(" + x", 100000), "6:", "nest at most 1000");
  CHECK(parse(head + "x" + repeated(" + x", 999)).nodes.size() == 1004);
  check_refused(head + "x\nfor i in 1..60000 {\n  x = x * v + v\n}", "8:", "100000 operations");
  check_refused(head + "x" + repeated("[None]", 7), "6:", "8 axes");
  check_refused(head + "iota(2^30)[:, None] * iota(2^30)", "6:", "1099511627776 elements");
  check_refused(head + "1e99999999999", "6:", "exponent");
  check_refused(head + repeated("1", 2000), "6:", "digits");
  check_refused("dim d0 in 1..2\n" + repeated("dim d{1} = min(d{0}, d{0} // 2 + 1)\n", 100), "", "256 terms");
  check_refused(std::string(2 << 20, '#'), "1:", "limited to 1 MiB");
  check_refused<Unsupported>("dim N in 2..2^30\ninput x : f32[N]\noutput y = concat([x[::2], x[1::2]]) + x",
                             "3:", "too many sizes");
}

TEST_CASE("the contract's examples parse", "[parser]") {
  const auto folder = test::shared_dir() / "examples";
  if (!std::filesystem::exists(folder)) {
    WARN("skipped: " << folder << " is missing");
    return;
  }
  CHECK(load_program(folder / "softmax.tp").launches.at(0).kernel == "softmax_rows");
  CHECK(load_program(folder / "decay.tp").steps->text() == "2000");
  CHECK(load_program(folder / "quantized_matvec.tp").tensors.at(1).blocks == BlockFormat::Q4_0);
  CHECK(load_program(folder / "dot.tp").claims.size() == 2);
  CHECK(load_program(folder / "int8_shards.tp").targets.at(0).name == "rdu(chips = 2)");
}

}  // namespace
}  // namespace tpcheck
