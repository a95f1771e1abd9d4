#include "device/nvcc.h"

#include <fmt/format.h>

#include <cstdlib>
#include <functional>
#include <iterator>
#include <regex>
#include <sstream>

#include "core/files.h"
#include "device/compile_cache.h"
#include "device/device.h"
#include "device/namesakes.h"
#include "device/nvcc_flags.h"
#include "device/process.h"
#include "device/source_text.h"
#include "device/tools.h"

namespace tpcheck {
namespace fs = std::filesystem;
namespace {

// The file that nvcc is given. The user's is included before it, and it has a line for each instantiation.
constexpr std::string_view kMainFile = "tpcheck_instantiations.cu";
constexpr std::string_view kPointer = "tpcheck_instantiation_";
// Raise it when an entry comes to hold or to watch something else.
constexpr int kCacheRevision = 2;

// The folder that nvcc runs in, and the names of the files that it sees from there.
class WorkingFolder {
 public:
  explicit WorkingFolder(const fs::path& as_named) : as_named_(as_named), real_(fs::canonical(as_named / ".")) {}

  const fs::path& path() const { return real_; }

  fs::path for_nvcc(const fs::path& file) const {
    const fs::path relative = file.lexically_relative(as_named_);
    return relative.empty() ? fs::absolute(file) : "." / relative;
  }

  // The same wherever the folder is.
  std::string for_cache(const std::string& file) const {
    const std::string prefix = (real_ / "").string();
    return file.starts_with(prefix) ? file.substr(prefix.size()) : file;
  }

  // The toolkit's own headers keep the "bin/.." by which the PTX parser knows them.
  std::string for_user(const std::string& file) const {
    const fs::path named = as_named_ / for_cache(file);
    const size_t toolkit = file.find("/bin/../");
    std::error_code ignored;
    if (toolkit != std::string::npos && fs::exists(real_ / file.substr(0, toolkit) / "bin/nvcc", ignored)) return named;
    return named.lexically_normal();
  }

 private:
  fs::path as_named_;
  fs::path real_;
};

// Rewrites the paths of the `.file` directives.
std::string with_paths(const std::string& ptx, const std::function<std::string(const std::string&)>& renamed) {
  std::string result;
  size_t done = 0;
  for (size_t at = ptx.find("\n\t.file"); at != std::string::npos; at = ptx.find("\n\t.file", done)) {
    const size_t start = ptx.find('"', at) + 1;
    result.append(ptx, done, start - done);
    done = ptx.find('"', start);
    result += renamed(ptx.substr(start, done - start));
  }
  return result.append(ptx, done);
}

// The files of a rule for make, as the preprocessor writes it.
std::vector<fs::path> prerequisites(const std::string& rule) {
  std::vector<std::string> words = {""};
  for (size_t at = rule.find(": ") + 1; at < rule.size(); ++at) {
    const std::string_view pair = std::string_view(rule).substr(at, 2);
    if (pair == "\\ " || pair == "\\#" || pair == "$$") {
      words.back() += rule[++at];
    } else if (pair == "\\\n" || rule[at] == ' ' || rule[at] == '\n') {
      words.emplace_back();
    } else {
      words.back() += rule[at];
    }
  }
  std::erase_if(words, [](const std::string& word) { return word.empty() || word.ends_with(kMainFile); });
  return {words.begin(), words.end()};
}

// A variable that points to each makes nvcc instantiate it, and tells its name in the PTX.
std::string main_file(const std::vector<Instantiation>& instantiations) {
  std::string text;
  for (size_t i = 0; i < instantiations.size(); ++i) {
    const Instantiation& wanted = instantiations[i];
    std::string line = fmt::format(R"(extern "C" {{ __device__ void* {}{} = (void*){}; }})", kPointer, i, wanted.name);
    if (!wanted.scope.empty()) line = fmt::format("namespace {} {{ {} }}", wanted.scope, line);
    text += line + "\n";
  }
  return text;
}

// Removes those variables, and gives what each pointed to.
std::vector<std::string> take_pointers(std::string& ptx, size_t count) {
  std::vector<std::string> entries(count);
  for (size_t at = ptx.find(kPointer); at != std::string::npos; at = ptx.find(kPointer, at + 1)) {
    const size_t start = ptx.rfind('\n', at) + 1;
    const size_t end = ptx.find('\n', at);
    const std::string line = ptx.substr(start, end - start);
    const size_t value = line.find(" = ");
    if (line.find(".global") == std::string::npos || value == std::string::npos) continue;
    entries.at(std::stoul(line.substr(at - start + kPointer.size()))) =
        line.substr(value + 3, line.find(';') - value - 3);
    ptx.replace(start, end - start, end - start, ' ');
  }
  return entries;
}

std::vector<std::string> words_of(const std::string& text) {
  std::istringstream words(text);
  return {std::istream_iterator<std::string>(words), {}};
}

// All that decides what nvcc makes, besides its arguments and files.
std::string identity_of(const fs::path& nvcc) {
  std::string identity = fmt::format("{}\n{}", nvcc.string(), output_of({nvcc, "--version"}).value_or(""));
  for (const char* name : {"NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN", "CPATH", "CPLUS_INCLUDE_PATH"}) {
    if (const char* value = std::getenv(name)) identity += fmt::format("{}={}\n", name, value);
  }
  return identity;
}

// An error of the preprocessor that PyTorch's flags may mend.
class LacksPytorch : public InputError {
 public:
  using InputError::InputError;
};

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

// One use of nvcc, or of its cached result.
class Nvcc::Invocation {
 public:
  enum class Goal { Names, Ptx };

