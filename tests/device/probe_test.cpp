#include <fmt/format.h>

#include <sstream>

#include "core/files.h"
#include "numeric/vectorized.h"
#include "ptx/inspection.h"
#include "tests/device/probes.h"
#include "tests/support/test.h"

namespace tpcheck::test {
namespace {

const std::filesystem::path kProbes = source_dir() / "tests/device/probes.txt";

TEST_CASE("every probe runs without a finding, and gives the same bits at every vector width", "[device]") {
  const std::unique_ptr<Device> executor = open_device("sm_90");
  for (const ProbeFamily& family : read_probes(kProbes)) {
    INFO(family.name);
    for (const Probe& probe : family.probes) {
      limit_vector_width(VectorWidth::Portable);
      const std::vector<uint32_t> portable = probe.run(*executor);
      limit_vector_width(VectorWidth::Avx512);
      CHECK((probe.run(*executor) == portable));
    }
  }
}

TEST_CASE("every probe gives the same bits while its values are watched", "[device]") {
  const std::unique_ptr<Device> executor = open_device("sm_90");
  size_t events = 0;
  for (const ProbeFamily& family : read_probes(kProbes)) {
    for (const Probe& probe : family.probes) {
      INFO(probe.body);
      ptx::Inspection inspection = {.watches_values = true};
      CHECK((probe.run(*executor, &inspection) == probe.run(*executor)));
      events += inspection.events.size();
    }
  }
  CHECK(events > 0);
}

TEST_CASE("the manual lists exactly the supported opcodes", "[device]") {
  const std::string manual = read_file(source_dir() / "docs/instructions.md");
  std::istringstream lines(manual);
  std::vector<std::string> listed;
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("| `")) continue;
    std::istringstream cell(line.substr(3, line.find('`', 3) - 3));
    for (std::string opcode; cell >> opcode;) listed.push_back(opcode);
  }
  std::ranges::sort(listed);
  const std::vector<std::string_view> supported = ptx::supported_opcodes();
  CHECK(listed == std::vector<std::string>(supported.begin(), supported.end()));
}

void report_differences(const Probe& probe, const std::vector<uint32_t>& real, const std::vector<uint32_t>& executed) {
  constexpr int kShown = 3;
  std::string text;
  int count = 0;
  for (size_t i = 0; i < real.size(); ++i) {
    if (real[i] != executed[i] && ++count <= kShown)
      text += fmt::format("\n  {}: GPU {:08x}, executor {:08x}", probe.describe(i), real[i], executed[i]);
  }
  if (count != 0) FAIL_CHECK(fmt::format("{}:{}\n{} words differ{}", probe.header, probe.body, count, text));
}

// It runs only when it is named: `test_device '[gpu]'`.
TEST_CASE("a Hopper GPU gives the executor's bits for every probe", "[.gpu]") {
  const std::unique_ptr<Device> gpu = open_gpu();
  const std::unique_ptr<Device> executor = open_device("sm_90");
  for (const ProbeFamily& family : read_probes(kProbes)) {
    INFO(family.name);
    for (const Probe& probe : family.probes)
      CHECK_NOTHROW(report_differences(probe, probe.run(*gpu), probe.run(*executor)));
  }
}

}  // namespace
}  // namespace tpcheck::test
