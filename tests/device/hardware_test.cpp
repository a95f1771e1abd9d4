#include <fmt/format.h>

#include <boost/crc.hpp>
#include <cstdlib>

#include <sstream>

#include "core/files.h"
#include "tests/device/probes.h"
#include "tests/support/test.h"

namespace tpcheck::test {
namespace {

const std::filesystem::path kProbes = source_dir() / "tests/device/probes.txt";

// A line of the record.
template <typename Run>
std::string record_of(const ProbeFamily& family, Run run) {
  boost::crc_32_type checksum;
  for (const Probe& probe : family.probes) {
    const std::vector<uint32_t> results = run(probe);
    checksum.process_bytes(results.data(), 4 * results.size());
  }
  return fmt::format("{} {} {:08x}\n", family.name, family.probes.size(), checksum.checksum());
}

TEST_CASE("the executor gives the bits that an H200 gave", "[device]") {
  const std::string recorded = read_file(source_dir() / "tests/device/probes_h200.txt");
  const std::unique_ptr<Device> executor = open_device("sm_90");
  for (const ProbeFamily& family : read_probes(kProbes)) {
    const std::string line = record_of(family, [&](const Probe& probe) { return probe.run(*executor); });
    INFO(line);
    CHECK(contains("\n" + recorded, "\n" + line));
  }
}

TEST_CASE("the manual lists exactly the supported opcodes, and calls confirmed only those that were probed",
          "[device]") {
  std::string probed;
  for (const ProbeFamily& family : read_probes(kProbes)) {
    for (const Probe& probe : family.probes) probed += &probe == &family.probes[0] ? probe.ptx() : probe.body;
  }
  const std::string manual = read_file(source_dir() / "docs/instructions.md");
  std::istringstream lines(manual);
  std::vector<std::string> listed;
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("| `")) continue;
    std::istringstream cell(line.substr(3, line.find('`', 3) - 3));
    for (std::string opcode; cell >> opcode;) {
      listed.push_back(opcode);
      const bool is_probed = std::ranges::any_of(std::string_view(". ;"),
                                                 [&](char after) { return contains(probed, " " + opcode + after); });
      INFO(opcode);
      CHECK(is_probed == contains(line, "` | Probed |"));
    }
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

// `test_device '[record]'` on a Hopper GPU writes probes_gpu.txt, for the probes in $TPCHECK_PROBES or else the usual
// ones.
TEST_CASE("the probes are recorded on a GPU", "[.record]") {
  const char* const chosen = std::getenv("TPCHECK_PROBES");
  const std::unique_ptr<Device> gpu = open_gpu();
  const std::unique_ptr<Device> executor = open_device("sm_90");
  std::string record;
  for (const ProbeFamily& family : read_probes(chosen != nullptr ? chosen : kProbes)) {
    INFO(family.name);
    CHECK_NOTHROW(record += record_of(family, [&](const Probe& probe) {
                    std::vector<uint32_t> real = probe.run(*gpu);
                    report_differences(probe, real, probe.run(*executor));
                    return real;
                  }));
  }
  write_file("probes_gpu.txt", record);
}

}  // namespace
}  // namespace tpcheck::test
