#include <csignal>
#include <thread>

#include "tests/checkers/solver/support.h"
#include "tests/support/test.h"

namespace tpcheck::test {
namespace {

struct Transcript {
  bool proved = false;
  std::string reason;
  std::string scripts;
  double effort_left = 0;

  bool operator==(const Transcript&) const = default;
};

Transcript transcript(const std::string& text, Claim::Kind kind, double effort) {
  const Problem p(text);
  Transcript result;
  Inquiry inquiry = {effort, [&](const std::string&, const std::string& script) { result.scripts += script; }};
  const SolverAnswer answer = solve(p.knowledge(), p.root(), {kind}, inquiry);
  return {answer.proved, answer.reason, result.scripts, inquiry.effort};
}

// Counting the same steps to the last one, on a busy machine and on other threads, shows that no clock takes part.
TEST_CASE("a spent budget gives unknown, after the same steps every time", "[solver][budget]") {
  const auto [text, kind] = GENERATE(table<std::string, Claim::Kind>({
      {"input x : f32[8]; output y : f16 = x / sqrt(x * x + 1)", Claim::Kind::Finite},
      {"input a : bf16[8] in [1, 2]; input b : bf16[8] in [1, 2]; output y : f32 = a * a - b * b", Claim::Kind::Exact},
  }));
  CAPTURE(text);
  constexpr double kTooLittle = 0.02;
  const Transcript alone = transcript(text, kind, kTooLittle);
  CHECK_FALSE(alone.proved);
  CHECK(contains(alone.reason, "Z3 reached its limit"));
  CHECK(contains(alone.scripts, "(set-info :status unknown)"));
  CHECK(alone.effort_left > -kTooLittle);

  std::array<Transcript, 4> together;
  {
    std::vector<std::jthread> threads;
    threads.reserve(together.size());
    for (Transcript& result : together) {
      threads.emplace_back([&, &text = text, kind = kind] { result = transcript(text, kind, kTooLittle); });
    }
  }
  for (const Transcript& result : together) CHECK(result == alone);
  CHECK(transcript(text, kind, 5).proved);
}

TEST_CASE("Z3 leaves an interrupt to the process", "[solver][budget]") {
  const auto handler = [] {
    struct sigaction action = {};
    sigaction(SIGINT, nullptr, &action);
    return action.sa_handler;
  };
  const auto before = handler();
  bool was_replaced = false;
  {
    const std::jthread watcher([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        was_replaced |= handler() != before;
        std::this_thread::yield();
      }
    });
    transcript("input x : f32[8]; output y : f16 = x / sqrt(x * x + 1)", Claim::Kind::Finite, 0.1);
  }
  CHECK_FALSE(was_replaced);
}

}  // namespace
}  // namespace tpcheck::test
