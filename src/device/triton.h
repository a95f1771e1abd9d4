#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <nlohmann/json.hpp>
#include <string>

#include "core/files.h"
#include "device/conversation.h"
#include "device/device.h"
#include "program/launch.h"

namespace tpcheck {

// A file of Triton kernels, held by a Python process that runs `tpcheck_triton`, where the messages are described.
// Everything here throws InputError at the line that Python or Triton refuses, and Unsupported where either is
// missing. It is safe to call from several threads.
class TritonSource {
 public:
  // One specialisation of a kernel.
  struct Variant {
    std::shared_ptr<const ptx::Module> module;
    ptx::LaunchShape shape;     // Its grid is the blocks of one program.
    int64_t scratch_bytes = 0;  // For each block, behind the first of the parameters that Triton adds.
  };
  struct Call {
    const Variant& variant;
    nlohmann::json parameters;
    std::string tuned;  // What an autotuner chose: "BLOCK = 128, num_warps = 4".
  };

  TritonSource(const Source& source, const Device::Properties& device);

  // The kernels and their parameters, from the file's text alone.
  nlohmann::json outline();
  bool has_kernel(const std::string& name);
  // Compiles what these arguments need, unless the cache has it.
  Call call(const std::string& kernel, const nlohmann::json& arguments, const Location& launch);

 private:
  struct Entry {
    std::mutex mutex;
    std::optional<Variant> variant;
  };

  nlohmann::json ask(const nlohmann::json& request, const Location& where);
  std::string compile(const std::string& key, const Location& launch);
  Variant obtain(const std::string& key, const Location& launch);

  Location location_;
  TemporaryFolder folder_;
  std::unique_ptr<Conversation> python_;
  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace tpcheck
