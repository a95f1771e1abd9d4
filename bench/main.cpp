// Times what bench/all.py cannot from outside a process. It prints a line of JSON for each job.
#include <fmt/core.h>
#include <tbb/global_control.h>

#include <CLI/CLI.hpp>
#include <boost/crc.hpp>
#include <chrono>
#include <ctime>
#include <functional>

#include "checkers/commands/targets.h"
#include "core/memory.h"
#include "data/checkpoint.h"
#include "data/encoded.h"
#include "numeric/vectorized.h"
#include "program/parser.h"
#include "reference/evaluate.h"
#include "reference/ideal.h"

namespace tpcheck {
namespace {

struct Settings {
  std::string target = "sm_90";
  int threads = 1;
  int repeats = 3;
};

// The least of the repeats. On one thread it is processor time, which other processes hardly disturb.
double seconds(const Settings& settings, const std::function<void()>& job) {
  const auto now = [&] {
    if (settings.threads == 1) return static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
  };
  double best = kInfinity;
  for (int repeat = 0; repeat < settings.repeats; ++repeat) {
    const double start = now();
    job();
    best = std::min(best, now() - start);
  }
  return best;
}

void print(double time, uint64_t instructions, const std::map<NodeId, Tensor>& values) {
  boost::crc_32_type crc;
  for (const auto& [node, tensor] : values) crc.process_bytes(tensor.bytes().data(), tensor.bytes().size());
  fmt::print("{{\"seconds\": {}, \"instructions\": {}, \"crc\": {}}}\n", time, instructions, crc.checksum());
}

// Every step of the program's own data, with every check on. From stored tensors, `intervals` makes each
// element's enclosure, and `reference` the certain values that `run` writes.
void time_program(const Settings& settings, const Program& program, int steps) {
  const Case input = data_case(program, program.largest_sizes(), 0);
  const NodeId last = program.tensors.back().node;
  if (settings.target == "intervals")
    return print(seconds(settings, [&] { reference::evaluate(program, input, {last}); }), 0, {});
  if (settings.target == "reference") {
    Tensor values;
    const double time = seconds(settings, [&] {
      values = {};
      values = reference::Ideal(program, input, {}, 0).values(last).tensor;
    });
    return print(time, 0, {{last, values}});
  }
  const auto target = make_target(program, target_named(settings.target));
  RunResult result;
  const double time = seconds(settings, [&] {
    const std::unique_ptr<Run> run = target->start(input);
    for (int step = 0; step < steps; ++step) {
      result = run->step({}, Detail::Subjects);
      if (!result.findings.empty()) throw std::runtime_error(result.findings[0].message);
    }
  });
  print(time, result.instructions, result.values);
}

// From the mapped file to newly allocated floats.
void time_decoding(const Settings& settings, const StoredTensor& stored) {
  Tensor values;
  const double time = seconds(settings, [&] {
    values = stored.blocks ? decoded(*stored.blocks, stored.shape, stored.bytes) : as_floats(stored.bytes);
  });
  print(time, 0, {{0, values}});
}

int time_jobs(int argc, char** argv) {
  Settings settings;
  std::string path;
  std::vector<std::string> tensors;
  int steps = 1;
  bool avx2 = false;
  CLI::App app;
  app.add_option("path", path, "A program with fixed sizes, or a checkpoint")->required();
  app.add_option("--decode", tensors, "The checkpoint's tensors to decode");
  app.add_option("--target", settings.target, "A target, `reference` or `intervals`");
  app.add_option("--steps", steps)->check(CLI::PositiveNumber);
  app.add_option("--threads", settings.threads)->check(CLI::PositiveNumber);
  app.add_option("--repeats", settings.repeats)->check(CLI::PositiveNumber);
  app.add_flag("--avx2", avx2, "Use no wider vectors");
  CLI11_PARSE(app, argc, argv);

  const tbb::global_control threads(tbb::global_control::max_allowed_parallelism, settings.threads);
  if (avx2) limit_vector_width(VectorWidth::Avx2);
  if (tensors.empty()) {
    keep_freed_memory();
    time_program(settings, load_program(path), steps);
  } else {
    Checkpoint checkpoint(path);
    for (const std::string& name : tensors) time_decoding(settings, checkpoint.find(name).value());
  }
  return 0;
}

}  // namespace
}  // namespace tpcheck

int main(int argc, char** argv) {
  try {
    return tpcheck::time_jobs(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
