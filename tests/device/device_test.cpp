#include "device/device.h"

#include <dlfcn.h>

#include <cstdlib>

#include "tests/support/test.h"

namespace tpcheck {
namespace {

using test::contains;

// y[i] = x[i] + 1 through the last byte of `shared_bytes`, for each thread i. The elements are bytes.
constexpr const char* kIncrement = R"(
.version 8.0
.target sm_80
.address_size 64
.extern .shared .align 4 .b8 staging[];
.visible .entry increment(.param .u64 x, .param .u64 y, .param .u32 shared_bytes) {
  .reg .b32 %r<6>;
  .reg .b64 %rd<4>;
  ld.param.u64 %rd0, [x];
  ld.param.u64 %rd1, [y];
  ld.param.u32 %r0, [shared_bytes];
  mov.u32 %r1, %tid.x;
  cvt.u64.u32 %rd2, %r1;
  add.u64 %rd0, %rd0, %rd2;
  add.u64 %rd1, %rd1, %rd2;
  mov.u32 %r2, staging;
  add.u32 %r2, %r2, %r0;
  sub.u32 %r2, %r2, %r1;
  ld.global.u8 %r3, [%rd0];
  add.u32 %r3, %r3, 1;
  st.shared.u8 [%r2+-1], %r3;
  ld.shared.u8 %r4, [%r2+-1];
  st.global.u8 [%rd1], %r4;
  ret;
}
)";

// The results include both poisons, 0xff and 0xa5.
const std::vector<double> kInput = {0, 0xfe, 0xa4, 7, 8, 9};

Job increment(uint32_t threads, uint32_t shared_bytes = 1024) {
  static const ptx::Module module(kIncrement, "increment.ptx");
  Job job;
  const BufferId x = job.add({"x", {"p.tp", 1}, Scalar::U8, {2, 3}, Tensor::rounded(Scalar::U8, {2, 3}, kInput), true});
  const BufferId y =
      job.add({.name = "y", .location = {"p.tp", 2}, .type = Scalar::U8, .shape = {2, 3}, .result = true});
  const auto arguments = [=](Addresses addresses) {
    return KernelArguments{bytes_of(addresses[x]), bytes_of(addresses[y]), bytes_of(shared_bytes)};
  };
  job.calls.push_back({&module, "increment", {{1, 1, 1}, {threads, 1, 1}, shared_bytes}, arguments, {"p.tp", 3}});
  return job;
}

StepResult first_step(const Device& device, const Job& job) { return device.start(job)->step({.wanted = {1}}); }

std::unique_ptr<Device> open_mock(int capability) {
  setenv("MOCK_CUDA_CAPABILITY", std::to_string(capability).c_str(), 1);
  return open_gpu(TPCHECK_MOCK_DRIVER);
}

std::string why_unsupported(const std::function<void()>& attempt) {
  try {
    attempt();
  } catch (const Unsupported& error) {
    return error.what();
  }
  return "it is supported";
}

TEST_CASE("every device runs a job in the same way") {
  const std::string name = GENERATE("sm_80", "sm_89", "sm_90", "mock gpu");
  CAPTURE(name);
  const std::unique_ptr<Device> device = name == "mock gpu" ? open_mock(90) : open_device(name);

  SECTION("results, with more shared memory than a kernel gets unasked") {
    const StepResult result = first_step(*device, increment(6, 64 << 10));
    REQUIRE(result.findings.empty());
    REQUIRE(result.contents.at(1).shape() == Shape{2, 3});
    for (int i = 0; i < 6; ++i) CHECK(result.contents.at(1).value(i) == kInput[i] + 1);
  }
  SECTION("the first unwritten element") {
    const StepResult result = first_step(*device, increment(4));
    REQUIRE(result.findings.size() == 1);
    CHECK(result.findings[0].kind == FindingKind::Unwritten);
    CHECK(result.findings[0].tensor == "y");
    CHECK(result.findings[0].source.line == 2);
    CHECK(contains(result.findings[0].message, "y[1, 1]"));
    CHECK(result.contents.empty());
  }
  SECTION("a fault") {
    const StepResult result = first_step(*device, increment(7));
    REQUIRE(result.findings.size() == 1);
    CHECK(result.findings[0].kind == FindingKind::OutOfBounds);
    CHECK(result.findings[0].source.line > 0);
  }
}

TEST_CASE("a job is not blamed for the fault that an earlier one left on the GPU") {
  const std::unique_ptr<Device> gpu = open_mock(90);
  CHECK(first_step(*gpu, increment(7)).findings.at(0).kind == FindingKind::OutOfBounds);
  CHECK(first_step(*gpu, increment(6)).findings.at(0).kind == FindingKind::Unsupported);
}

TEST_CASE("a run on the GPU releases what it took") {
  const std::unique_ptr<Device> gpu = open_mock(90);
  REQUIRE(first_step(*gpu, increment(6)).findings.empty());
  const auto held = reinterpret_cast<int (*)()>(dlsym(dlopen(TPCHECK_MOCK_DRIVER, RTLD_NOW), "mock_resources_held"));
  CHECK(held() == 0);
}

TEST_CASE("a GPU runs the PTX of the latest target that it can") {
  CHECK(open_mock(80)->properties().architecture == ptx::Architecture::Sm80);
  CHECK(open_mock(86)->properties().architecture == ptx::Architecture::Sm80);
  CHECK(open_mock(89)->properties().architecture == ptx::Architecture::Sm89);
  CHECK(open_mock(120)->properties().architecture == ptx::Architecture::Sm90);
  CHECK(open_mock(86)->properties().max_shared_bytes == 99 << 10);
}

TEST_CASE("a GPU that cannot be used is unsupported, with the reason") {
  CHECK(contains(why_unsupported([] { open_gpu("/no/such/libcuda.so.1"); }), "there is no CUDA driver"));
  CHECK(contains(why_unsupported([] { open_gpu("libm.so.6"); }), "lacks cuInit"));
  CHECK(contains(why_unsupported([] { open_mock(0); }), "no device is detected"));
  CHECK(contains(why_unsupported([] { open_mock(75); }), "sm_75"));
  CHECK_THROWS_AS(open_device("sm_75"), InputError);
}

}  // namespace
}  // namespace tpcheck
