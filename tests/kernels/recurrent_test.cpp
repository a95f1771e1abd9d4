// The built-in kernels over several steps, and the fused kernels of the recurrences.
#include <algorithm>

#include "tests/kernels/stepper.h"

namespace tpcheck::test {
namespace {

int64_t launches_of(const Stepper& run, const std::string& kernel) {
  return std::ranges::count(run.result.touches, kernel, &LaunchTouches::kernel);
}

// For a memory of this type whose f32 value errs by at most `absolute`.
void require_rounded(const Tensor& got, const std::vector<double>& wanted, double absolute) {
  require_close(got, wanted, std::ldexp(1, -format_of(got.type()).precision), absolute);
}

TEST_CASE("states pass from step to step, however they share their next values") {
  Stepper run(R"(steps 5
                 input x : f32[70] in [-1, 1]
                 param p : f32[70] in [-1, 1]
                 state sum : bf16[70] = uniform(-1, 1)
                 state last : f32[70] = zeros
                 state a : f32[70] = uniform(0, 1)
                 state b : f32[70] = uniform(1, 2)
                 state fixed : f32[70] = zeros
                 state first : f32[70] = zeros
                 state twin : f32[70] = zeros
                 shared = x * 2
                 next sum = sum + x
                 next last = x
                 next a = b
                 next b = a
                 next fixed = -p
                 next first = shared
                 next twin = shared
                 output y : f32 = first)",
              {.target = GENERATE("sm_90", "gpu")});
  for (int step = 0; step < 5; ++step) {
    run.step(step % 2 == 0 ? Detail::Subjects : Detail::Everything);
    const Tensor& x = run.before("x");
    require_close(run.after("sum"),
                  zipped(run.before("sum"), x, [](float s, float v) { return round_to(s + v, Scalar::BF16); }));
    for (const auto& [next, source] : {std::pair("last", "x"), {"a", "b"}, {"b", "a"}, {"y", "first"}})
      require_close(run.after(next), values_of(run.before(source)));
    require_close(run.after("fixed"), zipped(run.before("p"), x, [](double p, double) { return -p; }));
    for (const char* name : {"first", "twin"}) require_close(run.after(name), zipped(x, x, std::plus()));
  }
}

TEST_CASE("what depends on params alone runs once, and stochastic rounding draws at each step") {
  Stepper run("steps 2\nparam p : f32[64] in [1, 2]\ne = exp(p)\noutput y : bf16(sr) = e");
  run.step();
  const std::vector<double> first = values_of(run.after("y"));
  CHECK(run.touches() == std::vector<std::string>{"elementwise_f32: p -> e", "round_real: e -> y"});
  run.step();
  CHECK(run.touches() == std::vector<std::string>{"round_real: e -> y"});
  CHECK(values_of(run.after("y")) != first);
  require_close(run.after("y"), first, 0x1p-7);
}

TEST_CASE("delta_rule is one launch that follows its formula") {
  const auto [heads, rows, depth] =
      GENERATE(table<int, int, int>({{1, 1, 1}, {1, 128, 128}, {3, 13, 7}, {2, 9, 130}, {2, 16, 260}}));
  const auto [memory, vectors, alpha] = GENERATE(table<std::string, std::string, std::string>(
      {{"f32", "f32", "gate"}, {"bf16", "bf16", "gate"}, {"f16", "e4m3", "0.75"}}));
  CAPTURE(heads, rows, depth, memory);
  Stepper run(fmt::format(R"(steps 2
                             input q : {4}[{0}, {2}] in [-0.25, 0.25]
                             input k : {4}[{0}, {2}] in [-0.25, 0.25]
                             input v : {4}[{0}, {1}] in [-1, 1]
                             input gate : f32[{0}] in [0.5, 1]
                             input beta : {4}[{0}] in [0, 1]
                             state s : {3}[{0}, {1}, {2}] = uniform(-1, 1)
                             o, s1 = delta_rule(s, q, k, v, {5}, beta)
                             next s = s1
                             output y : f32 = o)",
                          heads, rows, depth, memory, vectors, alpha));
  for (int step = 0; step < 2; ++step) {
    run.step();
    CHECK(launches_of(run, "delta_rule") == 1);
    CHECK(run.result.touches.size() == (vectors == "e4m3" ? 5 : 1));
    const auto at = [&](const char* name, int64_t index) { return run.before(name).value(index); };
    std::vector<double> y;
    std::vector<double> next;
    for (int row = 0; row < heads * rows; ++row) {
      const int head = row / rows;
      const double a = alpha == "gate" ? at("gate", head) : 0.75;
      double with_k = 0;
      double with_q = 0;
      double overlap = 0;
      for (int i = 0; i < depth; ++i) {
        with_k += at("s", row * depth + i) * at("k", head * depth + i);
        with_q += at("s", row * depth + i) * at("q", head * depth + i);
        overlap += at("k", head * depth + i) * at("q", head * depth + i);
      }
      const double c = at("beta", head) * (at("v", row) - a * with_k);
      y.push_back((a * with_q + c * overlap) / std::sqrt(depth));
      for (int i = 0; i < depth; ++i) next.push_back(a * at("s", row * depth + i) + c * at("k", head * depth + i));
    }
    require_close(run.after("y"), y, 0, 1e-6);
    require_rounded(run.after("s"), next, 1e-6);
  }
}

