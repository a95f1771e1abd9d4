// Triton files as people write them, from the launch statement to a verdict.
#include <fmt/format.h>

#include "tests/checkers/commands/shell.h"

namespace tpcheck::test {
namespace {

const std::string kImports = "import triton\nimport triton.language as tl\n";

// The kernel's body starts on line 6.
std::string kernel(const std::string& parameters, const std::string& body,
                   const std::string& decorators = "@triton.jit") {
  return fmt::format("{}{}\ndef k(x, y, {}):\n    i = tl.arange(0, 32)\n    {}\n", kImports, decorators, parameters,
                     body);
}

std::string program(const std::string& formula, const std::string& launch, const std::string& file = "k.py") {
  return fmt::format("input x : f32[32] in [1, 2]\noutput y : f32 = {}\nsource \"{}\"\nlaunch {}\n", formula, file,
                     launch);
}

void require_error(const ProgramReport& report, const std::string& file, int line, const std::string& part) {
  require_verdict(report, Verdict::Error);
  INFO(to_text(report));
  CHECK(std::filesystem::path(report.findings.at(0).source.file).filename() == file);
  CHECK(report.findings[0].source.line == line);
  CHECK(contains(report.findings[0].message, part));
}

TEST_CASE("a Triton launch passes each kind of Python value", "[triton]") {
  const Workspace space;
  space.write("k.py",
              kernel("one, count, scale, pair, absent, TYPE: tl.constexpr, MODE: tl.constexpr, ON: tl.constexpr, "
                     "STEP: tl.constexpr, shift=0.5, SIZE: tl.constexpr = 3",
                     R"(tl.static_assert(one.dtype == tl.float32)
    tl.static_assert(count.dtype == tl.int64)
    tl.static_assert(absent is None)
    tl.static_assert(TYPE == tl.bfloat16)
    tl.static_assert(MODE == "fast")
    tl.static_assert(ON * SIZE == 3)
    tl.static_assert(tl.extra.cuda.num_warps() == 2)
    value = STEP(tl.load(x + i)) * one * scale + (count >> 32) + tl.load(pair[0] + i) * pair[1] + shift
    tl.store(y + i, value)

@triton.jit
def twice(value):
    return 2 * value)"));
  require_verdict(space.check("param s : f32 in [1, 2]\n" +
                              program("2 * x * s + 4 + x * 8 + 0.5",
                                      R"(k[1](x, y, 1.0, 2 ^ 34, s, (x, next_power_of_2(5)), null, bf16, ON = 2 > 1,
                                              MODE = "fast", STEP = python("twice"), num_warps = 2))")),
                  Verdict::Pass);
}

TEST_CASE("a Triton kernel is specialised at each size as the JIT would", "[triton]") {
  const Workspace space;
  // An integer that is 1 becomes a constant, which has no `to`.
  const std::string text = "dim N in 1..3\n" + program("x * N / N", "k[1](x, y, N)");
  space.write("k.py", kernel("n", "tl.store(y + i, tl.load(x + i) * n.to(tl.float32) / n)"));
  require_error(space.check(text), "k.py", 6, "n = 1");
  space.write("k.py", kernel("n", "tl.store(y + i, tl.load(x + i) * n.to(tl.float32) / n)",
                             "@triton.jit(do_not_specialize=['n'])"));
  require_verdict(space.check(text), Verdict::Pass);

  // Vector loads are for aligned pointers and lengths alone.
  const std::string add = replaced(corpus_file("triton/add.tp"), "1..5000", "31..32");
  space.write("add.py", corpus_file("triton/add.py"));
  require_verdict(space.check(replaced(add, "x : f16[N]", "x : f16[N] offset 1")), Verdict::Pass);
}

TEST_CASE("a scalar input of a Triton kernel changes from step to step", "[triton]") {
  const Workspace space;
  space.write("k.py", kernel("n", "tl.store(y + i, tl.load(y + i) * 0.5 + tl.load(x + i) * n)"));
  require_verdict(
      space.check("steps 4\ninput x : f32[32] in [1, 2]\ninput n : i32 in [0, 2]\nstate y : f32[32] = zeros\n"
                  "next y = y * 0.5 + x * n\nsource \"k.py\"\nlaunch k[1](x, y, n)\n"),
      Verdict::Pass);
}

TEST_CASE("findings are at the line of the Python file", "[triton]") {
  const Workspace space;
  space.write("k.py", kernel("n", "value = tl.load(x + i)\n    tl.store(y + i, value + tl.load(x + i + n) * 0)"));
  const Finding overrun = only_finding(space.check(program("x", "k[1](x, y, 2)")));
  CHECK(overrun.kind == FindingKind::OutOfBounds);
  CHECK(to_string(overrun.source) == space.path("k.py").string() + ":7");
}

TEST_CASE("the spare loads of a Triton kernel that works in place are no race", "[triton]") {
  const Workspace space;
  const auto check = [&](const std::string& body, const std::string& formula) {
    space.write("k.py", kernel("", body));
    return space.check("input x : f32[256] in [1, 2]\n" +
                       fmt::format("output y : f32 = {} into x\nsource \"k.py\"\nlaunch k[1](x, y)\n", formula));
  };
  // Each of the four warps loads all 32 elements.
  require_verdict(check("tl.store(y + i, tl.load(x + i) * 2)", "concat([x[:32] * 2, x[32:]])"), Verdict::Pass);
  // Here the other warps use their copy of x[0], which may be the new one.
  require_verdict(check("j = tl.arange(0, 256)\n    tl.store(y + j, tl.load(x + j) + tl.load(x))", "x + x[0]"),
                  Verdict::Fail);
  const std::string twice = "tl.store(y + i, tl.load(x + i) * 2)\n    tl.store(y + i, tl.load(y + i) * 4)";
  require_verdict(check(twice, "concat([x[:32] * 8, x[32:]])"), Verdict::Pass);
  // A load that only one thread makes is not spare.
  const std::string shifted = "j = tl.arange(0, 256)\n    tl.store(y + j, tl.load(x + (j + 33) % 256))";
  CHECK(only_finding(check(shifted, "concat([x[33:], x[:33]])")).kind == FindingKind::Race);

  // All warps need what one thread stores.
  const std::string text =
      "input x : f32[1] in [1, 2]\noutput y : f32 = repeat(x, 128)\nscratch z : f32[1]\n"
      "source \"k.py\"\nlaunch k[1](x, y, z)\n";
  const std::string passed = kernel("z", "tl.store(z, tl.load(x))\n    tl.store(y + tl.arange(0, 128), tl.load(z))");
  space.write("k.py", passed);
  CHECK(only_finding(space.check(text)).kind == FindingKind::Race);
  require_verdict(space.check(replaced(text, "z : f32[1]", "z : f32[1] = 0")), Verdict::Fail);
  space.write("k.py", replaced(passed, "tl.store(y", "tl.debug_barrier(); tl.store(y"));
  require_verdict(space.check(text), Verdict::Pass);
}

TEST_CASE("a lock orders Triton programs", "[triton]") {
  const Workspace space;
  const std::string locked = kernel("lock", R"(j = tl.arange(0, 128)
    row = tl.load(x + tl.program_id(0) * 128 + j)
    while tl.atomic_cas(lock, 0, 1) != 0:
        pass
    tl.store(y + j, tl.load(y + j) + row)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0))");
  const std::string text =
      "input x : f32[3, 128] in [1, 2]\nscratch z : f32[128] = 0\nscratch lock : i32[1] = 0\n"
      "output y : f32 = sum(x, axis = 0) into z\nsource \"k.py\"\nlaunch k[3](x, y, lock)\n";
  space.write("k.py", locked);
  require_verdict(space.check(text), Verdict::Pass);
  space.write("k.py", replaced(locked, "tl.atomic_cas(lock, 0, 1) != 0", "tl.program_id(0) < 0"));
  CHECK(only_finding(space.check(text)).kind == FindingKind::Race);
}

TEST_CASE("the autotuner's first configuration that agrees with the launch and fits is taken", "[triton]") {
  const Workspace space;
  space.write("k.py",
              kernel("A: tl.constexpr, B: tl.constexpr, C: tl.constexpr",
                     "tl.static_assert(B != 5)\n    tl.store(y + i, tl.load(x + i) * (A + B + C))",
                     "@triton.autotune([triton.Config({'A': a, 'B': b}) for a, b in [(1, 2), (3, 5), (3, 7)]], [])\n"
                     "@triton.heuristics({'C': lambda given: given['A'] * given['x'].shape[0]})\n@triton.jit"));
  require_verdict(space.check(program("x * 35", "k[1](x, y)")), Verdict::Pass);
  const ProgramReport report = space.check(program("x * 106", "k[1](x, y, A = 3)"));
  require_verdict(report, Verdict::Pass);
  CHECK(contains(to_text(report), "autotuning of k (B = 7,"));
}

TEST_CASE("only what a kernel needs of its package is run, and the cache follows its imports", "[triton]") {
  const Workspace space;
  space.write("src/library/__init__.py", "import absent_extension\nraise SystemExit\n");
  space.write("src/library/device.py", R"(import torch
import triton
import absent_extension
DEVICE = triton.runtime.driver.active.get_active_torch_device()
IS_HOPPER = torch.cuda.get_device_capability()[0] == 9
EXTRA = absent_extension.extra()
)");
  const std::string factors = kImports + R"(from library.device import *
factors = []
for power in range(3):
    factors.append(2**power)
FACTOR = tl.constexpr(factors[2 if IS_HOPPER else 1])
factors = None
)";
  space.write("src/library/ops/factors.py", factors);
  space.write("src/library/ops/01-k.py",
              "import os, torch\nos.environ['TRITON_INTERPRET'] = '1'\nfrom . import factors\nfrom ..device import "
              "DEVICE, EXTRA\n" +
                  kernel("", "tl.store(y + i, tl.load(x + i) * factors.FACTOR)") + R"(
@triton.jit
def other(x, y):
    tl.store(y, EXTRA)

x = torch.rand(32, device=DEVICE)
k[(1,)](x, x)
k.warmup(x, x, grid=(1,))
benchmark(k)
while True:
    print(x)
)");
  const std::string file = "src/library/ops/01-k.py";
  require_verdict(space.check(program("x * 4", "k[1](x, y)", file)), Verdict::Pass);
  require_verdict(space.check("target sm_80\n" + program("x * 2", "k[1](x, y)", file)), Verdict::Pass);
  space.write("src/library/ops/factors.py", replaced(factors, "2**power", "4**power"));
  require_verdict(space.check(program("x * 16", "k[1](x, y)", file)), Verdict::Pass);

