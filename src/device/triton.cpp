#include "device/triton.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

#include "device/compile_cache.h"
#include "device/nvcc_flags.h"
#include "device/source_text.h"
#include "device/tools.h"

namespace tpcheck {
namespace fs = std::filesystem;
namespace {

using nlohmann::json;

constexpr const char* kStart = "from tpcheck_triton.serve import main\nmain()\n";

std::string line_of(const json& value) { return value.dump(-1, ' ', false, json::error_handler_t::replace); }

void write_driver(const fs::path& folder) {
  const std::map<std::string_view, std::string_view> files = {
#include "triton_driver.inc"
  };
  for (const auto& [name, text] : files) write_file(folder / "tpcheck_triton" / name, text);
}

std::vector<std::string> import_folders(const Source& source) {
  std::vector<std::string> folders;
  for (const std::string& flag : nvcc_flags(source)) {
    if (!flag.starts_with("-I") || flag == "-I")
      throw InputError(source.location, fmt::format(R"(a .py source takes only "-IFOLDER", and not "{}")", flag));
    folders.push_back(fs::path(source.location.file).parent_path() / flag.substr(2));
  }
  return folders;
}

void wait_for_lock(const std::string& file) {
  const int descriptor = open(file.c_str(), O_RDONLY | O_CLOEXEC);
  while (flock(descriptor, LOCK_SH) != 0 && errno == EINTR) continue;
  close(descriptor);
}

struct NotCompiled : std::exception {};

}  // namespace

TritonSource::TritonSource(const Source& source, const Device::Properties& device) : location_(source.location) {
  read_source(source.path);  // Python would not name a wrong encoding.
  const fs::path folder = fs::absolute(folder_.path());
  write_driver(folder);
  const json setup = {{"source", source.path.string()},
                      {"include", import_folders(source)},
                      {"capability", compute_capability(device.architecture)},
                      {"max_shared_bytes", device.max_shared_bytes},
                      {"tools", tools_folder()},
                      {"work", folder.string()}};
  // Run as a file, so that the working folder is not searched for modules.
  write_file(folder / "start.py", kStart);
  try {
    python_ = std::make_unique<Conversation>(
        std::vector<std::string>{python_with("triton"), folder / "start.py", line_of(setup)}, folder / "log");
  } catch (const Unsupported& error) {
    throw Unsupported(location_,
                      fmt::format("a .py source needs python3 on PATH, or $TPCHECK_PYTHON: {}", error.what()));
  }
}

json TritonSource::ask(const json& request, const Location& where) {
  json reply = json::parse(python_->ask(line_of(request)).value_or(""), nullptr, false);
  if (!reply.is_object()) {
    std::string log = read_file(folder_.path() / "log");
    log.erase(log.find_last_not_of('\n') + 1);
    throw Unsupported(where, "Python ended early: " + log.substr(log.rfind('\n') + 1));
  }
  if (!reply.contains("problem")) return reply;
  const json& problem = reply["problem"];
  const std::string file = problem["file"];
  const Location place = file.empty() ? where : Location{file, problem["line"]};
  if (problem["unsupported"]) throw Unsupported(place, problem["message"]);
  throw InputError(place, problem["message"]);
}

json TritonSource::outline() { return ask({{"outline", true}}, location_)["kernels"]; }

bool TritonSource::has_kernel(const std::string& name) { return ask({{"find", name}}, location_)["found"]; }

std::string TritonSource::compile(const std::string& key, const Location& launch) {
  wait_for_lock(ask({{"start", key}}, launch)["lock"]);
  try {
    return ask({{"collect", key}}, launch).dump();
  } catch (const LocatedError&) {
    throw NotCompiled();  // Python keeps the reason, and may go on to another of the autotuner's configurations.
  }
}

TritonSource::Variant TritonSource::obtain(const std::string& key, const Location& launch) {
  json compiled;
  try {
    // The key is a digest of all that was read.
    compiled = json::parse(
        CompileCache().get("triton " + key, {}, [&] { return CompileCache::Product{compile(key, launch)}; }));
  } catch (const NotCompiled&) {
    return {};
  }
  std::string ptx = ask({{"remember", key}, {"compiled", compiled}}, launch)["ptx"];
  Variant variant = {.module = parse_compiled(std::move(ptx), "Triton", launch),
                     .shape = {compiled["cluster"], {compiled["threads"], 1, 1}, compiled["shared"]},
                     .scratch_bytes = compiled["scratch"]};
  if (variant.shape.grid != std::array<uint32_t, 3>{1, 1, 1}) variant.shape.cluster = variant.shape.grid;
  return variant;
}

TritonSource::Call TritonSource::call(const std::string& kernel, const json& arguments, const Location& launch) {
  for (;;) {
    json reply = ask({{"launch", kernel}, {"arguments", arguments}}, launch);
    const std::string key = reply["variant"];
    std::unique_lock lock(mutex_);
    Entry& entry = entries_[key];
    lock.unlock();
    const std::lock_guard obtaining(entry.mutex);
    if (!entry.variant) entry.variant = obtain(key, launch);
    if (reply.contains("parameters")) return {*entry.variant, std::move(reply["parameters"]), reply["tuned"]};
  }
}

}  // namespace tpcheck
