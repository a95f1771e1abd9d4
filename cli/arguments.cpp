#include "cli/arguments.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <charconv>

#include "checkers/report/baseline.h"

namespace tpcheck {
namespace {

constexpr double kMostSeconds = 1e9;

// With what is read only once all the words are known.
struct Parsed : CommandLine {
  std::string baseline;
  double slack = 0;
};

// The errors of these readers lack the option's name, which `option_adder` or CLI11's `each` puts before them.
template <class Integer>
Integer whole_number(std::string_view text, const std::string& expected) {
  Integer value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end())
    throw CLI::ValidationError(fmt::format("expected {}, not `{}`", expected, text));
  return value;
}

void add_dim(const std::string& text, CommandLine& arguments) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos) throw CLI::ValidationError(fmt::format("expected NAME=N, not `{}`", text));
  arguments.options.parsing.dims[text.substr(0, equals)] =
      whole_number<int64_t>(std::string_view(text).substr(equals + 1), "a whole number");
}

double seconds_in(const std::string& text) {
  const std::map<std::string_view, double> units = {{"", 1},   {"ms", 1e-3}, {"s", 1},
                                                    {"m", 60}, {"min", 60},  {"h", 3600}};
  double count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  const auto unit = units.find(end);
  if (error != std::errc() || unit == units.end() || !(count > 0))
    throw CLI::ValidationError(fmt::format("expected a time such as 90s, 10m or 2h, not `{}`", text));
  return std::min(count * unit->second, kMostSeconds);
}

double amount_in(const std::string& text, bool takes_percent) {
  double amount = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), amount);
  const bool is_percent = takes_percent && std::string_view(end) == "%";
  if (error != std::errc() || (*end != 0 && !is_percent) || !(amount >= 0) || std::isinf(amount))
    throw CLI::ValidationError(fmt::format("expected a number from 0, such as 0.01, not `{}`", text));
  return is_percent ? amount / 100 : amount;
}

// Counting from 0 and from 1 both cover every shard.
void set_shard(const std::string& text, FuzzOptions& fuzzing) {
  const size_t slash = text.find('/');
  const CLI::ValidationError refusal(fmt::format("expected I/N with I at most N, as in 2/8, not `{}`", text));
  if (slash == std::string::npos) throw CLI::ValidationError(refusal);
  const auto shard = whole_number<int32_t>(text.substr(0, slash), "a whole number");
  fuzzing.shards = whole_number<int32_t>(text.substr(slash + 1), "a whole number");
  if (fuzzing.shards < 1 || shard < 0 || shard > fuzzing.shards) throw CLI::ValidationError(refusal);
  fuzzing.shard = shard % fuzzing.shards;
}

auto option_adder(CLI::App& command) {
  return [&command](const char* flag, const char* kind, const char* help,
                    const std::function<void(const std::string&)>& take) {
    const auto take_or_refuse = [flag, take](const std::string& text) {
      try {
        take(text);
      } catch (const CLI::ValidationError& error) {
        throw CLI::ValidationError(flag, error.what());
      }
    };
    return command.add_option_function<std::string>(flag, take_or_refuse, help)->type_name(kind);
  };
}

void add_fuzz_options(CLI::App& command, FuzzOptions& fuzzing) {
  const auto add = option_adder(command);
  add("--cases", "N", "Stop after this many new cases for each program and target", [&](const std::string& text) {
    fuzzing.cases = whole_number<uint32_t>(text, "a whole number from 0");
    fuzzing.seconds = kMostSeconds;
  });
  add("--time", "T", "For all programs together, as 90s, 10m or 2h (default 60s, or no limit with --cases)",
      [&](const std::string& text) { fuzzing.seconds = seconds_in(text); });
  add("--shard", "I/N", "Run part I of a campaign in N parts",
      [&](const std::string& text) { set_shard(text, fuzzing); });
}

