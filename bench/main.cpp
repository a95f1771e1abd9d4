// Speeds on one core, beside OpenBLAS dgemm in the same run. Each figure is the least processor time of five.
#include <cblas.h>
#include <fmt/core.h>
#include <tbb/global_control.h>

#include <ctime>
#include <exception>
#include <functional>

#include "checkers/commands/targets.h"
#include "checkers/prove/prover.h"
#include "core/memory.h"
#include "program/parser.h"
#include "reference/evaluate.h"

namespace tpcheck {
namespace {

struct Product {
  int m, n, k;

  double giga_macs() const { return 1e-9 * m * n * k; }
  std::string shape() const { return fmt::format("{} x {} x {}", m, n, k); }

  Program program(const std::string& type) const {
    return parse_program(fmt::format("input a : {0}[{1}, {3}] in [-1, 1]\ninput b : {0}[{3}, {2}] in [-1, 1]\n"
                                     "output y : f32 = matmul(a, b)",
                                     type, m, n, k),
                         "bench.tp");
  }
};

double seconds(const std::function<void()>& job) {
  double best = kInfinity;
  for (int repeat = 0; repeat < 5; ++repeat) {
    const std::clock_t start = std::clock();
    job();
    best = std::min(best, static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  }
  return best;
}

double dgemm_seconds(const Product& p) {
  const std::vector<double> a(p.m * p.k, 0.3);
  const std::vector<double> b(p.k * p.n, 0.7);
  std::vector<double> c(p.m * p.n);
  return seconds([&] {
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, p.m, p.n, p.k, 1, a.data(), p.k, b.data(), p.n, 0, c.data(),
                p.n);
  });
}

// The built-in kernels, through the executor with every check on, or on the model of an RDU.
double executor_seconds(const Program& program, const std::string& name) {
  const Case input = data_case(program, {}, 0);
  const auto target = make_target(program, target_named(name));
  return seconds([&] { TPCHECK_ASSERT(target->run(input).findings.empty()); });
}

// From the stored tensors to the output's enclosures.
double reference_seconds(const Program& program) {
  const Case input = data_case(program, {}, 0);
  return seconds([&] { reference::evaluate(program, input, {program.tensors.back().node}); });
}

void time_products() {
  fmt::print("| Matrix product | M x N x K | GMAC/s | Share of dgemm |\n|---|---|---|---|\n");
  for (const Product& product : {Product{1024, 1024, 1024}, Product{333, 1001, 777}}) {
    const double yardstick = dgemm_seconds(product);
    const auto row = [&](const std::string& job, double time) {
      fmt::print("| {} | {} | {:.2f} | 1/{:.1f} |\n", job, product.shape(), product.giga_macs() / time,
                 time / yardstick);
    };
    row(fmt::format("OpenBLAS dgemm ({})", openblas_get_corename()), yardstick);
    for (const char* target : {"sm_90", "sm_80"}) {
      row(fmt::format("Executor, bf16, {}", target), executor_seconds(product.program("bf16"), target));
    }
    for (const char* type : {"f16", "i8", "f32"}) {
      row(fmt::format("Executor, {}, sm_90", type), executor_seconds(product.program(type), "sm_90"));
    }
    for (const char* type : {"bf16", "i8", "f32"})
      row(fmt::format("RDU model, {}", type), executor_seconds(product.program(type), "rdu"));
    for (const char* target : {"rdu(chips = 8)", "rdu(machine = sn40l_sr)"})
      row(fmt::format("RDU model, bf16, `{}`", target), executor_seconds(product.program("bf16"), target));
    for (const char* type : {"bf16", "f32"}) {
      row(fmt::format("Reference, enclosed, {}", type), reference_seconds(product.program(type)));
    }
  }
}

void time_quantized_products() {
  fmt::print("\n| Weights, 4096 x 4096 | Activation | 1 row, GMAC/s | 128 rows, GMAC/s |\n|---|---|---|---|\n");
  const auto row = [](const std::string& type, const std::string& weights, const std::string& activation) {
    const auto speed = [&](int rows) {
      const Program program =
          parse_program(fmt::format("input x : f32[{}, 4096] in [-1, 1]\nparam w : {}[4096, 4096] in [-1, 1]\n"
                                    "output y : f32 = matmul({}, transpose({}))",
                                    rows, type, activation, weights),
                        "bench.tp");
      return Product{rows, 4096, 4096}.giga_macs() / executor_seconds(program, "sm_90");
    };
    fmt::print("| `{}` in {} | `{}` | {:.2f} | {:.2f} |\n", weights, type, activation, speed(1), speed(128));
  };
  for (const char* type : {"q4_0", "q8_0", "q4_k", "q6_k", "mxfp4"}) row(type, "w", "quant(x)");
  for (const char* activation : {"quant(x, words = 2)", "quant(x, q8_1)", "x"}) row("q4_k", "w", activation);
  row("f16", "w", "x");
  row("bf16", "quant(w, e4m3, scale = [128, 128])", "quant(x, e4m3, scale = 128)");
}

void time_rows() {
  fmt::print("\n| 1000 x 1000 bf16 values | Executor, M values/s | RDU model | Reference |\n|---|---|---|---|\n");
  for (const char* expression : {"x * x + x", "gelu(x)", "softmax(x)", "layernorm(x, eps = 1e-5)"}) {
    const Program program = parse_program(
        fmt::format("input x : bf16[1000, 1000] in [-8, 8]\noutput y : bf16 = {}", expression), "bench.tp");
    fmt::print("| `{}` | {:.0f} | {:.0f} | {:.0f} |\n", expression, 1 / executor_seconds(program, "sm_90"),
               1 / executor_seconds(program, "rdu"), 1 / reference_seconds(program));
  }
}

void time_proofs() {
  fmt::print("\n| Proof | Bound | ms |\n|---|---|---|\n");
  const auto row = [](const std::string& job, const Program& program) {
    const Plan plan(program, Kernels::Any);
    const double time = seconds([&] { prove(plan); });
    fmt::print("| {} | {:.4g} | {:.2f} |\n", job, prove(plan).bounds.begin()->second.error, 1e3 * time);
  };
  for (const Product& product : {Product{1, 1, 256}, Product{4096, 4096, 4096}}) {
    row(fmt::format("f32 product, {}, in [-1, 1]", product.shape()), product.program("f32"));
  }
  row("bf16 softmax, up to 4096 columns, in [-100, 100]",
      parse_program("dim N in 1..4096\ninput x : bf16[8, N] in [-100, 100]\noutput y : bf16 = softmax(x)", "bench.tp"));
}

}  // namespace
}  // namespace tpcheck

int main() {
  try {
    tpcheck::keep_freed_memory();
    const tbb::global_control one_core(tbb::global_control::max_allowed_parallelism, 1);
    openblas_set_num_threads(1);
    tpcheck::time_products();
    tpcheck::time_quantized_products();
    tpcheck::time_rows();
    tpcheck::time_proofs();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
