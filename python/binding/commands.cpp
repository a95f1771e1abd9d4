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

// The function runs on the caller's thread, which has the user's device, stream and modes.
KernelFunction kernel_of(nb::handle function, Background& background) {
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

// The words of a command line, and what cannot be said in words. Returns the reports, and the outputs of `run`.
nb::tuple command(nb::handle words, const std::optional<std::string>& text, nb::handle kernel, nb::handle inputs,
                  nb::handle outputs) {
  Background background;
  Tensors inputs_in_memory = inputs.is_none() ? Tensors() : tensors_of(inputs);
  Tensors outputs_in_memory = outputs.is_none() ? Tensors() : tensors_of(outputs);
  Arguments arguments = {.options = {.parsing = {.text = text}, .on_progress = show_progress}};
  if (!kernel.is_none()) arguments.options.kernel = kernel_of(kernel, background);
  if (!inputs.is_none()) arguments.inputs = &inputs_in_memory;
  if (!outputs.is_none()) arguments.outputs = &outputs_in_memory;
  Reports reports;
  try {
    arguments = parse_arguments(strings_of(words), std::move(arguments));
    BOOST_SCOPE_EXIT_ALL() { show_progress(""); };
    const auto job = [&] {
      reports.programs = execute(arguments).reports;
      conclude(arguments, reports.programs);
    };
    run_interruptibly(background, job, arguments.threads);
  } catch (const NoCommand& usage) {
    reports.programs.push_back(error_report("tpcheck", {{}, usage.what()}));
  } catch (const InputError& error) {
    reports.programs.push_back(error_report("tpcheck", error));
  }
  return nb::make_tuple(std::move(reports),
                        arguments.command == Command::Run ? buffers_of(outputs_in_memory) : nb::dict());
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