TEST_CASE("conv_ring adds its last inputs oldest first") {
  const auto [taps, channels, slot] = GENERATE(table<int, int, int>({{1, 1, 0}, {4, 128, 0}, {3, 1029, 2}, {5, 6, 3}}));
  const std::string type = GENERATE("f32", "bf16");
  CAPTURE(taps, channels, type);
  Stepper run(fmt::format(R"(steps 7
                             input x : {3}[{1}] in [-1, 1]
                             param w : f32[{0}, {1}] in [-1, 1]
                             state ring : {3}[{0}, {1}] = zeros
                             state slot : i32 = {2}
                             o, ring1, slot1 = conv_ring(ring, slot, x, w)
                             next ring = ring1
                             next slot = slot1
                             output y : f32 = o)",
                          taps, channels, slot, type));
  std::vector<std::vector<double>> history(taps - 1, std::vector<double>(channels));
  for (int step = 0; step < 7; ++step) {
    run.step();
    CHECK(run.result.touches.size() == 1);
    history.push_back(values_of(run.before("x")));
    std::vector<double> y(channels);
    for (int i = 0; i < taps * channels; ++i) {
      const auto weight = static_cast<float>(run.before("w").value(i));
      const auto input = static_cast<float>(history[step + i / channels][i % channels]);
      y[i % channels] = std::fma(weight, input, static_cast<float>(y[i % channels]));
    }
    require_close(run.after("y"), y);
    require_close(run.after("slot"), {static_cast<double>((slot + step + 1) % taps)});
  }
}

TEST_CASE("conv_ring agrees with its definition on a slot outside the ring") {
  const auto run_with = [slot = GENERATE(-6, -1, 4, 9)](const char* slot_type) {
    return Trial(fmt::format(R"(param ring : f32[4, 5] = uniform(-1, 1)
                                param slot : {} = {}
                                o, ring1, slot1 = conv_ring(ring, slot, ring[0] + 1, round(4 * ring))
                                output y : f32 = o
                                output kept : f32 = ring1
                                output after : i32 = slot1)",
                             slot_type, slot));
  };
  const Trial fused = run_with("i8");
  const Trial spelled_out = run_with("i64");
  CHECK(fused.result.touches.size() < spelled_out.result.touches.size());
  for (const char* name : {"y", "kept", "after"}) require_close(fused[name], values_of(spelled_out[name]), 0, 1e-6);
}

TEST_CASE("ssm_scan is one launch that follows its formula") {
  const auto [channels, depth] = GENERATE(table<int, int>({{1, 1}, {70, 16}, {5, 7}, {3, 133}}));
  const std::string type = GENERATE("f32", "bf16");
  CAPTURE(channels, depth, type);
  Stepper run(fmt::format(R"(steps 2
                             input x : {2}[{0}] in [-1, 1]
                             input dt : f32[{0}] in [0, 1]
                             param a : f32[{0}, {1}] in [-4, 0]
                             input b : {2}[{1}] in [-1, 1]
                             input c : {2}[{1}] in [-1, 1]
                             state h : {2}[{0}, {1}] = uniform(-1, 1)
                             o, h1 = ssm_scan(h, x, dt, a, b, c)
                             next h = h1
                             output y : f32 = o)",
                          channels, depth, type),
              {.target = GENERATE("sm_90", "gpu")});
  for (int step = 0; step < 2; ++step) {
    run.step();
    const auto at = [&](const char* name, int64_t index) { return run.before(name).value(index); };
    std::vector<double> y(channels);
    std::vector<double> next;
    for (int i = 0; i < channels * depth; ++i) {
      const double dt = at("dt", i / depth);
      next.push_back(std::exp(dt * at("a", i)) * at("h", i) + dt * at("x", i / depth) * at("b", i % depth));
      y[i / depth] += next.back() * at("c", i % depth);
    }
    require_close(run.after("y"), y, 0, 4e-6);
    require_rounded(run.after("h"), next, 1e-6);
    CHECK(launches_of(run, "ssm_scan") == std::ssize(run.result.touches));
  }
}

TEST_CASE("a fused call gives whichever results are read, rounded or not") {
  const std::string start = R"(input s : f32[8, 8] in [-1, 1]
                               input k : f32[8] in [-1, 1]
                               o, s1 = delta_rule(s, k, k, k, 0.5, 1)
                               o2, s2 = delta_rule(s1, k, k, o, 0.5, 1)
                               )";
  const Trial all(start + "output a : f32 = s1\noutput b : f32 = s2\noutput c : f32 = o2");
  const auto rounded = [&](const char* name, Direction direction) {
    return zipped(all[name], all[name], [&](double x, double) { return round_to(x, Scalar::BF16, direction); });
  };
  const Trial both_kept(start + "output a : bf16 = s1\noutput b : bf16 = s2");
  require_close(both_kept["a"], rounded("a", Direction::Nearest));
  require_close(both_kept["b"], rounded("b", Direction::Nearest));
  const Trial truncated(start + "output b : bf16(rz) = s2");
  require_close(truncated["b"], rounded("b", Direction::TowardZero));
  const Trial claimed(start + "output b : f16 = s2\nmeasure finite(s2)");
  require_close(claimed["s2"], values_of(all["b"]));
  require_close(Trial(start + "output c : f32 = o2")["c"], values_of(all["c"]));
}

}  // namespace
}  // namespace tpcheck::test
