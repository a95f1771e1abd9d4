// What goes to other processes: reports by pickle, and the tasks of `tpcheck.ray`.
#include "checkers/commands/cluster/cluster.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "checkers/report/document.h"
#include "checkers/report/packing.h"
#include "python/binding/binding.h"

namespace tpcheck::python {
namespace {

nb::bytes bytes_of(std::string_view text) { return nb::bytes(text.data(), text.size()); }
std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

std::vector<cluster::Outcome> schedule(nb::handle scheduler, const std::vector<std::string>& bundles,
                                       const std::vector<cluster::Task>& tasks) {
  const nb::gil_scoped_acquire held;
  nb::list their_bundles;
  nb::list their_tasks;
  for (const std::string& bundle : bundles) their_bundles.append(bytes_of(bundle));
  for (const auto& [name, bundle, order, is_alone, race] : tasks)
    their_tasks.append(nb::make_tuple(well_formed(printable(name)), bundle, bytes_of(order), is_alone, race));
  std::vector<cluster::Outcome> outcomes;
  for (const nb::handle parts : scheduler(their_bundles, their_tasks)) {
    cluster::Outcome& outcome = outcomes.emplace_back();
    if (!parts[0].is_none()) outcome.result = view_of(nb::cast<nb::bytes>(parts[0]));
    outcome.loss = nb::cast<std::string>(parts[1]);
    outcome.crashes = nb::cast<std::string>(parts[2]);
  }
  return outcomes;
}

// The words are those of `fuzz` or `audit`. The driver only needs to know whether there is a kernel.
Reports command_on_cluster(nb::handle words, const std::optional<std::string>& text, bool has_kernel,
                           nb::handle scheduler, int64_t tasks, int64_t slots, std::optional<int64_t> shipped_bytes,
                           const std::vector<std::filesystem::path>& files) {
  Background background;
  cluster::Cluster cluster = {.tasks = tasks, .slots = slots, .more_files = files};
  cluster.shipped_bytes = shipped_bytes.value_or(cluster.shipped_bytes);
  cluster.run = [&](const std::vector<std::string>& bundles, const std::vector<cluster::Task>& round) {
    std::vector<cluster::Outcome> outcomes;
    background.on_caller([&] { outcomes = schedule(scheduler, bundles, round); });
    return outcomes;
  };
  CommandLine given = {.options = {.parsing = {.text = text}}};
  if (has_kernel) given.options.kernel = [](const StepArguments&) -> Tensors { TPCHECK_UNREACHABLE(); };
  return reports_of(words, std::move(given), background, [&](const CommandLine& arguments) {
    return arguments.command == Command::Fuzz
               ? cluster::fuzz(arguments.paths, arguments.options, cluster)
               : std::vector{cluster::audit(arguments.program, arguments.options, cluster)};
  });
}

nb::tuple perform(nb::handle words, const std::optional<std::string>& text, nb::handle kernel, const nb::bytes& bundle,
                  const nb::bytes& order, int threads) {
  Background background;
  const CommandLine arguments = parse_arguments(
      strings_of(words), {.options = {.kernel = kernel_of(kernel, background), .parsing = {.text = text}}});
  cluster::Performed performed;
  const std::string_view files = view_of(bundle);
  const std::string_view task = view_of(order);
  run_interruptibly(
      background, [&] { performed = cluster::perform(files, task, arguments.options); }, threads);
  return nb::make_tuple(bytes_of(performed.result), performed.has_failed);
}

}  // namespace

void bind_cluster(nb::module_& module, nb::class_<Reports> reports) {
  using nb::literals::operator""_a;
  reports.def("__getstate__", [](const Reports& self) { return bytes_of(packed(self)); });
  reports.def("__setstate__",
              [](Reports& self, const nb::bytes& state) { new (&self) Reports(unpacked<Reports>(view_of(state))); });
  module.def("command_on_cluster", command_on_cluster, "words"_a, "text"_a.none(), "has_kernel"_a, "scheduler"_a,
             "tasks"_a, "slots"_a, "shipped_bytes"_a.none(), "files"_a);
  module.def("perform", perform, "words"_a, "text"_a.none(), "kernel"_a.none(), "bundle"_a, "order"_a, "threads"_a);
}

}  // namespace tpcheck::python