// For the commands that read a program.
void add_program_options(CLI::App& command, Command which, CommandLine& arguments) {
  Options& options = arguments.options;
  const auto add_each = [&](const std::string& flag, const std::string& kind, const std::string& help,
                            const std::function<void(std::string)>& take) {
    command.add_option(flag)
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
      .add_option_function<std::string>(
          "--state", [&](const std::string& type) { options.parsing.state = scalar_named(type); },
          "The type of each state that accumulates")
      ->type_name("f32|bf16")
      ->check(CLI::IsMember({"f32", "bf16"}).description(""));
  command
      .add_option_function<std::string>(
          "--record", [&](const std::string&) { options.parsing.half_record = true; }, "Put params through f16 and i16")
      ->type_name("half")
      ->check(CLI::IsMember({"half"}).description(""));
  add_each("--seed", "N", "Seed of the random inputs (default 0)",
           [&](const std::string& text) { options.seed = whole_number<uint64_t>(text, "a whole number from 0"); });
  if (which == Command::Tensors) return;
  add_each("--out", "DIR", "Folder for saved cases (default tpcheck-out)",
           [&](const std::string& text) { options.out = text; });
  if (which != Command::Compare)
    command.add_flag("--verbose", options.verbose, "List what each launch reads and writes");
}

CLI::App* add_command(CLI::App& app, Command which, const std::string& name, const std::string& job,
                      Parsed& arguments) {
  CLI::App* command = app.add_subcommand(name, job)->callback([&arguments, which] { arguments.command = which; });
  if (which != Command::Init) add_program_options(*command, which, arguments);
  command->add_option("--threads", arguments.threads, "Threads to use (default: every core)")
      ->type_name("N")
      ->check(CLI::Range(1, 4096).description(""));
  const auto add_report = [&](const char* flag, std::string& path, const char* help) {
    command->add_option(flag, path, help)->type_name("FILE")->check(refuse_as_report);
  };
  add_report("--json", arguments.reports.json, "Write the report as JSON too; - for standard output");
  add_report("--junit", arguments.reports.junit, "The same as JUnit XML");
  add_report("--sarif", arguments.reports.sarif, "The same as SARIF 2.1.0");
  add_report("--markdown", arguments.reports.markdown, "The same as a summary in Markdown");
  if (which == Command::Audit) add_report("--html", arguments.reports.html, "The same as one page with plots");
  if (which == Command::Run || which == Command::Tensors || which == Command::Init) return command;
  CLI::Option* baseline = command
                              ->add_option("--baseline", arguments.baseline,
                                           "Fail if a bound or a measured error is above that in this report of --json")
                              ->type_name("FILE")
                              ->check(CLI::ExistingFile.description(""));
  const auto add = option_adder(*command);
  add("--slack", "X", "How far above, as 5% or 0.05", [&](const std::string& text) {
    arguments.slack = amount_in(text, true);
  })->needs(baseline);
  return command;
}

void add_audit_options(CLI::App& command, CommandLine& arguments) {
  AuditOptions& auditing = arguments.options.auditing;
  command.add_option("path", arguments.program, "A GGUF or safetensors checkpoint, its folder, or a .tp file")
      ->required();
  const auto add = option_adder(command);
  add("--against", "ORIGINAL", "The checkpoint that this one was made from",
      [&](const std::string& text) { auditing.against = text; });
  add("--tokens", "FILE", "The token ids to run", [&](const std::string& text) { auditing.tokens = text; });
  add("--weights", "TYPE", "Run the model as if converted to this type",
      [&](const std::string& text) { auditing.weights = text; });
  add("--budget", "X", "A limit on a model's mean KL divergence, or on a program's measured error",
      [&](const std::string& text) { auditing.budget = amount_in(text, false); });
  add("--ranges", "FILE", "Write the activations' ranges as declarations",
      [&](const std::string& text) { auditing.ranges = text; });
  add("--logits", "FILE", "Write the kernels' and the reference's logits, as safetensors",
      [&](const std::string& text) { auditing.logits = text; });
  command.add_flag_callback(
      "--no-model", [&] { auditing.runs_model = false; }, "Audit the weights alone");
}

// As a shell would need it.
std::string command_line(const std::vector<std::string>& words) {
  std::string line = "tpcheck";
  for (const std::string& word : words) {
    const auto is_plain = [](unsigned char c) {
      return std::isalnum(c) != 0 || std::string_view("%+,-./:=@_").find(static_cast<char>(c)) != std::string::npos;
    };
    line += !word.empty() && std::ranges::all_of(word, is_plain)
                ? " " + word
                : " '" + boost::replace_all_copy(word, "'", R"('\'')") + "'";
  }
  return line;
}

void add_case_files(CLI::App& command, const char* outputs_help, CommandLine& arguments) {
  command.add_option("program", arguments.program, "A .tp file")->required();
  const auto add = option_adder(command);
  add("--inputs", "FILE", "A case (default: the program's data)",
      [&](const std::string& text) { arguments.inputs = text; });
  add("--outputs", "FILE", outputs_help, [&](const std::string& text) {
    arguments.outputs = text;
  })->required(!arguments.outputs);
}

void require_files_apart(const Parsed& arguments) {
  const Options& options = arguments.options;
  std::vector<std::filesystem::path> named = arguments.paths;
  named.insert(named.end(), {arguments.program, arguments.baseline});
  for (const auto& path :
       {options.auditing.against, options.auditing.tokens, options.parsing.checkpoint, options.only_case})
    named.push_back(path.value_or(""));
  for (const auto& place : {arguments.inputs, arguments.outputs}) {
    if (place) named.push_back(path_of(*place));
  }
  arguments.reports.require_apart({options.auditing.ranges.value_or(""), options.auditing.logits.value_or("")}, named);
}

// A word processor turns `--` into a dash, and the option would be taken for a file.
void refuse_pasted_option(const std::string& word) {
  std::error_code ignored;
  for (const char* dash : {"\u2013", "\u2014", "\u2212"}) {
    if (word.starts_with(dash) && !std::filesystem::exists(word, ignored))
      throw CLI::ValidationError(word, "this begins with a Unicode dash: an option begins with `--`");
  }
}

}  // namespace