  Invocation(const Nvcc& nvcc, Goal goal, const std::vector<Instantiation>& instantiations)
      : source_(nvcc.source_),
        working_(nvcc.folder_),
        goal_(goal),
        instantiations_(instantiations),
        command_{find_nvcc(), goal == Goal::Names ? "-E" : "-ptx", "-arch=" + nvcc.architecture_,
                 "--expt-relaxed-constexpr"},
        flags_(nvcc_flags(source_)) {
    if (goal == Goal::Ptx) command_.insert(command_.begin() + 2, "-lineinfo");
  }

  // A line with each kernel's name and file; or a line of the mangled names, and then the PTX.
  std::string result() {
    try {
      return cached();
    } catch (const LacksPytorch& error) {
      const std::vector<std::string> added = pytorch_flags(flags_, working_.path());
      if (added.empty()) {
        throw InputError(error.location, fmt::format("{}\npython3 has no torch: install it, or give the source the "
                                                     "flag \"-I\" with PyTorch's include folder",
                                                     error.what()));
      }
      flags_.insert(flags_.end(), added.begin(), added.end());
      return cached();
    }
  }

 private:
  std::string cached() const {
    std::vector<std::string> command = command_;
    command.insert(command.end(), flags_.begin(), flags_.end());
    command.insert(command.end(), {"-include", working_.for_nvcc(source_.path)});
    const std::string key = fmt::format("{}\n{}{}\n{}", kCacheRevision, identity_of(command[0]),
                                        fmt::join(command, "\n"), main_file(instantiations_));
    return CompileCache().get(key, working_.path(), [&] { return run(command); });
  }

  CompileCache::Product run(std::vector<std::string> command) const {
    const TemporaryFolder temporary;
    const fs::path output = fs::absolute(temporary.path());
    write_file(output / kMainFile, main_file(instantiations_));
    // PTX does not tell int from unsigned, or __half from __nv_bfloat16. So ask for the host stubs, as nvcc itself does
    // for a full build.
    command.insert(
        command.end(),
        {"-Xcicc",
         fmt::format(
             R"(--stub_file_name,"{0}/stubs.c",--gen_c_file_name,"{0}/host.c",--gen_device_file_name,"{0}/device.c")",
             output.string()),
         "-Xcompiler", fmt::format(R"(-MD,-MF,"{}/rule")", output.string()), "-o", output / "result",
         output / kMainFile});
    if (!run_process(command, working_.path(), output / "log") || !fs::exists(output / "result"))
      fail(read_file(output / "log"));

    const std::string result = read_file(output / "result");
    std::string contents;
    if (goal_ == Goal::Ptx) {
      // nvcc does not notice that a full disk cut this file short, and the cache would keep the loss.
      const std::string stubs = read_file(output / "stubs.c");
      if (!stubs.ends_with('\n')) fail("");
      contents = fmt::format("{}\n{}", fmt::join(mangled_names(stubs), " "),
                             with_paths(result, std::bind_front(&WorkingFolder::for_cache, &working_)));
    } else {
      for (const auto& [name, file] : kernel_names_in(result)) contents += fmt::format("{} {}\n", name, file);
    }
    std::vector<fs::path> folders = include_folders(flags_);
    folders.push_back(working_.for_nvcc(source_.path).parent_path());
    std::vector<fs::path> inputs = with_namesakes(prerequisites(read_file(output / "rule")), folders, working_.path());
    std::ranges::copy(option_files(flags_), std::back_inserter(inputs));
    return {std::move(contents), std::move(inputs)};
  }

