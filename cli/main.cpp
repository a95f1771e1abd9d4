#include <fmt/core.h>
#include <tbb/global_control.h>
#include <tbb/info.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <csignal>

#include "checkers/commands/commands.h"
#include "cli/progress.h"
#include "core/files.h"
#include "core/memory.h"

namespace tpcheck {
namespace {

struct Arguments {
  Options options;
  std::vector<std::filesystem::path> paths;
  std::filesystem::path program;
  std::optional<std::filesystem::path> inputs;
  std::filesystem::path outputs;
  std::string json;
  int threads = tbb::info::default_concurrency();
};

template <class Integer>
Integer whole_number(std::string_view text, const std::string& option, const std::string& expected) {
  Integer value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end())
    throw CLI::ValidationError(option, fmt::format("expected {}, not `{}`", expected, text));
  return value;
}

void add_dim(const std::string& text, Arguments& arguments) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos) throw CLI::ValidationError("--dim", fmt::format("expected NAME=N, not `{}`", text));
  arguments.options.parsing.dims[text.substr(0, equals)] =
      whole_number<int64_t>(std::string_view(text).substr(equals + 1), "--dim", "a whole number");
}

std::atomic<bool> interrupted = false;

// The first interrupt asks for the report so far, and a second ends the process.
void stop_on_interrupt(Options& options) {
  options.stop = &interrupted;
  struct sigaction action = {};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = SA_RESTART | SA_RESETHAND;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

double seconds_in(const std::string& text) {
  constexpr double kLongest = 1e9;
  const std::map<std::string_view, double> units = {{"", 1},   {"ms", 1e-3}, {"s", 1},
                                                    {"m", 60}, {"min", 60},  {"h", 3600}};
  double count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  const auto unit = units.find(end);
  if (error != std::errc() || unit == units.end() || !(count > 0))
    throw CLI::ValidationError("--time", fmt::format("expected a time such as 90s, 10m or 2h, not `{}`", text));
  return std::min(count * unit->second, kLongest);
}

// Counting from 0 and from 1 both cover every shard.
void set_shard(const std::string& text, FuzzOptions& fuzzing) {
  const size_t slash = text.find('/');
  const CLI::ValidationError refusal("--shard",
                                     fmt::format("expected I/N with I at most N, as in 2/8, not `{}`", text));
  if (slash == std::string::npos) throw CLI::ValidationError(refusal);
  const auto shard = whole_number<int32_t>(text.substr(0, slash), "--shard", "a whole number");
  fuzzing.shards = whole_number<int32_t>(text.substr(slash + 1), "--shard", "a whole number");
  if (fuzzing.shards < 1 || shard < 0 || shard > fuzzing.shards) throw CLI::ValidationError(refusal);
  fuzzing.shard = shard % fuzzing.shards;
}

void add_fuzz_options(CLI::App& command, FuzzOptions& fuzzing) {
  const auto add = [&](const char* flag, const char* kind, const char* help,
                       const std::function<void(const std::string&)>& take) {
    command.add_option_function<std::string>(flag, take, help)->type_name(kind);
  };
  add("--cases", "N", "Stop after this many new cases for each program and target", [&](const std::string& text) {
    fuzzing.cases = whole_number<uint32_t>(text, "--cases", "a whole number from 0");
    fuzzing.seconds = seconds_in("inf");
  });
  add("--time", "T", "For all programs together, as 90s, 10m or 2h (default 60s, or no limit with --cases)",
      [&](const std::string& text) { fuzzing.seconds = seconds_in(text); });
  add("--shard", "I/N", "Run part I of a campaign in N parts",
      [&](const std::string& text) { set_shard(text, fuzzing); });
}

// A slip such as `check --json a.tp b.tp` must not overwrite a program.
std::string refuse_as_report(const std::string& path) {
  const std::filesystem::path extension = std::filesystem::path(path).extension();
  const bool is_input = extension == ".tp" || extension == ".cu" || extension == ".ptx" ||
                        extension == ".safetensors" || extension == ".gguf" || path.ends_with(".index.json");
  return path.empty() || is_input ? fmt::format("`{}` is no name for a report", path) : "";
}

CLI::App* add_command(CLI::App& app, const std::string& name, const std::string& job, Arguments& arguments) {
  Options& options = arguments.options;
  CLI::App* command = app.add_subcommand(name, job);
  const auto add_each = [&](const std::string& flag, const std::string& kind, const std::string& help,
                            const std::function<void(std::string)>& take) {
    command->add_option(flag)
        ->description(help)
        ->type_name(kind)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
        ->each(take);
  };
  add_each("--target", "T", "sm_80, sm_89, sm_90, gpu, rdu or 'rdu(chips = N)', in place of the program's; repeatable",
           [&](const std::string& text) { options.targets.push_back(text); });
  add_each("--dim", "NAME=N", "Fix a dim's size; repeatable",
           [&](const std::string& text) { add_dim(text, arguments); });
  add_each("--checkpoint", "FILE", "The GGUF or safetensors file that `load` and `rows` read",
           [&](const std::string& text) { options.parsing.checkpoint = text; });
  command
      ->add_option_function<std::string>(
          "--state", [&](const std::string& type) { options.parsing.state = scalar_named(type); },
          "The type of each state that accumulates")
      ->type_name("f32|bf16")
      ->check(CLI::IsMember({"f32", "bf16"}).description(""));
  command
      ->add_option_function<std::string>(
          "--record", [&](const std::string&) { options.parsing.half_record = true; }, "Put params through f16 and i16")
      ->type_name("half")
      ->check(CLI::IsMember({"half"}).description(""));
  command->add_flag("--verbose", options.verbose, "List what each launch reads and writes");
  add_each("--seed", "N", "Seed of the random inputs (default 0)", [&](const std::string& text) {
    options.seed = whole_number<uint64_t>(text, "--seed", "a whole number from 0");
  });
  add_each("--out", "DIR", "Folder for saved cases (default tpcheck-out)",
           [&](const std::string& text) { options.out = text; });
  command->add_option("--threads", arguments.threads, "Threads to use (default: every core)")
      ->type_name("N")
      ->check(CLI::Range(1, 4096).description(""));
  command->add_option("--json", arguments.json, "Write the report as JSON too; - for standard output")
      ->type_name("FILE")
      ->check(refuse_as_report);
  return command;
}

void add_case_files(CLI::App& command, const std::string& outputs_help, Arguments& arguments) {
  command.add_option("program", arguments.program, "A .tp file")->required();
  command
      .add_option_function<std::string>(
          "--inputs", [&](const std::string& text) { arguments.inputs = text; }, "A case (default: the program's data)")
      ->type_name("FILE");
  command.add_option("--outputs", arguments.outputs, outputs_help)->type_name("FILE")->required();
}

void print_summary(const std::vector<ProgramReport>& reports, std::FILE* stream) {
  std::map<Verdict, int> counts;
  for (const ProgramReport& report : reports) ++counts[report.verdict()];
  std::string text;
  for (const auto& [verdict, count] : counts)
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", count, name_of(verdict));
  fmt::print(stream, "{} programs: {}\n", reports.size(), text);
}

int run_command_line(int argc, char** argv) {
  Arguments arguments;
  CLI::App app("Checks low-precision kernels against a high-precision reference, with derived tolerances.", "tpcheck");
  app.set_version_flag("--version", "tpcheck " TPCHECK_VERSION);
  app.footer("Exit codes: 0 pass, 1 fail, 2 bad usage or input, 3 undecided.");
  app.require_subcommand(0, 1);
  CLI::App* checking =
      add_command(app, "check", "The CI gate: proofs, measures, saved cases and generated cases", arguments);
  CLI::App* proving =
      add_command(app, "prove", "Prove each output's range and error, and find the worst input", arguments);
  CLI::App* fuzzing = add_command(app, "fuzz", "Check, and then search for a failing case and shrink it", arguments);
  CLI::App* running =
      add_command(app, "run", "Run one case on one target, unjudged; --target reference writes the ideal", arguments);
  CLI::App* comparing = add_command(app, "compare", "Judge outputs that were computed elsewhere", arguments);
  CLI::App* listing = add_command(app, "tensors", "Print a program's tensors as JSON declarations", arguments);
  listing->add_option("program", arguments.program, "A .tp file")->required();
  for (CLI::App* command : {checking, proving, fuzzing}) {
    command->add_option("paths", arguments.paths, ".tp files, or folders of them")->required();
    command
        ->add_option_function<std::string>(
            "--smt", [&](const std::string& text) { arguments.options.smt = text; },
            "Write each query to Z3 into this folder, as SMT-LIB")
        ->type_name("DIR");
  }
  for (CLI::App* command : {checking, fuzzing})
    command->add_flag("--save", arguments.options.keeps_cases, "Add each failing case to NAME.cases beside NAME.tp");
  add_fuzz_options(*fuzzing, arguments.options.fuzzing);
  proving->add_flag_callback(
      "--no-search", [&] { arguments.options.searches = false; }, "Prove the bounds, and run no case");
  add_case_files(*running, "The safetensors file to write", arguments);
  add_case_files(*comparing, "The safetensors file to judge", arguments);
  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty())
      throw CLI::RequiredError("A command (check, prove, fuzz, run, compare or tensors)");
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : exit_code(Verdict::Error);
  }

  const tbb::global_control threads(tbb::global_control::max_allowed_parallelism, arguments.threads);
  std::FILE* stream = arguments.json == "-" || *listing ? stderr : stdout;
  Options& options = arguments.options;
  options.on_progress = *fuzzing ? show_or_log_progress : show_progress;
  if (*fuzzing) stop_on_interrupt(options);
  options.on_report = [&](const ProgramReport& report) {
    show_progress("");
    if (*listing && report.verdict() == Verdict::Pass && report.notes.empty()) return;
    fmt::print(report.bad_input ? stderr : stream, "{}", to_text(report));
    std::fflush(stream);
  };
  const auto list = [&] {
    auto [declarations, report] = tensors(arguments.program, options);
    if (arguments.json != "-") fmt::print("{}", declarations);
    return std::move(report);
  };
  const std::vector<ProgramReport> reports =
      *checking  ? check(arguments.paths, options)
      : *fuzzing ? fuzz(arguments.paths, options)
      : *proving ? prove(arguments.paths, options)
      : *listing
          ? std::vector{list()}
          : std::vector{(*running ? run : compare)(arguments.program, arguments.inputs, arguments.outputs, options)};
  if (reports.size() > 1) print_summary(reports, stream);
  if (arguments.json == "-") {
    fmt::print("{}", to_json(reports));
  } else if (!arguments.json.empty()) {
    write_file(arguments.json, to_json(reports));
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    throw InputError({"standard output"}, "cannot write the report");
  return exit_code(verdict_of(reports));
}

}  // namespace
}  // namespace tpcheck

int main(int argc, char** argv) {
  tpcheck::keep_freed_memory();
  try {
    return tpcheck::run_command_line(argc, argv);
  } catch (const tpcheck::InputError& error) {
    std::fprintf(stderr, "%s: error: %s\n", to_string(error.location).c_str(), error.what());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
  }
  return exit_code(tpcheck::Verdict::Error);
}
