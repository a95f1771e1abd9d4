#include <boost/crc.hpp>
#include <cstring>
#include <sstream>

#include "tests/checkers/commands/workspace.h"

namespace tpcheck::test {
namespace {

TEST_CASE("the executor writes the bits that an H200 wrote", "[commands]") {
  Workspace space;
  space.options.targets = {"sm_90"};
  std::istringstream lines(read_file(source_dir() / "tests/checkers/commands/h200_outputs.txt"));
  int programs = 0;
  std::string name;
  std::getline(lines, name);
  for (uint32_t recorded = 0; lines >> name >> std::hex >> recorded; ++programs) {
    INFO(name);
    require_verdict(run(source_dir() / "corpus" / name, std::nullopt, space.path("y.safetensors"), space.options),
                    Verdict::Pass);
    const std::string file = read_file(space.path("y.safetensors"));
    uint64_t header = 0;
    std::memcpy(&header, file.data(), sizeof header);
    boost::crc_32_type checksum;
    checksum.process_block(file.data() + sizeof header + header, file.data() + file.size());
    CHECK(checksum.checksum() == recorded);
  }
  CHECK(programs == 42);
}

}  // namespace
}  // namespace tpcheck::test
