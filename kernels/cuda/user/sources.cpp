#include "kernels/cuda/user/sources.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>

#include "core/parallel.h"
#include "device/source_text.h"
#include "kernels/cuda/user/template_sizes.h"

namespace tpcheck::cuda {
namespace {

constexpr auto kCudaExtensions = std::to_array<std::string_view>({".cu", ".cuh", ".h", ".hpp", ".hh", ".inl"});

// Up to this many instantiations are made at the start, so that every command shares one run of nvcc.
constexpr size_t kFewInstantiations = 32;
constexpr size_t kBatch = 128;
constexpr size_t kMostListed = 20;

std::shared_ptr<const ptx::Module> parse(const Source& source, std::string ptx) {
  if (source.path.extension() == ".ptx") {
    return std::make_shared<const ptx::Module>(std::move(ptx), source.path.lexically_normal().string());
  }
  return parse_compiled(std::move(ptx), "nvcc", source.location);
}

std::optional<Nvcc> compiler_for(const Source& source, const Device::Properties& device) {
  const std::string path = source.path.string();
  require_source_file(source);
  if (std::ranges::count(kCudaExtensions, source.path.extension().string()) > 0) {
    read_source(source.path);  // nvcc would not name a wrong encoding.
    return Nvcc(source, std::filesystem::path(source.location.file).parent_path(), device.architecture,
                device.is_later_device);
  }
  if (source.path.extension() != ".ptx")
    throw InputError(source.location, path + " is not a .cu file, a header, a .ptx file or a .py file");
  if (!source.flags.empty()) throw InputError(source.location, "flags are for nvcc, and a .ptx file is not compiled");
  return std::nullopt;
}

std::string listed(std::vector<std::string> items) {
  if (items.empty()) return "none";
  if (const size_t count = items.size(); count > kMostListed) {
    items.resize(kMostListed);
    items.push_back(fmt::format("and {} more", count - kMostListed));
  }
  return fmt::to_string(fmt::join(items, ", "));
}

}  // namespace

UserKernels::Compiled UserKernels::Unit::compile(const Wanted& wanted) const {
  std::vector<Instantiation> instantiations;
  instantiations.reserve(wanted.size());
  for (const auto& entry : wanted) instantiations.push_back(entry.second);
  CompiledSource made = nvcc ? nvcc->compile(instantiations) : CompiledSource{read_source(source.path)};
  const auto module = parse(source, std::move(made.ptx));
  Compiled result;
  for (KernelDeclaration& declaration : declarations_of(*module, std::move(made.mangled_names)))
    result.kernels.push_back({module, std::move(declaration), source.path.lexically_normal().string()});
  for (size_t i = 0; i < instantiations.size(); ++i) result.entries[instantiations[i].text()] = made.instantiated[i];
  return result;
}

const UserKernels::Compiled* UserKernels::Unit::having(const Wanted& wanted) const {
  const auto found = std::ranges::find_if(compiled, [&](const Compiled& one) {
    return std::ranges::all_of(wanted, [&](const auto& entry) { return one.entries.contains(entry.first); });
  });
  return found == compiled.end() ? nullptr : &*found;
}

UserKernels::UserKernels(const Program& program, const Device::Properties& device) : program_(program) {
  const bool has_templates = std::ranges::any_of(program.launches, &Launch::names_template);
  for (const Source& source : program.sources) {
    if (source.is_triton()) continue;
    Unit& unit = units_.emplace_back(Unit{source, compiler_for(source, device)});
    if (has_templates && unit.nvcc) unit.names = unit.nvcc->kernel_names();
  }
  const std::vector<Sizes> sample = sample_of_sizes(program);
  bool is_whole = true;
  for (Unit& unit : units_) {
    const std::vector<Wanted> all = batches(unit, sample);
    const bool is_few = all.size() == 1 && all[0].size() <= kFewInstantiations;
    if (is_few) unit.compiled.push_back(unit.compile(all[0]));
    is_whole &= is_few;
  }
  if (is_whole) at(program.largest_sizes());
}

std::vector<std::string> UserKernels::names_at(const Sizes& sizes) const {
  std::vector<std::string> names;
  for (const Launch& launch : program_.launches) {
    const bool is_plain = !launch.names_template() && launch.name_values.empty();
    names.push_back(is_plain || launch.runs_at(sizes) ? launch.kernel_at(sizes) : "");
  }
  return names;
}

std::optional<std::pair<const UserKernels::Unit*, Instantiation>> UserKernels::template_for(
    const std::string& name, const Launch& launch) const {
  const size_t open = name.find('<');
  if (open == std::string::npos) return std::nullopt;
  std::string plain = name.substr(0, open);
  std::erase(plain, ' ');
  std::vector<std::pair<const Unit*, std::string>> found;
  for (const Unit& unit : units_) {
    for (const auto& [declared, file] : unit.names) {
      if (ends_with_name(declared, plain)) found.emplace_back(&unit, declared);
    }
  }
  if (found.empty()) return std::nullopt;
  const auto prefer = [&](const auto& is_better) {
    if (std::ranges::any_of(found, is_better)) std::erase_if(found, std::not_fn(is_better));
  };
  // A source may also have it from a header, which may only declare it.
  const auto file_of = [](const auto& one) { return std::filesystem::path(one.first->names.at(one.second)); };
  prefer([&](const auto& one) { return one.second == plain; });
  const auto is_same = [&](const auto& one) { return one.second == found[0].second; };
  if (std::ranges::all_of(found, is_same)) {
    prefer([&](const auto& one) { return file_of(one) == one.first->source.path.lexically_normal(); });
    if (std::ranges::all_of(found, [&](const auto& one) { return file_of(one) == file_of(found[0]); })) found.resize(1);
  }
  if (found.size() > 1) {
    std::vector<std::string> items;
    items.reserve(found.size());
    for (const auto& [unit, declared] : found)
      items.push_back(fmt::format("`{}` in {}", declared, unit->source.path.lexically_normal().string()));
    throw InputError(launch.location, fmt::format("`{}` is ambiguous: it may be {}", plain, listed(items)));
  }
  const auto& [unit, declared] = found[0];
  const size_t colons = declared.rfind("::");
  const bool is_global = colons == std::string::npos;
  return {{unit,
           {is_global ? "" : declared.substr(0, colons),
            declared.substr(is_global ? 0 : colons + 2) + name.substr(open), launch.location}}};
}

UserKernels::Wanted UserKernels::wanted_from(const Unit& unit, const std::vector<std::string>& names) const {
  Wanted wanted;
  for (size_t i = 0; i < names.size(); ++i) {
    const auto found = template_for(names[i], program_.launches[i]);
    if (found && found->first == &unit) wanted.emplace(found->second.text(), found->second);
  }
  return wanted;
}

// What the unit lacks for these sizes. All that one case needs is in one batch.
std::vector<UserKernels::Wanted> UserKernels::batches(const Unit& unit, std::span<const Sizes> all) const {
  std::set<std::vector<std::string>> cases;
  for (const Sizes& sizes : all) cases.insert(names_at(sizes));
  std::vector<Wanted> result;
  for (const std::vector<std::string>& names : cases) {
    Wanted wanted = wanted_from(unit, names);
    if (unit.having(wanted) != nullptr) continue;
    if (result.empty() || result.back().size() >= kBatch) result.emplace_back();
    result.back().merge(wanted);
  }
  return result;
}

void UserKernels::prepare(std::span<const Sizes> all) const {
  const std::scoped_lock lock(mutex_);
  for (Unit& unit : units_) {
    const std::vector<Wanted> wanted = batches(unit, all);
    std::vector<std::optional<Compiled>> made(wanted.size());
    parallel_for(std::ssize(wanted), 1, [&](int64_t i, int64_t) {
      try {
        made[i] = unit.compile(wanted[i]);
      } catch (const InputError&) {
        // The case that needs it will say so.
      }
    });
    for (std::optional<Compiled>& one : made) {
      if (one) unit.compiled.push_back(std::move(*one));
    }
  }
}

const UserKernels::Compiled& UserKernels::compiled_for(Unit& unit, const Sizes& sizes) const {
  const Wanted wanted = wanted_from(unit, names_at(sizes));
  if (const Compiled* known = unit.having(wanted)) return *known;
  Wanted more;
  for (const Sizes& other : neighbourhood(program_, sizes)) more.merge(wanted_from(unit, names_at(other)));
  try {
    return unit.compiled.emplace_back(unit.compile(more));
  } catch (const InputError&) {
    if (more.size() == wanted.size()) throw;
  }
  return unit.compiled.emplace_back(unit.compile(wanted));
}

std::vector<const UserKernel*> UserKernels::at(const Sizes& sizes) const {
  const std::vector<std::string> names = names_at(sizes);
  const std::scoped_lock lock(mutex_);
  if (const auto found = known_.find(names); found != known_.end()) return found->second;
  std::vector<const Compiled*> modules;
  modules.reserve(units_.size());
  for (Unit& unit : units_) modules.push_back(&compiled_for(unit, sizes));
  std::vector<const UserKernel*> kernels;
  kernels.reserve(names.size());
  for (size_t i = 0; i < names.size(); ++i)
    kernels.push_back(program_.launches[i].triton || (names[i].empty() && !program_.launches[i].kernel.empty())
                          ? nullptr
                          : &find(names[i], program_.launches[i], modules));
  return known_[names] = std::move(kernels);
}

const UserKernel& UserKernels::find(const std::string& name, const Launch& launch,
                                    const std::vector<const Compiled*>& modules) const {
  if (units_.empty())
    throw InputError(launch.location, fmt::format("a Triton kernel is launched as {}[GRID](ARGUMENTS)", name));
  const auto instantiated = template_for(name, launch);
  std::vector<const UserKernel*> all;
  std::vector<const UserKernel*> answering;
  std::vector<const UserKernel*> exact;
  for (size_t i = 0; i < modules.size(); ++i) {
    const bool is_home = instantiated && instantiated->first == &units_[i];
    const std::string entry = is_home ? modules[i]->entries.at(instantiated->second.text()) : "";
    for (const UserKernel& kernel : modules[i]->kernels) {
      if (kernel.declaration.entry == entry) return kernel;
      all.push_back(&kernel);
      if (instantiated) continue;
      if (kernel.declaration.answers_to(name)) answering.push_back(&kernel);
      if (kernel.declaration.name == name) exact.push_back(&kernel);
    }
  }
  if (exact.size() == 1) return *exact[0];
  if (answering.size() == 1) return *answering[0];
  if (instantiated)
    throw InputError(launch.location, fmt::format("`{}` is only declared: name the source that defines it", name));

  std::vector<std::string> items;
  for (const UserKernel* kernel : answering.empty() ? all : answering) {
    const std::string entry = answering.empty() ? "" : fmt::format(" (launch it as {})", kernel->declaration.entry);
    items.push_back(fmt::format("`{}` in {}{}", kernel->declaration.text(), kernel->file, entry));
  }
  if (!answering.empty())
    throw InputError(launch.location, fmt::format("`{}` is ambiguous: it may be {}", name, listed(items)));
  for (const Unit& unit : units_) {
    for (const auto& entry : unit.nvcc ? unit.nvcc->kernel_names() : unit.names) {
      const std::string& declared = entry.first;
      if (ends_with_name(declared, name))
        throw InputError(launch.location, fmt::format(R"(`{0}` is a template: write "{0}<ARGUMENTS>")", name));
      if (std::ranges::none_of(all, [&](const UserKernel* kernel) { return kernel->declaration.answers_to(declared); }))
        items.push_back(fmt::format("the template `{}`", declared));
    }
  }
  throw InputError(launch.location, fmt::format("there is no kernel `{}`; the sources have {}", name, listed(items)));
}

}  // namespace tpcheck::cuda
