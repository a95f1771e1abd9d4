#pragma once

#include <algorithm>
#include <functional>

#include "ptx/inspection.h"
#include "tests/ptx/rig.h"

namespace tpcheck::test {

using Ints = std::vector<int>;

inline const std::string kStoreResult = "\nmad.wide.u32 %out, %i, 4, %out; st.global.u32 [%out], %r0;";

// Runs a kernel body in which each thread leaves its result in %r0. Watching its values must change nothing.
inline Ints results_of(const std::string& body, uint32_t threads = 32, const std::string& declarations = "") {
  const ptx::Module module(kernel_text(body + kStoreResult, declarations), "test.ptx");
  const auto run = [&](bool watches_values) {
    ptx::Inspection inspection = {.watches_values = true};
    Rig rig;
    if (watches_values) rig.machine.inspect(inspection);
    const uint64_t out = rig.output<int>(threads);
    rig.run(module, "k", shape(1, threads), rig.input(counting<int>(64)), out);
    return rig.read<int>(out);
  };
  Ints results = run(false);
  CHECK(run(true) == results);
  return results;
}

inline Finding fault_of(const std::string& body, uint32_t threads = 32, const std::string& declarations = "") {
  Rig rig;
  return rig.fault(ptx::Module(kernel_text(body, declarations), "test.ptx"), "k", shape(1, threads),
                   rig.input(counting<int>(64)), rig.output<int>(64));
}

inline Ints tabulate(int count, const std::function<int(int)>& f) {
  Ints values = counting<int>(count);
  std::transform(values.begin(), values.end(), values.begin(), f);
  return values;
}

}  // namespace tpcheck::test
