#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "device/device.h"

// Small kernels that each try one instruction on awkward values. probes.txt describes their form.
namespace tpcheck::test {

struct Probe {
  std::string header;  // Its formats and options.
  std::string body;

  std::string ptx() const;
  std::vector<uint32_t> input() const;
  // Throws std::runtime_error for a finding.
  std::vector<uint32_t> run(const Device& device, ptx::Inspection* inspection = nullptr) const;
  // What the thread that wrote this word of the results was given.
  std::string describe(size_t word) const;
};

// An entry of the file, with each of its alternatives.
struct ProbeFamily {
  std::string name;
  std::vector<Probe> probes;
};

std::vector<ProbeFamily> read_probes(const std::filesystem::path& path);

}  // namespace tpcheck::test