  const ProgramReport needy = space.check(program("x", "other[1](x, y)", file));
  require_verdict(needy, Verdict::Undecided);
  CHECK(contains(to_text(needy), "absent_extension"));
}

TEST_CASE("bad Triton input names its line and cause", "[triton]") {
  const Workspace space;
  space.write("k.py", kernel("N: tl.constexpr", "tl.store(y + i, part(x, N))") +
                          "@triton.jit\ndef part(x, N: tl.constexpr):\n    return tl.load(x + tl.arange(0, N))\n");
  require_error(space.check(program("x", "k[1](x, y, 33)")), "k.py", 9, "power of 2");
  require_error(space.check(program("x", "k[1](x, y)")), "test.tp", 4, "no `N`");
  require_error(space.check(program("x", "k[1](x, y, 32, M = 1)")), "test.tp", 4, "`M`");
  require_error(space.check(program("x", "q[1](x, y)")), "test.tp", 4, "`k`");
  require_error(space.check(program("x", "k<<<1, 32>>>(x, y)")), "test.tp", 4, "[GRID]");
  require_error(space.check(program("x", "k[1](x = x, y)")), "test.tp", 4, "without a name");
  space.write("k.py", kImports + "def (");
  require_error(space.check(program("x", "k[1](x, y)")), "k.py", 3, "syntax");

  space.write("p.tp", program("x", "k[1](x, y)"));
  require_exit(shell(space, fmt::format("TPCHECK_PYTHON=./none '{}' check p.tp", TPCHECK_PROGRAM)), 3, {"./none"});
  space.write("shadow/triton.py", "raise ImportError('no Triton here')");
  require_exit(shell(space, fmt::format("PYTHONPATH=shadow '{}' check p.tp", TPCHECK_PROGRAM)), 3, {"no Triton here"});
}

}  // namespace
}  // namespace tpcheck::test