CommandLine parse_arguments(const std::vector<std::string>& words, CommandLine given) {
  Parsed arguments = {std::move(given)};
  CLI::App app("Checks low-precision kernels against a high-precision reference, with derived tolerances.", "tpcheck");
  app.set_version_flag("--version", fmt::format("tpcheck {}", version()));
  app.footer("Exit codes: 0 pass, 1 fail, 2 bad usage or input, 3 undecided.");
  app.require_subcommand(0, 1);
  CLI::App* checking = add_command(app, Command::Check, "check",
                                   "The CI gate: proofs, measures, saved cases and generated cases", arguments);
  CLI::App* proving = add_command(app, Command::Prove, "prove",
                                  "Prove each output's range and error, and find the worst input", arguments);
  CLI::App* fuzzing =
      add_command(app, Command::Fuzz, "fuzz", "Check, and then search for a failing case and shrink it", arguments);
  CLI::App* running = add_command(
      app, Command::Run, "run", "Run one case on one target, unjudged; --target reference writes the ideal", arguments);
  CLI::App* comparing =
      add_command(app, Command::Compare, "compare", "Judge outputs that were computed elsewhere", arguments);
  CLI::App* auditing =
      add_command(app, Command::Audit, "audit", "Report what a checkpoint's or a program's precision costs", arguments);
  add_audit_options(*auditing, arguments);
  CLI::App* listing =
      add_command(app, Command::Tensors, "tensors", "Print a program's tensors as JSON declarations", arguments);
  listing->add_option("program", arguments.program, "A .tp file")->required();
  CLI::App* drafting =
      add_command(app, Command::Init, "init", "Print a draft of a program for a file's kernels", arguments);
  drafting->add_option("file", arguments.program, "A .cu, .ptx or Triton .py file")->required();
  drafting->add_option("--kernel", arguments.kernels, "Draft only this kernel; repeatable")
      ->type_name("NAME")
      ->allow_extra_args(false);
  for (CLI::App* command : {checking, proving, fuzzing}) {
    command->add_option("paths", arguments.paths, ".tp files, or folders of them")->required();
    const auto add = option_adder(*command);
    add("--smt", "DIR", "Write each query to Z3 into this folder, as SMT-LIB",
        [&](const std::string& text) { arguments.options.smt = text; });
  }
  for (CLI::App* command : {checking, fuzzing})
    command->add_flag("--save", arguments.options.keeps_cases, "Add each failing case to NAME.cases beside NAME.tp");
  option_adder (*checking)("--case", "FILE", "Replay this case, and prove nothing",
                           [&](const std::string& text) { arguments.options.only_case = text; });
  add_fuzz_options(*fuzzing, arguments.options.fuzzing);
  proving->add_flag_callback(
      "--no-search", [&] { arguments.options.searches = false; }, "Prove the bounds, and run no case");
  add_case_files(*running, "The safetensors file to write", arguments);
  add_case_files(*comparing, "The safetensors file to judge", arguments);
  try {
    for (const std::string& word : words) refuse_pasted_option(word);
    app.parse(std::vector(words.rbegin(), words.rend()));
    if (app.get_subcommands().empty())
      throw CLI::RequiredError("A command (check, prove, fuzz, run, compare, audit, tensors or init)");
  } catch (const CLI::ParseError& error) {
    std::ostringstream answer;
    const bool is_bad = app.exit(error, answer, answer) != 0;
    throw NoCommand(is_bad ? error.what() : answer.str(), is_bad);
  }
  arguments.options.auditing.command = command_line(words);
  require_files_apart(arguments);
  if (!arguments.baseline.empty())
    arguments.options.baseline = std::make_shared<Baseline>(arguments.baseline, arguments.slack);
  return arguments;
}

}  // namespace tpcheck
