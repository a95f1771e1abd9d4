#include <fmt/core.h>

#include <algorithm>
#include <boost/algorithm/string.hpp>
#include <map>
#include <set>
#include <sstream>

#include "checkers/commands/init/outline.h"

namespace tpcheck {
namespace {

using Kind = Outline::Parameter::Kind;

// How a kernel's body accesses memory through each parameter: the instructions, such as "ld.global.f32". An address is
// followed forward through moves and additions.
std::map<std::string, std::set<std::string>> accesses_of(const std::string& ptx, const std::string& entry) {
  std::map<std::string, std::set<std::string>> accesses;
  std::map<std::string, std::string> origins;  // Of registers.
  bool is_inside = false;
  std::istringstream lines(ptx);
  for (std::string line; std::getline(lines, line);) {
    std::vector<std::string> words;
    boost::split(words, line.erase(std::min(line.find("//"), line.size())), boost::is_any_of(" \t,;(){}]+"));
    std::erase_if(words, [](const std::string& word) { return word.empty() || word[0] == '@'; });
    if (std::ranges::count(words, ".entry") > 0) is_inside = std::ranges::count(words, entry) > 0;
    if (!is_inside || words.size() < 3) continue;
    const std::string opcode = words[0].substr(0, words[0].find('.'));
    bool is_first_address = true;
    for (size_t i = 1; i < words.size(); ++i) {
      if (!words[i].starts_with('[')) continue;
      const std::string base = words[i] == "[" && i + 1 < words.size() ? words[i + 1] : words[i].substr(1);
      if (words[0].starts_with("ld.param")) {
        if (words[0].ends_with("64")) origins[words[1]] = base;
      } else if (origins.contains(base)) {
        accesses[origins[base]].insert(opcode == "cp" ? is_first_address ? "st" : "ld" : words[0]);
      }
      is_first_address = false;
    }
    if (opcode != "mov" && opcode != "add" && opcode != "cvta" && opcode != "mad" && opcode != "selp") continue;
    const auto source = std::find_if(words.begin() + (opcode == "mad" ? std::ssize(words) - 1 : 2), words.end(),
                                     [&](const std::string& word) { return origins.contains(word); });
    const bool is_wide = words[0].ends_with("64") || words[0].starts_with("mad.wide");
    if (source != words.end() && is_wide) origins[words[1]] = origins[*source];
  }
  return accesses;
}

Outline::Parameter pointer_with(std::string name, const std::set<std::string>& accesses) {
  Outline::Parameter parameter = {
      .name = std::move(name), .kind = Kind::Read, .remark = "PTX does not declare its type"};
  for (const std::string& access : accesses) {
    if (!access.starts_with("ld") && access.find(".load") == std::string::npos) parameter.kind = Kind::Written;
    if (const std::string type = access.substr(access.rfind('.') + 1); scalar_named(type)) parameter.type = type;
  }
  return parameter;
}

Outline::Parameter from_ptx(std::string name, const ParameterType& type, const std::set<std::string>& accesses) {
  if (type.kind == ParameterType::Kind::Pointer || (type.may_be_pointer && !accesses.empty()))
    return pointer_with(std::move(name), accesses);
  switch (type.kind) {
    case ParameterType::Kind::Float: return {std::move(name), Kind::Real, std::string(name_of(type.format))};
    case ParameterType::Kind::Bits:
      return {std::move(name), Kind::Real, "", "", fmt::format("PTX says only `{}`", type.spelling)};
    case ParameterType::Kind::Struct:
      return {std::move(name), Kind::Other, "", "{" + kTodo + "}", fmt::format("a struct of {} bytes", type.bytes)};
    default: return {std::move(name), Kind::Integer, fmt::format("i{}", 8 * type.bytes)};
  }
}

Outline::Parameter from_cpp(std::string name, const ParameterType& type) {
  const std::string pointee = type.spelling.substr(0, type.spelling.find('*'));
  const auto pointers = static_cast<int>(std::ranges::count(type.spelling, '*'));
  const std::string plain = boost::erase_all_copy(boost::erase_all_copy(pointee, " const"), " volatile");
  return parameter_of_type(std::move(name), plain, pointers, pointee.find(" const") != std::string::npos);
}

}  // namespace

std::vector<Outline> outline_ptx(const ptx::Module& module, std::vector<std::string> mangled_names) {
  const std::vector<KernelDeclaration> declarations = declarations_of(module, std::move(mangled_names));
  std::vector<Outline> outlines;
  for (size_t k = 0; k < declarations.size(); ++k) {
    const KernelDeclaration& kernel = declarations[k];
    const bool is_plain = kernel.name.find_first_of("<(") == std::string::npos &&
                          std::ranges::count(declarations, kernel.name, &KernelDeclaration::name) == 1;
    Outline& outline = outlines.emplace_back(Outline{is_plain ? kernel.name : kernel.entry});
    auto accesses = accesses_of(module.text(), kernel.entry);
    for (size_t i = 0; i < kernel.parameters.size(); ++i) {
      const std::string& declared = module.kernels()[k].parameters[i].name;
      // Compilers number the parameters, and people name them.
      std::string name = declared.starts_with(kernel.entry + "_param_") ? fmt::format("param_{}", i) : declared;
      const ParameterType& type = kernel.parameters[i];
      outline.parameters.push_back(type.spelling.starts_with('.') ? from_ptx(std::move(name), type, accesses[declared])
                                                                  : from_cpp(std::move(name), type));
    }
  }
  return outlines;
}

}  // namespace tpcheck
