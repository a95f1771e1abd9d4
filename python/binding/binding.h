#pragma once

#include <nanobind/nanobind.h>

#include "cli/arguments.h"
#include "core/background.h"

// What the parts of the module `tpcheck._core` share.
namespace tpcheck::python {

namespace nb = nanobind;

struct Reports {
  std::vector<ProgramReport> programs;
};

// Runs a job without the GIL. A signal handler's exception, such as KeyboardInterrupt, interrupts it.
void run_interruptibly(Background& background, const std::function<void()>& job, int threads = 0);

// From `bytes`, as `os.fsencode` gives them.
std::vector<std::string> strings_of(nb::handle list);

// From a `Source` of `tensors.py`, whose memory it shares where it can.
Tensor tensor_of(nb::handle source);
Tensors tensors_of(nb::handle sources);
// A writable copy in the given layout, as the fields of a `Buffer` of `tensors.py`.
nb::tuple buffer_of(const Tensor& tensor, const Layout* layout = nullptr);

// The function runs on the caller's thread, which has the user's device, stream and modes. It may be None.
KernelFunction kernel_of(nb::handle function, Background& background);

// Does `job` for the words of a command line, and writes the files of its reports. Bad usage becomes a report.
Reports reports_of(nb::handle words, CommandLine given, Background& background,
                   const std::function<std::vector<ProgramReport>(const CommandLine&)>& job);

nb::class_<Reports> bind_reports(nb::module_& module);
void bind_commands(nb::module_& module);
void bind_cluster(nb::module_& module, nb::class_<Reports> reports);

}  // namespace tpcheck::python
