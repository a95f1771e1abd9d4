// Times the built-in kernels of programs on the GPU, for gpu.py. Arguments come in pairs: a program's file, and how
// many copies of its buffers take turns, so that the cache does not hold them. Each program gets a line of JSON.
#include <fmt/format.h>

#include <algorithm>
#include <exception>

#include "device/driver.h"
#include "kernels/cuda/builtin/builtin.h"
#include "program/parser.h"

namespace tpcheck {
namespace {

using driver::EntryPoint;
using Handle = void*;  // A stream, an event or a graph.

constexpr int kRunsInGraph = 32;
constexpr int kReplays = 5;

struct TimingApi : driver::Api {
  EntryPoint<Handle*, unsigned> create_stream{library, "cuStreamCreate"};
  EntryPoint<Handle, int> begin_capture{library, "cuStreamBeginCapture_v2"};
  EntryPoint<Handle, Handle*> end_capture{library, "cuStreamEndCapture"};
  EntryPoint<Handle*, Handle, uint64_t> instantiate{library, "cuGraphInstantiateWithFlags"};
  EntryPoint<Handle, Handle> replay{library, "cuGraphLaunch"};
  EntryPoint<Handle*, unsigned> create_event{library, "cuEventCreate"};
  EntryPoint<Handle, Handle> record{library, "cuEventRecord"};
  EntryPoint<float*, Handle, Handle> milliseconds_between{library, "cuEventElapsedTime"};
};

// Only buffers are freed. The other handles are small, and last as long as the process.
class Stopwatch {
 public:
  Stopwatch() {
    int device = 0;
    driver::Context context = nullptr;
    api_.init(0);
    api_.get_device(&device, 0);
    api_.retain_context(&context, device);
    api_.set_context(context);
    api_.create_stream(&stream_, 0);
    api_.create_event(&start_, 0);
    api_.create_event(&end_, 0);
  }

  // The time of a step and of each kernel alone, and a hash of the results, by which two builds can be compared.
  void report(const Job& job, int copies) {
    for (int copy = 0; copy < copies; ++copy) copies_.push_back(upload(job));
    std::vector<const KernelCall*> step;
    for (const KernelCall& call : job.calls) {
      for (const auto& addresses : copies_) launch(call, addresses);
      if (!call.first_step_only) step.push_back(&call);
    }
    std::vector<std::string> kernels;
    kernels.reserve(step.size());
    for (const KernelCall* call : step)
      kernels.push_back(fmt::format(R"(["{}", {}])", call->kernel, microseconds({call})));
    const double time = microseconds(step);
    fmt::print(R"({{"microseconds": {}, "kernels": [{}], "hash": "{:016x}"}})"
               "\n",
               time, fmt::join(kernels, ", "), hash_of_results(job));
    for (const auto& addresses : std::exchange(copies_, {})) std::ranges::for_each(addresses, api_.free);
  }

 private:
  std::vector<uint64_t> upload(const Job& job) const {
    std::vector<uint64_t> addresses;
    for (const Buffer& buffer : job.buffers) {
      api_.allocate(&addresses.emplace_back(), buffer.bytes());
      if (buffer.contents) api_.upload(addresses.back(), buffer.contents->bytes().data(), buffer.bytes());
    }
    return addresses;
  }

  void launch(const KernelCall& call, std::span<const uint64_t> addresses) {
    driver::Module& module = modules_[call.module];
    if (module == nullptr) api_.load_module(&module, call.module->text().c_str());
    driver::Function function = nullptr;
    api_.get_function(&function, module, call.kernel.c_str());
    const ptx::LaunchShape& shape = call.shape;
    api_.set_attribute(function, driver::FunctionAttribute::MaxDynamicSharedBytes,
                       static_cast<int>(shape.shared_bytes));
    KernelArguments arguments = call.arguments({addresses});
    void* only_argument = arguments.front().data();
    const driver::LaunchConfig config = {shape.grid, shape.block, shape.shared_bytes, stream_, nullptr, 0};
    api_.launch(&config, function, &only_argument, nullptr);
  }

  // The median of replays of a graph, which has no gaps for the host's launches.
  double microseconds(const std::vector<const KernelCall*>& calls) {
    Handle graph = nullptr;
    Handle executable = nullptr;
    api_.begin_capture(stream_, 0);
    for (int run = 0; run < kRunsInGraph; ++run) {
      for (const KernelCall* call : calls) launch(*call, copies_[run % copies_.size()]);
    }
    api_.end_capture(stream_, &graph);
    api_.instantiate(&executable, graph, 0);

    std::vector<float> times(kReplays);
    for (float& time : times) {
      api_.replay(executable, stream_);  // Warms up, and keeps the device busy until the next is queued.
      api_.record(start_, stream_);
      api_.replay(executable, stream_);
      api_.record(end_, stream_);
      api_.synchronize();
      api_.milliseconds_between(&time, start_, end_);
    }
    std::ranges::sort(times);
    return 1e3 * times[kReplays / 2] / kRunsInGraph;
  }

  size_t hash_of_results(const Job& job) const {
    std::string bytes;
    for (size_t id = 0; id < job.buffers.size(); ++id) {
      if (!job.buffers[id].result) continue;
      const size_t size = job.buffers[id].bytes();
      bytes.resize(bytes.size() + size);
      api_.download(&bytes[bytes.size() - size], copies_.front()[id], size);
    }
    return std::hash<std::string>{}(bytes);
  }

  TimingApi api_{{driver::Library("libcuda.so.1")}};
  Handle stream_ = nullptr;
  Handle start_ = nullptr;
  Handle end_ = nullptr;
  std::map<const ptx::Module*, driver::Module> modules_;
  std::vector<std::vector<uint64_t>> copies_;  // The addresses of each copy's buffers.
};

}  // namespace
}  // namespace tpcheck

int main(int count, char** arguments) {
  using namespace tpcheck;
  try {
    Stopwatch stopwatch;
    for (int i = 1; i + 1 < count; i += 2) {
      const Program program = load_program(arguments[i]);
      stopwatch.report(cuda::schedule_builtin(program, data_case(program, {}, 0)).job, std::stoi(arguments[i + 1]));
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
