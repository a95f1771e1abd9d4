#include "core/error.h"
#include "core/files.h"
#include "tests/fuzzers/subject.h"
#include "tests/support/test.h"

namespace tpcheck::test {
namespace {

TEST_CASE("each fuzzer starts from inputs that its parser accepts", "[fuzzers]") {
  const char* name = GENERATE("program", "declarations", "gguf", "safetensors", "ptx");
  const TemporaryFolder folder;
  const auto subject = subject_named(name, folder.path());
  const std::vector<std::string> seeds = subject->seeds();
  CHECK(seeds.size() > 10);
  for (const std::string& seed : seeds) {
    INFO(name << ": " << seed.substr(0, 400));
    CHECK_NOTHROW(subject->read(seed));
  }
  CHECK_THROWS_AS(subject->read("GGUF, or neither"), InputError);
}

}  // namespace
}  // namespace tpcheck::test
