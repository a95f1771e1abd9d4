#include "checkers/commands/audit.h"
#include "checkers/commands/checkpoint_audit.h"
#include "checkers/commands/cluster/bundle.h"
#include "checkers/commands/cluster/dependencies.h"
#include "checkers/commands/cluster/orders.h"
#include "checkers/commands/fuzzing.h"
#include "checkers/commands/program_audit.h"
#include "checkers/report/packing.h"
#include "data/safetensors.h"

namespace tpcheck::cluster {
namespace {

namespace fs = std::filesystem;

// The one text in quotes that a target can have is its machine.
std::string mirrored_target(const std::string& target, const Mirror& mirror) {
  const size_t start = target.find('"') + 1;
  if (start == 0) return target;
  const size_t length = target.find('"', start) - start;
  const std::string machine = target.substr(start, length);
  if (std::ranges::count(shipped_machines(), machine) > 0) return target;
  return std::string(target).replace(start, length, mirror.path_of(machine).string());
}

// The driver keeps the cases, and holds the merged report to any baseline.
Options mirrored(Options options, const Mirror& mirror) {
  AuditOptions& audit = options.auditing;
  for (auto* path : {&options.parsing.checkpoint, &audit.against, &audit.tokens, &audit.ranges, &audit.logits}) {
    if (*path) *path = mirror.path_of(**path);
  }
  for (std::string& target : options.targets) target = mirrored_target(target, mirror);
  options.out = mirror.path_of("tpcheck-out");
  options.keeps_cases = false;
  options.baseline.reset();
  return options;
}

void work_on_program(const Order& order, const Mirror& mirror, Invocation& invocation, Result& result) {
  result.report =
      invocation.with_program(mirror.path_of(order.path), [&](const Program& program, ProgramReport& report) {
        for (const fs::path& file : dependencies_of(program)) mirror.require_own(file);
        if (order.kind == Order::Kind::Check) {
          result.standings = check_before_search(program, invocation, report);
        } else if (order.kind == Order::Kind::Search) {
          result.totals = search_shard(program, order.standing.value(), invocation, report);
        } else {
          audit_program(program, invocation, report, start_audit(invocation.options, report));
        }
      });
}

void work_on_checkpoint(const Order& order, const Mirror& mirror, Invocation& invocation, Result& result) {
  const fs::path path = mirror.path_of(order.path);
  result.report = invocation.with_report(path, [&](ProgramReport& report) {
    CheckpointAudit steps(path, invocation.options, report, start_audit(invocation.options, report));
    if (order.kind == Order::Kind::Model) return steps.run_model();
    result.tensors = steps.audit_tensors(order.tensors);
  });
}

// A replayed case has its origin's path in it.
Result::File case_file(const fs::path& path, const Mirror& mirror) {
  TensorFile file = read_safetensors(path);
  for (auto& entry : file.metadata) entry.second = mirror.for_driver(entry.second);
  write_safetensors(path, file);
  Result::File result = {read_file(path)};
  for (const auto& entry : file.tensors) {
    const std::span<const std::byte> bytes = entry.second.bytes();
    result.size.first += std::ssize(bytes);
    result.size.second += std::ssize(bytes) - std::ranges::count(bytes, std::byte{0});
  }
  return result;
}

void collect_files(const Options& options, const Mirror& mirror, Result& result) {
  const auto add_case = [&](const std::string& path) {
    if (!path.empty()) result.files[mirror.for_driver(path)] = case_file(path, mirror);
  };
  for (const Finding& finding : result.report.findings) add_case(finding.case_path);
  for (const BoundReport& bound : result.report.bounds) add_case(bound.witness);
  for (const auto& path : {options.auditing.ranges, options.auditing.logits}) {
    if (path && fs::exists(*path)) result.files[mirror.for_driver(*path)] = {read_file(*path, "a result", INT64_MAX)};
  }
}

}  // namespace

Performed perform(std::string_view bundle, std::string_view order_bytes, Options options) {
  const Clock::time_point start = Clock::now();
  const Order order = order_in(order_bytes);
  Result result;
  try {
    const Mirror mirror(unpacked<Bundle>(bundle));
    options = mirrored(std::move(options), mirror);
    options.fuzzing = order.shard;
    Invocation invocation(options);
    const bool is_of_checkpoint = order.kind == Order::Kind::Tensors || order.kind == Order::Kind::Model;
    (is_of_checkpoint ? work_on_checkpoint : work_on_program)(order, mirror, invocation, result);
    collect_files(options, mirror, result);
    // The driver read the same files without fault, so the cause may be this machine's.
    if (result.report.bad_input) result.report.findings.back().details.emplace_back("worker", host_name());
    result.seconds = std::chrono::duration<double>(Clock::now() - start).count();
    const bool has_failed = result.report.verdict() >= Verdict::Fail;
    return {pack(std::move(result), [&](const std::string& text) { return mirror.for_driver(text); }), has_failed};
  } catch (const InputError& error) {
    return {pack({error_report(order.path, error)}, {}), true};
  }
}

}  // namespace tpcheck::cluster