  // With the first error in nvcc's output, and the lines that illustrate it.
  [[noreturn]] void fail(const std::string& log) const {
    // nvcc's front end writes "FILE(LINE): error: ...", and the preprocessor "FILE:LINE:COLUMN: fatal error: ...".
    static const std::regex kError(R"((.+?)(?:\((\d{1,9})\)|:(\d{1,9})(?::\d+)?): (?:\w+ )?error[^:]*: )");
    constexpr size_t kLongestHeading = 2000;  // std::regex recurses for each character.
    std::istringstream lines(log);
    for (std::string line; std::getline(lines, line);) {
      const std::string heading = line.substr(0, kLongestHeading);
      std::smatch match;
      if (!std::regex_search(heading, match, kError, std::regex_constants::match_continuous)) continue;
      std::string message = line.substr(match.length());
      const int number = std::stoi(match.str(2) + match.str(3));
      if (match.str(1).ends_with(kMainFile) && number >= 1 && number <= std::ssize(instantiations_)) {
        const Instantiation& wanted = instantiations_[number - 1];
        throw InputError(wanted.location, fmt::format("cannot instantiate `{}`: nvcc: {}", wanted.text(), message));
      }
      while (std::getline(lines, line) && line.starts_with(' ')) {
        const size_t mention = line.find(kMainFile);
        message += "\n" + line.substr(0, mention == std::string::npos ? mention : line.rfind(" at line ", mention));
      }
      const Location location = {working_.for_user(match.str(1)), number};
      // The cause may be a header's encoding.
      if (std::error_code ignored; fs::is_regular_file(location.file, ignored)) read_source(location.file);
      if (belongs_to_pytorch(message)) throw LacksPytorch(location, "nvcc: " + message);
      throw InputError(location, "nvcc: " + message);
    }
    const std::string cause = log.empty()
                                  ? fmt::format("nvcc did not finish, and gave no cause: is the disk of {} full?",
                                                fs::temp_directory_path().string())
                                  : log.substr(0, log.find_last_not_of('\n') + 1);
    throw InputError(source_.location, fmt::format("cannot compile {}: {}", source_.path.string(), cause));
  }

  const Source& source_;
  WorkingFolder working_;
  Goal goal_;
  const std::vector<Instantiation>& instantiations_;
  std::vector<std::string> command_;
  std::vector<std::string> flags_;
};

Nvcc::Nvcc(Source source, const fs::path& folder, ptx::Architecture architecture, bool for_later_device)
    : source_(std::move(source)),
      folder_(folder),
      architecture_(fmt::format("compute_{}{}", compute_capability(architecture),
                                architecture == ptx::Architecture::Sm90 && !for_later_device ? "a" : "")) {}

CompiledSource Nvcc::compile(const std::vector<Instantiation>& instantiations) const {
  const std::string result = Invocation(*this, Invocation::Goal::Ptx, instantiations).result();
  const size_t names_end = result.find('\n');
  CompiledSource compiled = {
      with_paths(result.substr(names_end + 1), std::bind_front(&WorkingFolder::for_user, WorkingFolder(folder_))),
      words_of(result.substr(0, names_end))};
  compiled.instantiated = take_pointers(compiled.ptx, instantiations.size());
  return compiled;
}

KernelNames Nvcc::kernel_names() const {
  const WorkingFolder working(folder_);
  std::istringstream lines(Invocation(*this, Invocation::Goal::Names, {}).result());
  KernelNames names;
  for (std::string name, file; std::getline(lines >> name >> std::ws, file);) names[name] = working.for_user(file);
  return names;
}

}  // namespace tpcheck
