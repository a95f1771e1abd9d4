#include <fmt/core.h>
#include <tbb/global_control.h>

#include <csignal>

#include "cli/execute.h"
#include "cli/progress.h"
#include "core/memory.h"

namespace tpcheck {
namespace {

std::atomic<bool> interrupted = false;

// The first interrupt asks for the report so far, and a second ends the process.
void stop_on_interrupt(Options& options) {
  options.stop = &interrupted;
  struct sigaction action = {};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = SA_RESTART | SA_RESETHAND;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

void print_summary(const std::vector<ProgramReport>& reports, std::FILE* stream) {
  std::map<Verdict, int> counts;
  for (const ProgramReport& report : reports) ++counts[report.verdict()];
  std::string text;
  for (const auto& [verdict, count] : counts)
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", count, name_of(verdict));
  fmt::print(stream, "{} programs: {}\n", reports.size(), text);
}

int run_in_terminal(CommandLine arguments) {
  std::optional<tbb::global_control> threads;
  if (arguments.threads > 0) threads.emplace(tbb::global_control::max_allowed_parallelism, arguments.threads);
  const bool prints_text = arguments.command == Command::Tensors || arguments.command == Command::Init;
  std::FILE* stream = arguments.reports.takes_standard_output() || prints_text ? stderr : stdout;
  Options& options = arguments.options;
  options.on_progress = arguments.command == Command::Fuzz ? show_or_log_progress : show_progress;
  if (arguments.command == Command::Fuzz) stop_on_interrupt(options);
  options.on_report = [&](const ProgramReport& report) {
    show_progress("");
    if (prints_text && report.verdict() == Verdict::Pass && report.notes.empty()) return;
    fmt::print(report.bad_input ? stderr : stream, "{}", to_text(report));
    std::fflush(stream);
  };
  auto [reports, text] = execute(arguments);
  if (!arguments.reports.takes_standard_output()) fmt::print("{}", text);
  if (reports.size() > 1) print_summary(reports, stream);
  conclude(arguments, reports);
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    throw InputError({"standard output"}, "cannot write the report");
  return exit_code(verdict_of(reports));
}

}  // namespace
}  // namespace tpcheck

int main(int argc, char** argv) {
  tpcheck::keep_freed_memory();
  // A write past `ulimit -f` then fails like one to a full disk. Unlike SIG_IGN, a handler is not passed on to nvcc.
  std::signal(SIGXFSZ, [](int) {});
  try {
    return tpcheck::run_in_terminal(tpcheck::parse_arguments({argv + 1, argv + argc}));
  } catch (const tpcheck::NoCommand& answer) {
    if (!answer.is_bad_usage) return std::fputs(answer.what(), stdout) < 0 ? 2 : 0;
    std::fprintf(stderr, "%s\nRun with --help for more information.\n", answer.what());
  } catch (const tpcheck::InputError& error) {
    std::fprintf(stderr, "%s: error: %s\n", to_string(error.location).c_str(), error.what());
  } catch (const std::bad_alloc&) {
    std::fputs("error: out of memory\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
  }
  return exit_code(tpcheck::Verdict::Error);
}
