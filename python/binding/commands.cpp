#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <boost/scope_exit.hpp>

#include "checkers/commands/expression.h"
#include "checkers/commands/invocation.h"
#include "checkers/commands/saved_cases.h"
#include "cli/execute.h"
#include "cli/progress.h"
#include "program/libraries.h"
#include "python/binding/binding.h"

namespace tpcheck::python {
namespace {

nb::dict buffers_of(const Tensors& tensors, const std::map<std::string, Layout>& layouts = {}) {
  nb::dict buffers;
  for (const auto& [name, tensor] : tensors)
    buffers[name.c_str()] = buffer_of(tensor, layouts.contains(name) ? &layouts.at(name) : nullptr);
  return buffers;
}

// The words of a command line, and what cannot be said in words. Returns the reports, and the outputs of `run`.
nb::tuple command(nb::handle words, const std::optional<std::string>& text, nb::handle kernel, nb::handle inputs,
                  nb::handle outputs) {
  Background background;
  Tensors inputs_in_memory = inputs.is_none() ? Tensors() : tensors_of(inputs);
  Tensors outputs_in_memory = outputs.is_none() ? Tensors() : tensors_of(outputs);
  CommandLine given = {.options = {.kernel = kernel_of(kernel, background), .parsing = {.text = text}}};
  if (!inputs.is_none()) given.inputs = &inputs_in_memory;
  if (!outputs.is_none()) given.outputs = &outputs_in_memory;
  bool is_run = false;
  Reports reports = reports_of(words, std::move(given), background, [&](const CommandLine& arguments) {
    is_run = arguments.command == Command::Run;
    return execute(arguments).reports;
  });
  return nb::make_tuple(std::move(reports), is_run ? buffers_of(outputs_in_memory) : nb::dict());
}

Reports judge_expression(const nb::list& results, const std::string& text, const nb::dict& tensors,
                         const std::map<std::string, Constant>& constants) {
  std::vector<Tensor> values;
  for (const nb::handle result : results) values.push_back(tensor_of(result));
  const Expression expression = {text, tensors_of(tensors), constants};
  Reports reports;
  Background background;
  run_interruptibly(background, [&] { reports.programs.push_back(compare_expression(values, expression)); });
  return reports;
}

}  // namespace

KernelFunction kernel_of(nb::handle function, Background& background) {
  if (function.is_none()) return {};
  return [function, &background](const StepArguments& arguments) {
    Tensors results;
    background.on_caller([&] {
      const nb::gil_scoped_acquire held;
      const nb::object returned =
          function(buffers_of(arguments.tensors, arguments.layouts), arguments.dims, arguments.results);
      // It may use the same memory again.
      for (const auto& [name, tensor] : tensors_of(returned))
        results[name] =
            Tensor(tensor.type(), tensor.shape(), std::vector(tensor.bytes().begin(), tensor.bytes().end()));
    });
    return results;
  };
}

Reports reports_of(nb::handle words, CommandLine given, Background& background,
                   const std::function<std::vector<ProgramReport>(const CommandLine&)>& job) {
  given.options.on_progress = show_progress;
  Reports reports;
  try {
    const CommandLine arguments = parse_arguments(strings_of(words), std::move(given));
    BOOST_SCOPE_EXIT_ALL() { show_progress(""); };
    const auto whole_job = [&] {
      reports.programs = job(arguments);
      conclude(arguments, reports.programs);
    };
    run_interruptibly(background, whole_job, arguments.threads);
  } catch (const NoCommand& usage) {
    reports.programs.push_back(error_report("tpcheck", {{}, usage.what()}));
  } catch (const InputError& error) {
    reports.programs.push_back(error_report("tpcheck", error));
  }
  return reports;
}

void bind_commands(nb::module_& module) {
  using nb::literals::operator""_a;
  module.def("command", command, "words"_a, "text"_a.none(), "kernel"_a.none(), "inputs"_a.none(), "outputs"_a.none());
  module.def("judge_expression", judge_expression);
  module.def("cases_beside", cases_beside);
  module.def("without_libraries", [](std::vector<std::filesystem::path> files) {
    drop_libraries(files);
    return files;
  });
}

}  // namespace tpcheck::python
