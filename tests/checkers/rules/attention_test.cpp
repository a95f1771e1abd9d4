// The rules of attention and rope contain every permitted result, and little else.
#include <fmt/core.h>
#include <rapidcheck.h>

#include "tests/checkers/rules/containment.h"
#include "tests/checkers/rules/draws.h"
#include "tests/checkers/rules/subject.h"
#include "tests/support/test.h"

namespace tpcheck::test {
namespace {

void check_in_either_math(int programs, const std::function<std::string()>& write) {
  const double telling = check_containment(programs, 6, [&] { return pick({"", "", "math ieee\n"}) + write(); });
  CHECK(telling > 0.5);
}

TEST_CASE("attention contains every permitted result", "[attention]") {
  check_in_either_math(4, [] {
    const std::string type = pick({"bf16", "f16", "f32"});
    const std::string cache = pick({type, type, type, "f16", "e4m3"});
    const auto range = [] { return pick({"[-1, 1]", "[-1, 1]", "[-8, 8]", "[0.5, 2]", "[-400, 400]", "[0, 1e-6]"}); };
    const auto read = [](const std::string& name) {
      return fmt::format(fmt::runtime(pick({"{}", "{}", "{}", "{} * 1.1", "bf16({} * 0.7)"})), name);
    };
    std::string text =
        fmt::format("dim T {}\ndim S {}\ndim D {}\n", pick({"= 1", "= 3", "in 1..4"}),
                    pick({"= 1", "= 2", "= 9", "= 33", "= 150", "in 1..40"}), pick({"= 1", "= 16", "in 3..5"}));
    text += fmt::format("input q : {}[2, T, D] in {}\n", type, range());
    text += fmt::format("input k : {}[{}, S, D] in {}\n", cache, pick({"1", "2"}), range());
    text += fmt::format("input v : {}[1, S, 2] in {}\n", cache, range());
    text += pick({"input m : bool[T, S]\n", "input m : bool[S]\n", "input m : f32[T, S] in [-inf, 0]\n",
                  "input m : f16[2, 1, S] in [-20, 20]\n"});
    const std::string mask = pick({"None", "None", "m", "m", "where(m > -0.5, 0, -10000)"});
    return text + fmt::format(
                      "output y : f32 = attention({}, {}, {}, scale = {}, causal = {}, mask = {}, probs = {}, acc = "
                      "{}, order = {})\n",
                      pick({read("q"), "l2norm(q, eps = 1e-6)"}), read("k"), read("v"),
                      pick({"None", "0.3", "1", "-0.125"}), pick({"true", "false"}), mask,
                      pick({"f32", "f32", type, type, "f16", "e4m3", "bf16(rz)", "f16(sr)"}),
                      pick({"f32", "f32", "f32", "f32", "f16", "bf16", "f32(rz)", "f16(sat)", "f64"}),
                      pick({"any", "any", "any", "sequential", "pairwise"}));
  });
}

TEST_CASE("attention with coarser arithmetic contains every permitted result", "[attention][declared]") {
  check_in_either_math(3, [] {
    const std::string coarse = pick({"bf16", "f16", "f16", "bf16(rz)", "f16(sr)"});
    const auto range = [] { return pick({"[-1, 1]", "[-1, 1]", "[-8, 8]", "[0.5, 2]", "[0, 0.01]"}); };
    const int kind = *rc::gen::element(0, 1, 2, 3, 4);
    const std::string type = kind == 3 ? "e4m3" : pick({"bf16", "f16", "f32"});
    const std::array<std::string, 5> options = {
        "products = " + coarse, "partials = " + coarse, "partials = bf16, products = f16, empty = any",
        "probs = e4m3, acc = tensor_core, chunk = " + pick({"None", "32", "128"}), "probs = " + pick({"f32", "f16"})};
    std::string text = kind == 4 ? pick({"allow ex2.approx.f16\n", "allow ex2.approx.bf16\n"}) : "";
    text += fmt::format("dim S {}\ndim D {}\ninput m : bool[S]\n", pick({"= 1", "= 9", "= 70", "= 300", "in 1..40"}),
                        pick({"= 1", "= 16", "= 40"}));
    text += fmt::format("input q : {0}[2, D] in {1}\ninput k : {0}[S, D] in {2}\ninput v : {0}[S, 2] in {3}\n", type,
                        range(), range(), range());
    return text + fmt::format("output y : f32 = attention(q, k, v, scale = {}, mask = {}, {})\n",
                              pick({"None", "0.3", "2"}), pick({"None", "None", "m"}), options.at(kind));
  });
}

TEST_CASE("rope contains every permitted result", "[rope]") {
  check_in_either_math(3, [] {
    std::string text =
        fmt::format("dim D {}\ninput x : {}[2, D] in {}\n", pick({"= 2", "= 6", "= 80", "in 2..16 step 2"}),
                    pick({"f32", "bf16", "f16"}), pick({"[-8, 8]", "[0.5, 2]", "[0, 1e-37]"}));
    text += fmt::format("input p : {}[2] in {}\n", pick({"i32", "f32", "i64"}),
                        pick({"[0, 3]", "[-100, 100]", "[0, 8191]", "[0, 1e9]"}));
    return text + fmt::format("output y : f32 = rope({}, {}, base = {}, interleaved = {})\n",
                              pick({"x", "x * 1.1", "rmsnorm(x, eps = 1e-5)"}), pick({"p", "p", "p * 0.3"}),
                              pick({"10000", "1e6", "1.5", "0.1"}), pick({"true", "false"}));
  });
}

// One head, with an f32 result so that no last rounding hides anything.
std::string head(const std::string& type, int queries, int keys, const std::string& options,
                 const std::string& output = "f32") {
  return fmt::format(
      "input q : {0}[{1}, 64] in [-8, 8]\ninput k : {0}[{2}, 64] in [-8, 8]\ninput v : {0}[{2}, 1] in [-8, 8]\n"
      "output y : {4} = attention(q, k, v, {3})\n",
      type, queries, keys, options, output);
}

double width(const Subject& subject, const std::vector<Values>& inputs) {
  const Enclosure allowed = subject.allowed(subject.case_of(inputs)).at(0);
  REQUIRE(is_finite(allowed));
  return allowed.hi - allowed.lo;
}

TEST_CASE("one visible or dominant key leaves nearly no tolerance", "[attention]") {
  const std::string type = GENERATE("f32", "bf16");
  Values values(512, -8);
  values[0] = 3;
  Values keys(512 * 64, 0);
  std::fill_n(keys.begin(), 64, 1);
  CHECK(width(Subject(head(type, 1, 1, "scale = 1 / 8")), {{4}, keys, values}) < 1.2e-4);
  CHECK(width(Subject(head(type, 1, 512, "scale = 1 / 8")), {{4}, keys, values}) < 2e-4);
  CHECK(width(Subject(head(type, 1, 512, "scale = 1 / 8"), Kernels::BuiltIn), {{4}, keys, values}) < 2e-5);
  // The scores err by far more than 1, and the first key still wins.
  CHECK(width(Subject(head(type, 1, 512, "scale = 1e6"), Kernels::BuiltIn), {{4}, keys, values}) < 5e-5);
}

TEST_CASE("errors of the scores cost the values' spread, not their size", "[attention]") {
  const Subject subject(head("f32", 1, 8, "scale = 1"), Kernels::BuiltIn);
  Random random(1);
  const Values keys = normal_values(8 * 64, Scalar::F64, random, 0.01, 7);
  const double spread = width(subject, {{7}, keys, normal_values(8, Scalar::F64, random, 4, 0)});
  CHECK(width(subject, {{7}, keys, normal_values(8, Scalar::F64, random, 0.01, 7)}) < spread / 50);
}

TEST_CASE("usual faults of attention are outside the plan", "[attention]") {
  const Subject subject(head("bf16", 4, 48, "causal = true"));
  const std::string fault =
      GENERATE("causal = true, probs = bf16", "causal = true, probs = f16", "causal = true, acc = f16",
               "causal = true, scale = 0.1251", "mask = iota(48) < iota(4)[:, None] + 44",
               "mask = iota(48) < iota(4)[:, None] + 46", "causal = true, mask = iota(48) < 47");
  INFO(fault);
  const Subject faulty(head("bf16", 4, 48, fault), Kernels::BuiltIn);
  int caught = 0;
  for (uint64_t seed = 0; seed < 20; ++seed) {
    Random random(seed);
    const Case input =
        subject.case_of({normal_values(4 * 64, Scalar::F64, random), normal_values(48 * 64, Scalar::F64, random),
                         normal_values(48, Scalar::F64, random)});
    const Values result = faulty.emulated(input, seed);
    caught += subject.allows(input, result) ? 0 : 1;
    CHECK(subject.allows(input, subject.emulated(input, seed)));
  }
  CHECK(caught >= (contains(fault, "acc") ? 5 : contains(fault, "probs = f16") ? 12 : 17));
}

// Two keys have equal logits near the largest, and opposite values. Past the middle of the first key, each product has
// a last bit that its addition rounds up, and of the second, down.
TEST_CASE("the proved error of attention is near the worst", "[attention]") {
  Values keys(2 * 64, 8);
  for (int d = 16; d < 64; ++d) {
    const double half_ulp = d < 32 ? 0x1p-14 : 0x1p-13;
    keys[d] = 8 - half_ulp / 8 * 0.9;
    keys[64 + d] = 8 - half_ulp / 8 * 1.1;
  }
  const Subject single(head("f32", 1, 2, "scale = 0.125"), Kernels::BuiltIn);
  CHECK(single.proved_error() < 2 * single.greatest_error(single.case_of({{8}, keys, {8, -8}}), 20));

  // One key leads, and the probabilities of the others round down by nearly half an ulp.
  const Subject half(head("bf16", 1, 256, "scale = 0.125, probs = bf16", "bf16"), Kernels::BuiltIn);
  double worst = 0;
  for (int step = 0; step < 64; ++step) {
    Values rest(64, 0);
    rest[0] = 0.625 + step / 1024.0;
    rest[1] = (step % 4) / 1024.0;
    rest.push_back(0);
    worst = std::max(worst, half.greatest_error(half.case_of({{8}, rest, {8}}), 2));
  }
  CHECK(half.proved_error() < 4 * worst);
}

TEST_CASE("a proof keeps attention in the range of its values", "[attention]") {
  const std::string inputs =
      "dim T in 1..4096\ndim S in 1..4096\ninput q : bf16[T, 128] in [-1e6, 1e6]\ninput k : bf16[S, 128] in [-1e6, "
      "1e6]\n"
      "input v : bf16[S, 8] in [1, 2]\ninput w : bf16[T, 8] in [1, 2]\n";
  const auto range = [&](const std::string& call) {
    return Subject(inputs + "output y : f32 = " + call).proved_range();
  };
  for (const char* never_empty : {"attention(q, k, v)", "attention(q, q, w, causal = true)"}) {
    CHECK(is_finite(range(never_empty)));
    CHECK(range(never_empty).lo > 0.99);
    CHECK(range(never_empty).hi < 2.01);
  }
  CHECK(range("attention(q, k, v, causal = true)").lo == 0);
  CHECK_FALSE(is_finite(range("attention(q, k, v * 1024, acc = f16)")));
  CHECK_FALSE(is_finite(range("attention(q * 1e15, k * 1e15, v)")));
}

TEST_CASE("carried error uses the norms of q and k, through rope", "[attention]") {
  const Subject subject(
      "input q : f32[64, 128] in [-9, 9]\ninput k : f32[64, 128] in [-9, 9]\ninput v : f32[64, 8] in [-1, 1]\n"
      "input p : i32[64] in [0, 3]\na : bf16 = rope(l2norm(q, eps = 1), p, base = 100)\nb : bf16 = rope(l2norm(k, eps "
      "= 1), p, base = 100)\n"
      "output y : f32 = attention(a, b, v, scale = 1)",
      Kernels::BuiltIn);
  // Each factor errs by 2^-8 of a unit vector.
  CHECK(subject.proved_error() < 0.009);
}

TEST_CASE("rope is exact at position 0, and needs an f32 angle", "[rope]") {
  const std::string text =
      "input x : f32[1, 64] in [-8, 8]\ninput p : i32[1] in [0, 8191]\noutput y : f32 = rope(x, p, base = 10000)";
  const Subject subject(text);
  CHECK(width(subject, {{1.3}, {0}}) == 0);
  const Enclosure turned = subject.allowed(subject.case_of({{1, 0}, {257}})).at(0);
  CHECK(overlap(turned, point(std::cos(257.0))));
  CHECK(turned.hi - turned.lo < 2e-4);

  const Subject built_in(text, Kernels::BuiltIn);
  double worst = 0;
  for (int position = 8100; position < 8192; ++position) {
    worst = std::max(worst, built_in.greatest_error(built_in.case_of({{8}, {static_cast<double>(position)}}), 8));
  }
  CHECK(built_in.proved_error() < 4 * worst);
  CHECK(built_in.proved_range().hi < 8 * std::sqrt(2) + 1e-4);
}

}  // namespace
}  // namespace tpcheck::test
