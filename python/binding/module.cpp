#include "python/binding/binding.h"

namespace tpcheck::python {

void run_interruptibly(Background& background, const std::function<void()>& job, int threads) {
  const auto poll = [] {
    const nb::gil_scoped_acquire held;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  };
  const nb::gil_scoped_release released;
  background.run(job, poll, threads);
}

std::vector<std::string> strings_of(nb::handle list) {
  std::vector<std::string> strings;
  for (const nb::handle item : list) {
    const auto bytes = nb::cast<nb::bytes>(item);
    strings.emplace_back(bytes.c_str(), bytes.size());
  }
  return strings;
}

}  // namespace tpcheck::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): nanobind's macro
NB_MODULE(_core, module) {
  // An exception's traceback may hold a report until the process ends.
  nanobind::set_leak_warnings(false);
  module.attr("version") = std::string(tpcheck::version()).c_str();
  tpcheck::python::bind_cluster(module, tpcheck::python::bind_reports(module));
  tpcheck::python::bind_commands(module);
}
