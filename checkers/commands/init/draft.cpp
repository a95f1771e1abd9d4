#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <map>
#include <regex>
#include <set>

#include "checkers/commands/init/outline.h"
#include "program/names.h"

namespace tpcheck {
namespace {

using Parameter = Outline::Parameter;
using Kind = Parameter::Kind;

constexpr size_t kWidth = 116;

bool is_stride(const std::string& name) { return mentions(name, R"(stride|pitch|^ld[a-z]?$|^ld_|^nb\d+$|^s\d+$)"); }

bool is_size(const Parameter& parameter) {
  return parameter.kind == Kind::Integer && !parameter.is_constant && !is_stride(parameter.name) &&
         !mentions(parameter.name,
                   "(^|_)(seed|offset|index|idx|id|mode|flags?|kind|type|start|pos|position|step|shift)(_|$)");
}

bool is_valid_name(const std::string& name) {
  try {
    check_new_name({Token::Kind::Name, name});
  } catch (const InputError&) {
    return false;
  }
  return name != kTodo && name != "_";
}

// Breaks at commas.
std::string call_text(const std::string& head, const std::vector<std::string>& arguments) {
  std::string text = head + "(";
  for (size_t i = 0; i < arguments.size(); ++i) {
    const bool fits = text.size() - (text.rfind('\n') + 1) + arguments[i].size() < kWidth;
    text += (i == 0 ? "" : fits ? ", " : ",\n    ") + arguments[i];
  }
  return text + ")";
}

// Kernels share the declarations of parameters that have the same name and type.
class Drafter {
 public:
  std::string section(const Outline& kernel) {
    dims_.clear();
    inputs_.clear();
    outputs_.clear();
    notes_.clear();
    sizes_.clear();
    taken_.clear();
    is_triton_ = kernel.is_triton;

    std::vector<std::string> template_arguments;
    for (const Parameter& parameter : kernel.template_parameters) {
      const std::string text = argument(parameter);
      template_arguments.push_back(parameter.kind == Kind::Integer ? "{" + text + "}" : text);
    }
    declare_sizes(kernel.parameters);
    std::vector<std::string> arguments;
    bool by_name = false;
    for (const Parameter& parameter : kernel.parameters) {
      by_name = by_name || (kernel.is_triton && parameter.is_constant);
      arguments.push_back((by_name ? parameter.name + " = " : "") + argument(parameter));
    }
    if (!has_output_ && outputs_.empty())
      outputs_ = fmt::format("output {0}_name : {0} = {0}  # The kernel is seen to write no pointer.\n", kTodo);
    has_output_ = true;

    const std::string name = template_arguments.empty()
                                 ? kernel.name
                                 : fmt::format("\"{}<{}>\"", kernel.name, fmt::join(template_arguments, ", "));
    const std::string head =
        fmt::format(fmt::runtime(is_triton_ ? "launch {0}[{1}]" : "launch {0}<<<{1}, {1}>>>"), name, kTodo);
    std::string text;
    for (const std::string* part : {&dims_, &inputs_, &outputs_}) text += part->empty() ? "" : *part + "\n";
    return fmt::format("{}{}# {}: {}\n{}\n", text, notes_, kTodo,
                       is_triton_ ? "the grid, such as cdiv(N, BLOCK) or (rows, heads)"
                                  : "the grid and the block, such as cdiv(N, 256), 256",
                       call_text(head, arguments));
  }

 private:
  void declare_sizes(const std::vector<Parameter>& parameters) {
    for (const Parameter& parameter : parameters) {
      declare_sizes(parameter.members);
      if (!is_size(parameter)) continue;
      const auto [name, is_new] = name_for(parameter);
      if (is_new) dims_ += line(fmt::format("dim {} in 1..256", name), "the sizes that the kernel takes");
      sizes_.push_back(name);
    }
  }

