#include <tbb/global_control.h>

#include <algorithm>
#include <numeric>

#include "kernels/rdu/machine/vector_unit.h"
#include "kernels/rdu/memory.h"
#include "numeric/big_float.h"
#include "numeric/sum_order.h"
#include "numeric/vectorized.h"
#include "tests/kernels/trial.h"

namespace tpcheck::test {
namespace {

constexpr Rounding kStochastic = {Scalar::BF16, Rounding::Mode::Stochastic};

Rdu rdu_of(int chips, std::string_view machine = kDefaultMachine) { return {shipped_machine(machine), chips}; }

bool have_same_bits(const Tensor& a, const Tensor& b) { return std::ranges::equal(a.bytes(), b.bytes()); }

// One chip's share of an element, as docs/rdu.md words it.
float partial_sum(const std::vector<float>& products, int64_t first, int64_t end, const Machine& machine) {
  float sum = 0;
  for (int64_t tile = first; tile < end; tile += machine.tile) {
    const auto terms = std::span(products).subspan(tile, std::min<int64_t>(machine.tile, end - tile));
    sum = machine.order == Machine::Order::ByTile ? sum + std::accumulate(terms.begin(), terms.end(), 0.0F)
                                                  : std::accumulate(terms.begin(), terms.end(), sum);
    if (((tile - first) / machine.tile + 1) % machine.spill.every == 0 || tile + machine.tile >= end)
      sum = static_cast<float>(round_to(sum, machine.spill.rounding.type));
  }
  return sum;
}

float all_reduced(const std::vector<float>& products, const Rdu& rdu) {
  const int64_t length = std::ssize(products);
  const int64_t share =
      rdu.splits_k ? count_parts(count_parts(length, rdu.machine.tile), rdu.chips) * rdu.machine.tile : length;
  std::vector<double> sums;
  for (int64_t first = 0; first < length; first += share)
    sums.push_back(partial_sum(products, first, std::min(first + share, length), rdu.machine));
  const auto add = [&](double a, double b) { return round_to(a + b, rdu.machine.all_reduce.rounding.type); };
  for (size_t apart = 1; rdu.machine.all_reduce.is_tree && apart < sums.size(); apart *= 2) {
    for (size_t i = 0; i + apart < sums.size(); i += 2 * apart) sums[i] = add(sums[i], sums[i + apart]);
  }
  return static_cast<float>(
      rdu.machine.all_reduce.is_tree ? sums[0] : std::accumulate(sums.begin() + 1, sums.end(), sums[0], add));
}

TEST_CASE("a bf16 product has the bits that the machine's description gives, at every vector width", "[rdu]") {
  Rdu rdu = rdu_of(GENERATE(1, 2, 3, 8));
  const int variant = GENERATE(range(0, 5));
  if (variant == 1) rdu.splits_k = false;
  if (variant == 2) std::tie(rdu.machine.order, rdu.machine.tile) = std::pair(Machine::Order::ByTile, 64);
  if (variant == 3) std::tie(rdu.machine.all_reduce, rdu.machine.tile) = std::pair(Machine::AllReduce{true, {}}, 16);
  if (variant == 4) rdu.machine.spill = {3, Space::Hbm, {Scalar::BF16}};
  const std::string program =
      "input a : bf16[2, 37, 301] in [-3, 3]\ninput b : bf16[150, 301] in [-3, 3]\noutput y : f32 = matmul(a, "
      "transpose(b))";
  const Trial trial(program, {.rdu = rdu});
  std::vector<double> wanted;
  std::vector<float> products(301);
  const std::vector<double> a = values_of(trial["a"]);
  const std::vector<double> b = values_of(trial["b"]);
  for (int i = 0; i < 2 * 37 * 150; ++i) {
    for (int k = 0; k < 301; ++k) products[k] = static_cast<float>(a[i / 150 * 301 + k] * b[i % 150 * 301 + k]);
    wanted.push_back(all_reduced(products, rdu));
  }
  INFO(rdu.chips << " chips, variant " << variant);
  require_close(trial["y"], wanted);
  CHECK(trial.result.undeclared.size() == (variant == 4 ? 1 : 0));
  for (const VectorWidth width : {VectorWidth::Portable, VectorWidth::Avx2, VectorWidth::Avx512}) {
    limit_vector_width(width);
    CHECK(have_same_bits(Trial(program, {.rdu = rdu})["y"], trial["y"]));
  }
}

TEST_CASE("the vector unit takes f32 operands as they are, and adds in the order that proofs assume", "[rdu]") {
  const auto [options, acc, is_tree] =
      GENERATE(table<std::string, Scalar, bool>({{"", Scalar::F32, true},
                                                 {", order = sequential", Scalar::F32, false},
                                                 {", acc = bf16, order = pairwise", Scalar::BF16, true}}));
  const Trial trial(fmt::format("input a : f32[1, 777] in [-3, 3]\ninput b : f32[777, 1] in [-3, 3]\n"
                                "output y : f32 = matmul(a, b{0})\noutput s : f32 = sum(b, axis = 0{0})",
                                options),
                    {.rdu = rdu_of(1)});
  const std::vector<double> b = values_of(trial["b"]);
  const auto in_order = [&, acc = acc](const std::vector<double>& a, bool in_tree) {
    return add_in_order({777, in_tree ? 777 : 1}, a, b, fused_add({acc}), Generation::Hopper);
  };
  require_close(trial["y"], {in_order(values_of(trial["a"]), contains(options, "pairwise"))});
  require_close(trial["s"], {in_order(std::vector<double>(777, 1), is_tree)});
  CHECK(contains(trial.result.touches.at(0).kernel, "vector unit"));
}

TEST_CASE("padding reaches no result", "[rdu]") {
  const int length = GENERATE(1, 31, 33, 70);
  const Trial trial(
      fmt::format("param x : f32[3, {0}] = -2\nparam v : f32[{0}, 5] = 7\noutput top : f32 = amax(x)\n"
                  "output least : f32 = amin(-x, axis = 0)\noutput count : f32 = sum(cos(x - x))\n"
                  "output average : f32 = mean(x)\noutput p : f32 = softmax(x)\n"
                  "output n : f32 = layernorm(x, eps = 1)\noutput ranked : i32 = topk(x, {0}, indices = true)\n"
                  "output o : f32 = attention(x[:, :1], -v[:, :1], v)\noutput q : f32 = matmul(1 / x, 7 / v)",
                  length),
      {.rdu = rdu_of(2)});
  const auto require_all = [&](const char* name, double value, double relative = 0) {
    INFO(name);
    require_close(trial[name], std::vector(trial[name].size(), value), relative);
  };
  require_all("top", -2);
  require_all("least", 2);
  require_all("count", length);
  require_all("average", -2);
  require_all("p", 1.0 / length, 1e-7);
  require_all("n", 0);
  require_all("o", 7);
  require_all("q", -0.5 * length);
  for (int i = 0; i < length; ++i) CHECK(trial["ranked"].value(i) == i);
}

TEST_CASE("int8 sums wrap at 32 bits, once, over all the chips", "[rdu]") {
  const Trial trial("param a : i8[1, 140032] = 127\noutput y : i32 = matmul(a, transpose(a), acc = i32)",
                    {.rdu = rdu_of(GENERATE(1, 2, 7))});
  require_close(trial["y"], {-2036391168});
}

TEST_CASE("an accumulator rounds a product and a sum once, as MPFR does", "[rdu]") {
  rdu::Unit unit(32, 0, false);
  Random random(1);
  for (const Rounding acc : {Rounding{Scalar::F32}, Rounding{Scalar::BF16, Rounding::Mode::TowardZero},
                             Rounding{Scalar::F64, Rounding::Mode::TowardZero}}) {
    rdu::RoundedAccumulator accumulator(acc, unit);
    const mpfr_rnd_t mode = acc.mode == Rounding::Mode::Nearest ? MPFR_RNDN : MPFR_RNDZ;
    MPFR_DECL_INIT(x, 53);
    MPFR_DECL_INIT(y, 53);
    MPFR_DECL_INIT(z, 53);
    mpfr_t exact;
    mpfr_init2(exact, format_of(acc.type).precision);
    for (int i = 0; i < 20000; ++i) {
      // Half of the sums are a tie of f32, or a value of it, and a crumb that no double holds.
      const double c = i % 2 == 0 ? random.normal() : 1 + 0x1p-24 * static_cast<double>(random.below(4));
      const double a = std::ldexp(random.normal(), i % 2 == 0 ? 0 : -70);
      const double b = random.normal();
      mpfr_set_d(x, a, mode);
      mpfr_set_d(y, b, mode);
      mpfr_set_d(z, c, mode);
      mpfr_fma(exact, x, y, z, mode);
      if (accumulator.fma(a, b, c) != mpfr_get_d(exact, mode)) FAIL(fmt::format("{:a} * {:a} + {:a}", a, b, c));
    }
    mpfr_clear(exact);
  }
}

// The share of the values that went up to `above`. Every other must be `below`.
double share_above(const Tensor& values, double below, double above) {
  const std::vector<double> all = values_of(values);
  const int64_t raised = std::ranges::count(all, above);
  REQUIRE(raised + std::ranges::count(all, below) == values.size());
  return static_cast<double>(raised) / static_cast<double>(values.size());
}

TEST_CASE("stochastic rounding is unbiased, in a conversion, a spill, an all-reduce and an accumulator", "[rdu]") {
  const double share = GENERATE(1.0 / 64, 0.25, 0.5, 0.875);
  const int sign = GENERATE(1, -1);
  // Each element is 1 + share * 2^-7, as a sum of two terms on two chips.
  const std::string terms = fmt::format(
      "param one : bf16[256, 1] = {}\nparam rest : bf16[256, 1] = {}\nparam zeros31 : bf16[256, 31] = 0\n"
      "param b : bf16[33, 256] = 1\na = concat([one, zeros31, rest])\n",
      sign, sign * share / 128);
  Rdu narrow_links = rdu_of(2);
  narrow_links.machine.all_reduce.rounding = kStochastic;
  for (const auto& [output, rdu] : {std::pair("bf16(sr) = matmul(a, b)", rdu_of(1)),
                                    {"f32 = matmul(a, b)", rdu_of(1, "sn40l_sr")},
                                    {"f32 = matmul(a, b)", narrow_links},
                                    {"f32 = matmul(a, b, acc = bf16(sr))", rdu_of(1)}}) {
    const Trial trial(terms + "output y : " + output, {.choice_seed = 5, .rdu = rdu});
    INFO(output << " on " << rdu.machine.name);
    const double five_deviations = 5 * std::sqrt(share * (1 - share) / 65536);
    CHECK(std::abs(share_above(trial["y"], sign, sign * (1 + 0x1p-7)) - share) < five_deviations);
  }
}

TEST_CASE("stochastic rounding repeats from its seed on any threads, and differs by seed, step and place", "[rdu]") {
  const std::string text =
      "steps 2\nparam a : bf16[200, 600] = uniform(0, 1)\nstate s : f32 = 0\nnext s = s\n"
      "output y : f32 = matmul(a, transpose(a), partials = bf16(sr))\nparam x : f32[64, 64] = 1.00390625\noutput z : "
      "bf16(sr) = x";
  const auto with_seed = [&](uint64_t seed) {
    return Trial(text, {.choice_seed = seed, .rdu = rdu_of(2, "sn40l_sr")});
  };
  const Trial first = with_seed(1);
  const Trial other = with_seed(2);
  const tbb::global_control one_thread(tbb::global_control::max_allowed_parallelism, 1);
  const Trial again = with_seed(1);
  const auto target = make_rdu_target(first.program, rdu_of(2, "sn40l_sr"));
  const auto run = target->start(first.input);
  run->step({}, Detail::Subjects);
  const RunResult second_step = run->step({}, Detail::Subjects);
  for (const char* name : {"y", "z"}) {
    CHECK(have_same_bits(first[name], again[name]));
    CHECK_FALSE(have_same_bits(first[name], other[name]));
    CHECK_FALSE(have_same_bits(
        first[name], second_step.values.at(first.program.tensors[first.program.find_tensor(name).value()].node)));
  }
  // Two tiles of like values agree at half of their places.
  int agreeing = 0;
  for (int i = 0; i < 1024; ++i)
    agreeing += first["z"].bits(i / 32 * 64 + i % 32) == first["z"].bits(i / 32 * 64 + i % 32 + 32) ? 1 : 0;
  CHECK(std::abs(agreeing - 512) < 80);
  CHECK(first.result.undeclared.empty());
}

rdu::MemoryPlan memory_of(const std::string& text, const Rdu& rdu) {
  const Program program = parse_program(text, "memory.tp");
  return rdu::plan_memory({program, rdu, program.largest_sizes()});
}

std::string refusal_of(const std::string& text, const Rdu& rdu) {
  try {
    memory_of(text, rdu);
  } catch (const InputError& error) {
    return fmt::format("{}: {}", error.location.line, error.what());
  }
  return "it fits";
}

TEST_CASE("each chip holds its shard in whole tiles, and all that is replicated", "[rdu]") {
  const std::string text =
      "input x : f32[1, 160] at hbm\nparam w : bf16[40, 160] at dram\nparam g : i8[33] at dram chip 1\n"
      "output y : f32 at hbm = matmul(x + 1, transpose(w))";
  const rdu::MemoryPlan plan = memory_of(text, rdu_of(4));
  // 5 tiles of terms are dealt as 2, 2, 1 and none, and w has two rows of tiles.
  const std::array<int64_t, 4> wanted = {4 * 2048, 4 * 2048 + 2048, 2 * 2048, 0};
  for (int chip = 0; chip < 4; ++chip) CHECK(plan.peaks.at(chip)[Space::Dram] == wanted[chip]);
  // x, x + 1, y and the partial sums; the last chip has none of those, and its peak is at the literal 1.
  CHECK(plan.peaks[0][Space::Hbm] == (5 + 5 + 2 + 2) * 4096);
  CHECK(plan.peaks[3][Space::Hbm] == (5 + 1 + 5 + 2) * 4096);
  CHECK(contains(refusal_of(text, rdu_of(1)), "3: `g` is on chip 1, which is missing"));
}

TEST_CASE("quantized rows take their own bytes", "[rdu]") {
  const rdu::MemoryPlan plan = memory_of(
      "input x : f32[1, 512] in [-1, 1]\nparam w : q4_k[100, 512] at dram in [-1, 1]\n"
      "output y : f32 = matmul(quant(x), transpose(w))",
      rdu_of(2));
  CHECK(plan.peaks.at(1)[Space::Dram] == 100 * 144);
}

TEST_CASE("capacities are enforced, and what declares no space goes where there is room", "[rdu]") {
  const auto state = [](const std::string& name, int rows) {
    return fmt::format("state {0} : f32[{1}, 8192] at sram = 0\nnext {0} = {0} + 1\n", name, rows);
  };
  CHECK(refusal_of(state("s", 16384), rdu_of(1)) == "it fits");
  CHECK(refusal_of(state("s", 16672), rdu_of(1)).starts_with("1: too large for SRAM: `s` would take 521 MiB"));
  CHECK(contains(refusal_of(state("s", 16384), rdu_of(1, "sn50")), "432 MiB"));
  CHECK(contains(refusal_of(state("s", 10000) + state("t", 10000), rdu_of(2)), "3: too large for SRAM: `t`"));
  CHECK(contains(refusal_of(state("s", 16640), rdu_of(1)), "520 MiB by `s`"));

  // Activations that are not alive together share their space.
  const std::string chain =
      "input x : f32[8192, 8192]\na : f32 at sram = x + 1\nb : f32 at sram = a * a\nc : f32 at sram = b * b\noutput y "
      ": f32 = c";
  CHECK(refusal_of(chain + " + 1", rdu_of(1)) == "it fits");
  CHECK(contains(refusal_of(chain + " + a", rdu_of(1)), "4: too large for SRAM: `c`"));

  const std::string large =
      "input x : bf16[1, 262144]\nparam w : bf16[262144, 262144]{}\noutput y : f32 = matmul(x, w)";
  CHECK(memory_of(fmt::format(fmt::runtime(large), ""), rdu_of(1)).spaces.at(1) == Space::Dram);
  CHECK(memory_of(fmt::format(fmt::runtime(large), ""), rdu_of(4)).spaces.at(1) == Space::Hbm);
  CHECK(contains(refusal_of(fmt::format(fmt::runtime(large), " at hbm"), rdu_of(1)),
                 "2: too large for HBM: `w` would take 128 GiB"));
  CHECK(contains(refusal_of("input x : f32[1048576, 1048576]\noutput y : f32 = sum(x)", rdu_of(1)),
                 "too large for DRAM: `x`"));
}

}  // namespace
}  // namespace tpcheck::test
