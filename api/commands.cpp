#include <fmt/format.h>

#include <iostream>

#include "api/conversions.h"

namespace tpcheck::api {
namespace {

namespace fs = std::filesystem;

KernelFunction on_caller(const Kernel& kernel, Background& background) {
  return [&](const StepArguments& arguments) {
    Tensors inputs;
    for (const auto& [name, tensor] : arguments.tensors) inputs.emplace(name, published(tensor));
    tpcheck::Tensors results;
    // They are copied, since the kernel may write to the same memory on its next call.
    background.on_caller([&] {
      for (const auto& [name, tensor] : kernel(inputs)) results[name] = copied(tensor);
    });
    return results;
  };
}

// The command line has the one reader of options.
CommandLine arguments_for(const char* command, const fs::path& path, const Options& options, CommandLine given) {
  std::vector<std::string> words = {command};
  const auto add = [&](const char* flag, const auto& value) {
    words.insert(words.end(), {flag, fmt::to_string(value)});
  };
  for (const std::string& target : options.targets) add("--target", target);
  for (const auto& [name, size] : options.dims) add("--dim", fmt::format("{}={}", name, size));
  if (options.checkpoint) add("--checkpoint", options.checkpoint->string());
  if (options.seed) add("--seed", *options.seed);
  if (options.threads) add("--threads", *options.threads);
  if (options.out) add("--out", options.out->string());
  if (options.seconds) add("--time", *options.seconds);
  if (options.cases) add("--cases", *options.cases);
  words.insert(words.end(), options.arguments.begin(), options.arguments.end());
  words.insert(words.end(), {"--", path.string()});
  try {
    return parse_arguments(words, std::move(given));
  } catch (const NoCommand& refusal) {
    throw std::invalid_argument(refusal.what());
  }
}

Report report_of(const char* command, const fs::path& path, const Options& options) try {
  Background background;
  CommandLine given;
  if (options.kernel) given.options.kernel = on_caller(options.kernel, background);
  const CommandLine arguments = arguments_for(command, path, options, std::move(given));
  std::vector<ProgramReport> reports;
  background.run(
      [&] {
        reports = execute(arguments).reports;
        conclude(arguments, reports);
      },
      {}, arguments.threads);
  return published(reports);
} catch (const InputError& error) {
  throw std::invalid_argument(fmt::format("{}: {}", to_string(error.location), error.what()));
}

}  // namespace

Report check(const fs::path& path, const Options& options) { return report_of("check", path, options); }
Report prove(const fs::path& path, const Options& options) { return report_of("prove", path, options); }
Report fuzz(const fs::path& path, const Options& options) { return report_of("fuzz", path, options); }

Report audit(const fs::path& path, const Options& options) {
  if (options.kernel) throw std::invalid_argument("`audit` takes no kernel");
  return report_of("audit", path, options);
}

Report compare(const Tensor& result, const std::string& expression, const Tensors& tensors) {
  ProgramReport report;
  Background().run([&] {
    Expression own = {.text = expression};
    for (const auto& [name, tensor] : tensors) own.tensors[name] = viewed(tensor);
    report = compare_expression({viewed(result)}, own);
  });
  return published({&report, 1});
}

void assert_close(const Tensor& result, const std::string& expression, const Tensors& tensors) {
  const Report report = compare(result, expression, tensors);
  if (!report.passed()) throw NotPassed(report);
  for (const std::string& note : report.notes) std::cerr << "tpcheck: " << note << '\n';
}

}  // namespace tpcheck::api
