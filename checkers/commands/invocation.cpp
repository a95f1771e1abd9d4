#include "checkers/commands/invocation.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "checkers/commands/saved_cases.h"
#include "checkers/report/baseline.h"
#include "core/files.h"
#include "program/launch.h"

namespace tpcheck {

ProgramReport Invocation::with_program(const std::filesystem::path& path,
                                       const std::function<void(const Program&, ProgramReport&)>& job) {
  return with_report(path, [&](ProgramReport& report) {
    Program program = load_program(path, options.parsing);
    if (options.kernel) program.launches.clear();
    for (const Dim& dim : program.dims) seen_dims_.insert(dim.name);
    report.notes = program.notes;
    job(program, report);
  });
}

ProgramReport Invocation::with_report(const std::filesystem::path& path,
                                      const std::function<void(ProgramReport&)>& job) {
  ProgramReport report = {.path = path.string()};
  try {
    job(report);
    if (options.baseline) options.baseline->compare(report);
  } catch (const InputError& error) {
    report = error_report(report.path, error);
  } catch (const Unsupported& error) {
    report.findings.push_back(unsupported(error));
  } catch (const std::bad_alloc&) {
    report.findings.push_back(unsupported({{report.path}, "out of memory; pass smaller sizes with --dim"}));
  } catch (const std::exception& error) {
    report.findings.push_back(unsupported({{report.path}, fmt::format("a fault in tpcheck itself: {}", error.what())}));
  }
  if (const auto error = std::exchange(save_error_, std::nullopt)) {
    report.bad_input = true;
    report.findings.push_back(error_report(report.path, *error).findings[0]);
  }
  options.on_report(report);
  return report;
}

std::string Invocation::save(const Program& program, const Case& input, const std::string& label) {
  return save_by([&](const std::filesystem::path& path) { write_case(program, input, path); }, program, label);
}

std::string Invocation::save_copy(const Program& program, std::string_view contents, const std::string& label) {
  return save_by([&](const std::filesystem::path& path) { write_file(path, contents); }, program, label);
}

std::string Invocation::save_by(const std::function<void(const std::filesystem::path&)>& write, const Program& program,
                                const std::string& label) {
  if (!options.saves_cases) return "";
  const std::string stem = options.parsing.text ? "program" : program.path.stem().string();
  const auto name = [&](int number) {
    const std::string suffix = label.empty() ? std::to_string(number)
                               : number == 1 ? label
                                             : fmt::format("{}-{}", label, number);
    return options.out / fmt::format("{}-{}.safetensors", stem, suffix);
  };
  try {
    return add_file(name, write).string();
  } catch (const InputError& error) {
    save_error_ = error;
    return "";
  }
}

void Invocation::keep(const Program& program, Finding& finding, ProgramReport& report) {
  if (!options.keeps_cases || finding.case_path.empty()) return;
  try {
    if (const std::string kept = keep_case(program, finding, options, report); !kept.empty())
      finding.details.emplace_back("saved", kept);
  } catch (const InputError& error) {
    save_error_ = error;
  }
}

QuerySink Invocation::query_sink(const Program& program) {
  if (!options.smt) return {};
  return [this, &program](std::string label, const std::string& script) {
    std::ranges::replace_if(
        label, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; }, '-');
    write_file(*options.smt / fmt::format("{}-{:04}-{}.smt2", program.path.stem().string(), ++queries_, label), script);
  };
}

void Invocation::require_dims_used() const {
  for (const auto& entry : options.parsing.dims) {
    if (!seen_dims_.contains(entry.first))
      throw InputError({}, fmt::format("--dim {0}: there is no dim `{0}`", entry.first));
  }
}

ProgramReport error_report(const std::string& path, const InputError& error) {
  return {.path = path,
          .bad_input = true,
          .findings = {{.kind = FindingKind::Invalid, .message = error.what(), .source = error.location}}};
}

Finding unsupported(const Unsupported& error, const std::string& target) {
  return {.kind = FindingKind::Unsupported, .message = error.what(), .source = error.location, .target = target};
}

void refuse_to_overwrite(const std::filesystem::path& written, const std::vector<std::filesystem::path>& read) {
  for (const std::filesystem::path& kept : read) {
    if (std::error_code ignored; std::filesystem::equivalent(kept, written, ignored))
      throw InputError({written.string()}, "this would overwrite a file that the run reads");
  }
}

std::string describe_sizes(const Program& program, const Sizes& sizes) {
  std::vector<std::string> parts;
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (program.dims[i].count() > 1) parts.push_back(fmt::format("{} = {}", program.dims[i].name, sizes[i]));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace tpcheck
