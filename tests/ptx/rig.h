#pragma once

#include <fmt/core.h>

#include <cstring>
#include <map>
#include <numeric>

#include "core/files.h"
#include "numeric/vectorized.h"
#include "ptx/executor.h"
#include "tests/support/test.h"

namespace tpcheck::test {

// The PTX that the build made from a file in tests/ptx/kernels.
inline const ptx::Module& compiled(const std::string& name) {
  static std::map<std::string, ptx::Module> modules;
  const std::string path = fmt::format("{}/{}.ptx", TPCHECK_TEST_PTX, name);
  return modules.contains(name) ? modules.at(name) : modules.try_emplace(name, read_file(path), path).first->second;
}

// A kernel `k(in, out)` around `body`, which starts on line 10. %in and %out are the pointers, %i is the thread's index
// in the grid, and %r0-9, %x0-9, %h0-9 and %p0-9 are registers of 32, 64, 16 and 1 bits.
inline std::string kernel_text(const std::string& body, const std::string& declarations = "") {
  return ".version 8.7\n.target sm_80\n.address_size 64\n" + declarations + R"(
.visible .entry k(.param .u64 in, .param .u64 out) {
  .reg .b32 %i, %r<10>; .reg .b64 %in, %out, %x<10>; .reg .b16 %h<10>; .reg .pred %p<10>;
  ld.param.u64 %in, [in]; ld.param.u64 %out, [out];
  mov.u32 %r0, %ctaid.x; mov.u32 %r1, %ntid.x; mov.u32 %r2, %tid.x;
  mad.lo.u32 %i, %r0, %r1, %r2;
)" + body +
         "\n}\n";
}

inline ptx::LaunchShape shape(uint32_t blocks, uint32_t threads, uint32_t shared_bytes = 0) {
  return {{blocks, 1, 1}, {threads, 1, 1}, shared_bytes};
}

template <typename T>
std::vector<T> counting(size_t count, T first = 0) {
  std::vector<T> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

// A machine with typed buffers and arguments.
class Rig {
 public:
  explicit Rig(uint64_t seed = 0, ptx::Architecture architecture = ptx::Architecture::Sm90)
      : machine(architecture, seed) {}

  template <typename T>
  uint64_t input(const std::vector<T>& values) {
    return machine.add_initialized("in", std::as_bytes(std::span(values)));
  }

  template <typename T>
  uint64_t output(size_t count) {
    return machine.add_undefined("out", count * sizeof(T));
  }

  template <typename T>
  std::vector<T> read(uint64_t buffer) const {
    const std::span<const std::byte> bytes = machine.contents(buffer);
    REQUIRE(machine.first_unwritten(buffer) == bytes.size());
    std::vector<T> values(bytes.size() / sizeof(T));
    std::memcpy(values.data(), bytes.data(), bytes.size());
    return values;
  }

  template <typename... Arguments>
  std::vector<Finding> launch(const ptx::Module& module, const std::string& kernel, const ptx::LaunchShape& shape,
                              Arguments... arguments) {
    [[maybe_unused]] const auto bytes_of = [](const auto& value) {
      const auto bytes = std::as_bytes(std::span(&value, 1));
      return std::vector(bytes.begin(), bytes.end());
    };
    const std::vector<std::vector<std::byte>> all = {bytes_of(arguments)...};
    return machine.launch(module, kernel, shape, all);
  }

  // A launch that must find nothing.
  template <typename... Arguments>
  void run(const ptx::Module& module, const std::string& kernel, const ptx::LaunchShape& shape,
           Arguments... arguments) {
    for (const Finding& finding : launch(module, kernel, shape, arguments...))
      FAIL(to_string(finding.source) << ": " << finding.message);
  }

  // A launch that must find one thing.
  template <typename... Arguments>
  Finding fault(const ptx::Module& module, const std::string& kernel, const ptx::LaunchShape& shape,
                Arguments... arguments) {
    const std::vector<Finding> findings = launch(module, kernel, shape, arguments...);
    REQUIRE(findings.size() == 1);
    return findings[0];
  }

  ptx::Machine machine;
};

// The result of `run`, which must be the same at every vector width.
template <typename F>
auto at_every_width(F run) {
  auto widest = run();
  for (const VectorWidth width : {VectorWidth::Avx2, VectorWidth::Portable}) {
    limit_vector_width(width);
    const auto narrower = run();
    limit_vector_width(VectorWidth::Avx512);
    INFO("vector width " << static_cast<int>(width));
    REQUIRE((narrower == widest));
  }
  return widest;
}

}  // namespace tpcheck::test