  // Whether it is still to be declared, too.
  std::pair<std::string, bool> name_for(const Parameter& parameter) {
    if (const auto found = taken_.find(&parameter); found != taken_.end()) return {found->second, false};
    std::string plain = parameter.name;
    std::ranges::replace_if(
        plain, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
    const bool is_pointer = parameter.kind <= Kind::Updated;
    const std::string meaning =
        is_pointer ? "*" + parameter.type : fmt::format("{} {}", int(parameter.kind), parameter.value);
    for (int use = 1;; ++use) {
      const std::string name = plain + (use > 1 ? fmt::format("_{}", use) : is_valid_name(plain) ? "" : "_");
      const auto [entry, is_new] = declared_.emplace(name, meaning);
      const bool is_own = std::ranges::any_of(taken_, [&](const auto& other) { return other.second == name; });
      if (is_new || (entry->second == meaning && !is_own && (!is_pointer || parameter.kind == Kind::Read)))
        return {taken_[&parameter] = name, is_new};
    }
  }

  static std::string line(const std::string& statement, const std::string& todo, const std::string& remark = "") {
    return fmt::format("{:<46}  # {}: {}{}{}\n", statement, kTodo, todo, remark.empty() ? "" : "; ", remark);
  }

  std::string argument(const Parameter& parameter) {
    const std::string value = parameter.value.empty() ? kTodo : parameter.value;
    if (parameter.kind == Kind::Struct) return structure(parameter);
    if (parameter.kind == Kind::Other || (parameter.is_constant && parameter.kind != Kind::Integer)) {
      const std::string remark = parameter.kind == Kind::Bool ? "true or false" : parameter.remark;
      if (!remark.empty()) notes_ += fmt::format("# {}: `{}` is {}.\n", kTodo, parameter.name, remark);
      return parameter.kind == Kind::Bool && parameter.value.empty() ? "false" : value;
    }
    const auto [name, is_new] = name_for(parameter);
    if (is_new) declare(name, parameter, value);
    return parameter.is_described ? fmt::format("tensor_map({}, box = [{}])", name, kTodo) : name;
  }

  void declare(const std::string& name, const Parameter& parameter, const std::string& value) {
    const std::string type = parameter.type.empty() ? kTodo : parameter.type;
    // More than two sizes seldom make one shape.
    const std::string shape = sizes_.empty() || sizes_.size() > 2 ? kTodo : fmt::to_string(fmt::join(sizes_, ", "));
    const std::string range = type == "bool" || type == kTodo    ? ""
                              : type[0] == 'i' || type[0] == 'u' ? " in [0, 1]"
                                                                 : " in [-1, 1]";
    if (parameter.kind == Kind::Read || parameter.kind == Kind::Updated) {
      inputs_ +=
          line(fmt::format("input {} : {}[{}]{}", name, type, shape, range), "shape and range", parameter.remark);
      if (parameter.kind == Kind::Updated)
        outputs_ += line(fmt::format("output {0}_after : {1} = {2} into {0}", name, type, kTodo), "its formula");
    } else if (parameter.kind == Kind::Written) {
      outputs_ +=
          line(fmt::format("output {} : {}[{}] = {}", name, type, shape, kTodo), "shape and formula", parameter.remark);
    } else if (parameter.is_constant || (parameter.kind == Kind::Integer && is_stride(name))) {
      dims_ +=
          line(fmt::format("dim {} = {}", name, value), parameter.is_constant ? "its value" : "a formula of the sizes");
    } else if (parameter.kind == Kind::Real && parameter.value.empty() && !mentions(name, "eps")) {
      inputs_ += line(fmt::format("param {} : {}{}", name, type, range), "its range, or `= VALUE`", parameter.remark);
    } else {
      const std::string number = value == "true" || value == "True" ? "1" : mentions(value, "^false$") ? "0" : value;
      inputs_ += line(fmt::format("param {} : {} = {}", name, type, number), "its value");
    }
  }

  // A dim has no type of its own, and a member must have the struct's.
  std::string structure(const Parameter& parameter) {
    std::vector<std::string> members;
    for (const Parameter& member : parameter.members) {
      const bool is_number = member.kind == Kind::Integer || member.kind == Kind::Real || member.kind == Kind::Bool;
      members.push_back(is_number ? fmt::format("{}({})", member.type, argument(member)) : argument(member));
    }
    return fmt::format("{{{}}}", fmt::join(members, ", "));
  }

  std::map<std::string, std::string> declared_;  // What each name stands for.
  bool has_output_ = false;
  // Of the kernel at hand.
  std::map<const Parameter*, std::string> taken_;
  std::vector<std::string> sizes_;
  std::string dims_;
  std::string inputs_;
  std::string outputs_;
  std::string notes_;
  bool is_triton_ = false;
};

}  // namespace

bool mentions(const std::string& text, const char* pattern) {
  return std::regex_search(text, std::regex(pattern, std::regex::icase));
}

std::string draft_program(const std::vector<Outline>& kernels, const std::string& file) {
  std::string text = fmt::format(
      "# A draft: settle each {}. It is an error until the outputs have formulas and the launch has a grid.\n"
      "# A buffer that the kernel only reads is an `input`, one that it works in is `scratch`, and one that it "
      "updates\n"
      "# is an input with `output ... into` it.\n",
      kTodo);
  if (kernels.size() > 1)
    text += "# The launches run in order. Delete those that are not wanted, or draft one with `--kernel NAME`.\n";
  const std::string quoted = boost::replace_all_copy(boost::replace_all_copy(file, "\\", "\\\\"), "\"", "\\\"");
  text += fmt::format("\nsource \"{}\"  # Relative to this file.\n", quoted);
  Drafter drafter;
  for (const Outline& kernel : kernels)
    text += (kernels.size() > 1 ? fmt::format("\n# ---- {}\n\n", kernel.name) : "\n") + drafter.section(kernel);
  return text;
}

}  // namespace tpcheck
