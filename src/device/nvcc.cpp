#include "device/nvcc.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <regex>
#include <sstream>

#include "core/files.h"
#include "device/device.h"
#include "device/process.h"

namespace tpcheck {
namespace fs = std::filesystem;
namespace {

// Replaces $NAME and ${NAME}.
std::string expand_variables(const std::string& flag, const Location& where) {
  static const std::regex kVariable(R"(\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\}))");
  std::string expanded;
  std::string rest = flag;
  for (std::smatch match; std::regex_search(rest, match, kVariable); rest = match.suffix()) {
    const std::string name = match.str(1) + match.str(2);
    const char* value = std::getenv(name.c_str());
    if (value == nullptr)
      throw InputError(where, fmt::format("the flag \"{}\" needs ${}, which is not set", flag, name));
    expanded += match.prefix().str() + value;
  }
  return expanded + rest;
}

// The folder that nvcc runs in, and the names of the files that it sees from there.
class WorkingFolder {
 public:
  explicit WorkingFolder(const fs::path& as_named) : as_named_(as_named), real_(fs::canonical(as_named / ".")) {}

  const fs::path& path() const { return real_; }

  fs::path for_nvcc(const fs::path& file) const {
    const fs::path relative = file.lexically_relative(as_named_);
    return relative.empty() ? fs::absolute(file) : "." / relative;
  }

  std::string for_user(const fs::path& file) const {
    const std::string prefix = (real_ / "").string();
    const fs::path relative = file.string().starts_with(prefix) ? file.string().substr(prefix.size()) : file.string();
    return (as_named_ / relative).lexically_normal().string();
  }

 private:
  fs::path as_named_;
  fs::path real_;
};

// The first error in nvcc's output, with the lines that illustrate it.
InputError compile_error(const std::string& log, const Source& source, const WorkingFolder& folder) {
  // nvcc's front end writes "FILE(LINE): error: ...", and the preprocessor "FILE:LINE:COLUMN: fatal error: ...".
  static const std::regex kError(R"((.+?)(?:\((\d{1,9})\)|:(\d{1,9})(?::\d+)?): (?:\w+ )?error[^:]*: )");
  constexpr size_t kLongestHeading = 2000;  // std::regex recurses for each character.
  std::istringstream lines(log);
  for (std::string line; std::getline(lines, line);) {
    const std::string heading = line.substr(0, kLongestHeading);
    std::smatch match;
    if (!std::regex_search(heading, match, kError, std::regex_constants::match_continuous)) continue;
    std::string message = line.substr(match.length());
    while (std::getline(lines, line) && line.starts_with(' ')) message += "\n" + line;
    return {{folder.for_user(match.str(1)), std::stoi(match.str(2) + match.str(3))}, "nvcc: " + message};
  }
  return {source.location,
          fmt::format("cannot compile {}: {}", source.path.string(), log.substr(0, log.find_last_not_of('\n') + 1))};
}

// Rewrites the paths of the `.file` directives.
std::string with_user_paths(const std::string& ptx, const WorkingFolder& folder) {
  std::string renamed;
  std::istringstream lines(ptx);
  for (std::string line; std::getline(lines, line); renamed += line + "\n") {
    if (!line.starts_with("\t.file")) continue;
    const size_t start = line.find('"') + 1;
    const size_t length = line.find('"', start) - start;
    line.replace(start, length, folder.for_user(line.substr(start, length)));
  }
  return renamed;
}

// The host's stub for a kernel is named __device_stub_ and then the kernel's mangled name.
std::vector<std::string> mangled_names(const std::string& stubs) {
  constexpr std::string_view kPrefix = "__device_stub_";
  std::set<std::string> names;
  for (size_t at = stubs.find(kPrefix); at != std::string::npos; at = stubs.find(kPrefix, at)) {
    at += kPrefix.size();
    if (stubs.compare(at, 2, "_Z") == 0) names.insert(stubs.substr(at, stubs.find('(', at) - at));
  }
  return {names.begin(), names.end()};
}

}  // namespace

fs::path find_nvcc() {
  std::vector<fs::path> candidates;
  if (const char* path = std::getenv("PATH")) {
    std::istringstream folders(path);
    for (std::string folder; std::getline(folders, folder, ':');) candidates.push_back(fs::path(folder) / "nvcc");
  }
  if (const char* home = std::getenv("CUDA_HOME")) candidates.push_back(fs::path(home) / "bin" / "nvcc");
  candidates.emplace_back(TPCHECK_NVCC);
  for (const fs::path& candidate : candidates) {
    if (access(candidate.c_str(), X_OK) == 0) return fs::absolute(candidate);
  }
  throw Unsupported({}, "a .cu source needs nvcc, which is neither on PATH nor in $CUDA_HOME/bin");
}

CompiledSource compile_cuda(const Source& source, const fs::path& folder, ptx::Architecture architecture) {
  const WorkingFolder working(folder);
  const TemporaryFolder temporary;
  const fs::path output = fs::absolute(temporary.path());

  std::vector<std::string> command = {find_nvcc(), "-ptx", "-lineinfo",
                                      fmt::format("-arch=compute_{}", compute_capability(architecture))};
  for (const std::string& flag : source.flags) command.push_back(expand_variables(flag, source.location));
  // PTX does not tell int from unsigned, or __half from __nv_bfloat16. So ask for the host stubs, as nvcc itself does
  // for a full build.
  command.insert(
      command.end(),
      {"-Xcicc",
       fmt::format(
           R"(--stub_file_name,"{0}/stubs.c",--gen_c_file_name,"{0}/host.c",--gen_device_file_name,"{0}/device.c")",
           output.string()),
       "-o", output / "kernels.ptx", working.for_nvcc(source.path)});

  if (!run_process(command, working.path(), output / "log") || !fs::exists(output / "kernels.ptx")) {
    throw compile_error(read_file(output / "log"), source, working);
  }
  return {with_user_paths(read_file(output / "kernels.ptx"), working), mangled_names(read_file(output / "stubs.c"))};
}

}  // namespace tpcheck
