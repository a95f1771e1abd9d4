#include <fmt/core.h>
#include <tbb/global_control.h>

#include <cstdio>
#include <cstdlib>
#include <ctime>

#include "tests/checkers/soundness/campaign.h"
#include "tests/support/test.h"

namespace tpcheck::test {
namespace {

constexpr int64_t kPrograms = 3000;

std::string setting(const std::string& name, const std::string& otherwise) {
  const char* value = std::getenv(("TPCHECK_SOUNDNESS_" + name).c_str());
  return value ? value : otherwise;
}

std::string text_of(const Experiment& experiment) {
  return fmt::format("on {}, depth {}, cases {}\n{}", experiment.target, static_cast<int>(experiment.depth),
                     static_cast<int>(experiment.cases), experiment.program);
}

std::string run_aloud(Campaign& campaign, uint64_t number) {
  fmt::print("# program {} {}", number, text_of(campaign.experiment(number)));
  std::fflush(stdout);
  const std::clock_t start = std::clock();
  std::string report = campaign.run(number);
  fmt::print("# took {:.1f} ms\n", 1000 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  return report;
}

// An infinite bound holds on every case, and so does a program that never ran.
void check_reach(const Campaign& campaign) {
  const int64_t programs = campaign.total("programs");
  CHECK(campaign.total("programs discarded") * 100 <= programs);
  CHECK(campaign.total("programs with a finite bound") * 100 >= programs * 80);
  for (const char* what : {"programs on sm_80", "programs on sm_89", "programs on sm_90", "programs on emulator",
                           "programs on rdu", "bounds for all steps", "bounds for some steps", "cases constructed",
                           "cases from a search", "cases from the prover", "claims proved", "claims broken"}) {
    INFO(what);
    CHECK(campaign.total(what) * 500 >= programs);
  }
  for (const std::string& kind : all_kinds()) {
    INFO(kind);
    CHECK(campaign.operations().contains(kind));
  }
  for (const char* kernel : {"small_",         "large_",
                             "small_scaled",   "tiled_",
                             "dot_",           "matmul_integer",
                             "matvec_integer", "matvec_decoded",
                             "matvec_plain",   "matrix_by_vector",
                             "online",         "split_",
                             "rounded_",       "declared",
                             "delta_rule",     "ssm_scan",
                             "conv_ring",      "matmul, bf16",
                             "matmul, int8",   "matmul, codes",
                             "matmul, f32",    "matmul, as declared"}) {
    INFO(kernel);
    CHECK(std::ranges::any_of(campaign.kernels(), [&](const std::string& name) { return name.starts_with(kernel); }));
  }
  CHECK(std::ranges::any_of(campaign.kernels(), [](const std::string& name) { return contains(name, "along K"); }));
}

TEST_CASE("no target exceeds a proved bound or range", "[soundness]") {
  const tbb::global_control one_thread(tbb::global_control::max_allowed_parallelism, 1);
  const uint64_t programs = std::stoull(setting("PROGRAMS", std::to_string(kPrograms)));
  const std::string shard = setting("SHARD", "0/1");
  const uint64_t shards = std::stoull(shard.substr(shard.find('/') + 1));
  REQUIRE(std::stoull(shard) < std::min(shards, programs));
  const std::string wanted = setting("CONTAINING", "");
  const bool is_verbose = setting("VERBOSE", "0") == "1";

  Campaign campaign(std::stoull(setting("SEED", "2")));
  for (uint64_t number = std::stoull(shard); number < programs; number += shards) {
    if (!wanted.empty() && !contains(text_of(campaign.experiment(number)), wanted)) continue;
    INFO("program " << number);  // Shown if the process dies.
    fmt::print("{}", is_verbose ? run_aloud(campaign, number) : campaign.run(number));
    std::fflush(stdout);
  }
  fmt::print("{}", campaign.summary());
  CHECK(campaign.total("violations") == 0);
  CHECK(campaign.total("programs") > 0);
  if (wanted.empty() && campaign.total("programs") >= kPrograms) check_reach(campaign);
}

// Proves that no operation errs.
void forget_errors(Plan& plan) {
  for (Plan::NodePlan& node : plan.nodes) node.own_weight = 0;
}

TEST_CASE("a violation shrinks to a short program, which comes with its target and case", "[shrinking]") {
  Campaign campaign(1, forget_errors);
  int violations = 0;
  for (uint64_t number = 0; violations < 3 && number < 100; ++number) {
    const std::string whole = campaign.experiment(number).program;
    if (!contains(whole, "t3") || campaign.experiment(number).cases != Cases::Patterns) continue;
    const std::string report = campaign.run(number);
    if (report.empty()) continue;
    ++violations;
    INFO(whole << report);
    CHECK(contains(report, fmt::format("program {} of seed 1, shrunk, on ", number)));
    CHECK(contains(report, "\n  t0 = "));
    CHECK_FALSE(contains(report, "t2"));
  }
  CHECK(violations == 3);
  CHECK(campaign.total("violations") == 3);
}

TEST_CASE("a false claim that is proved is a violation", "[claims]") {
  const Depth depth = GENERATE(Depth::Splitting, Depth::Claim);
  const std::string program =
      GENERATE("input x : f32[64] in [1, 3]\noutput y : bf16 = x * x\n",
               "steps 3\ninput x : f32[8] in [1, 3]\nstate s : bf16[8] = zeros\nnext s = 0.5 * s + x\n");
  // The rules are held to the cases before there is a claim, and stay right.
  const auto with_claim = [](Plan& plan) {
    if (!plan.program.claims.empty()) forget_errors(plan);
  };
  bool is_caught = false;
  for (uint64_t seed = 0; seed < 40 && !is_caught; ++seed) {
    const std::string violation = examine({program, "sm_90", depth, Cases::Patterns, seed}, with_claim).violation;
    is_caught = contains(violation, "the claim is proved, and it is false");
  }
  CHECK(is_caught);
}

}  // namespace
}  // namespace tpcheck::test
