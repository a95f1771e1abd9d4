#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <span>

#include "checkers/commands/init/cuda_tokens.h"
#include "checkers/commands/init/outline.h"
#include "device/nvcc.h"

// Reads declarations from the text, since compiled code has no parameter names, and no template that nothing uses.
namespace tpcheck {
namespace {

using Kind = Outline::Parameter::Kind;
using Words = CudaTokens::Words;
using Span = std::span<const std::string>;

constexpr int kDeepest = 8;  // Of aliases and structs, which may be circular in a file that does not compile.
constexpr int kLongestArray = 16;

bool is_name(const std::string& word) {
  return std::isalpha(static_cast<unsigned char>(word[0])) != 0 || word[0] == '_';
}

bool is_among(const std::string& word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

bool is_attribute(const std::string& word) {
  return is_among(word,
                  {"__launch_bounds__", "__attribute__", "__cluster_dims__", "__maxnreg__", "__align__", "alignas"});
}

// Just past the bracket that closes the one at `open`. Angle brackets count only outside the others.
size_t past(Span words, size_t open) {
  int depth = 0;
  int angles = 0;
  for (size_t at = open; at < words.size(); ++at) {
    if (is_among(words[at], {"(", "[", "{"})) ++depth;
    if (is_among(words[at], {")", "]", "}"})) --depth;
    if (depth == 0) angles += words[at] == "<" ? 1 : words[at] == ">" ? -1 : 0;
    if (depth <= 0 && angles <= 0) return at + 1;
  }
  return words.size();
}

Span inside(Span words, size_t open) {
  return words.subspan(open + 1, std::max(past(words, open), open + 2) - open - 2);
}

// At each separator outside brackets. A function's body ends a part too.
std::vector<Span> split(Span words, std::string_view separator) {
  std::vector<Span> parts;
  size_t start = 0;
  bool has_value = false;  // Then `<` may be a shift.
  for (size_t at = 0; at <= words.size();) {
    const bool ends_body = at > start + 1 && words[at - 1] == "}" && std::count(&words[start], &words[at - 1], "(") > 0;
    if (at == words.size() || words[at] == separator || (separator == ";" && ends_body && !has_value)) {
      if (at > start) parts.push_back(words.subspan(start, at - start));
      start = at += at == words.size() || words[at] == separator ? 1 : 0;
      has_value = false;
      continue;
    }
    has_value = has_value || words[at] == "=";
    at = is_among(words[at], {"(", "[", "{"}) || (words[at] == "<" && !has_value) ? past(words, at) : at + 1;
  }
  return parts;
}

struct Declarator {
  Words type;
  std::string name;
  int pointers = 0;
  bool is_const = false;  // What it points to.
  Words length;           // Of an array.
  bool is_array = false;
  Words value;
};

Declarator declarator_of(Span words) {
  Declarator result;
  for (size_t at = 0; at < words.size(); ++at) {
    const std::string& word = words[at];
    if (word == "=" || word == "{") {
      result.value.assign(words.begin() + static_cast<ptrdiff_t>(at) + 1, words.end());
      break;
    }
    if (is_attribute(word) && at + 1 < words.size()) {
      at = past(words, at + 1) - 1;
    } else if (word == "[" || word == "<") {
      const Span contents = inside(words, at);
      if (word == "[" && !contents.empty() && contents[0] == "[") {
        // An attribute.
      } else if (word == "[") {
        result.is_array = true;
        result.length.assign(contents.begin(), contents.end());
      } else if (!result.type.empty()) {
        result.type.back() += fmt::format("<{}>", fmt::join(contents, " "));
      }
      at = past(words, at) - 1;
    } else if (word == "*") {
      ++result.pointers;
    } else if (word == "const") {
      result.is_const = result.is_const || result.pointers == 0;
    } else if (word == "::" && at + 1 < words.size() && !result.type.empty()) {
      result.type.back() += "::" + words[++at];
    } else if (is_name(word) && !word.starts_with("__restrict") &&
               !is_among(word, {"volatile", "struct", "enum", "__grid_constant__", "public", "private", "restrict"})) {
      result.type.push_back(word);
    }
  }
  if (result.type.size() > 1 && !is_among(result.type.back(), {"int", "long", "short", "char"})) {
    result.name = result.type.back();
    result.type.pop_back();
  }
  return result;
}

class Reader {
 public:
  explicit Reader(const CudaTokens& tokens) : tokens_(tokens), words_(tokens.words) {}

  std::vector<Outline> kernels() && {
    std::vector<std::string> scopes;  // For each open brace: "ops::", or nothing.
    Span template_list;
    size_t start = 0;  // Of the statement.
    for (size_t at = 0; at + 1 < words_.size(); ++at) {
      const std::string& word = words_[at];
      if (word == "template" && words_[at + 1] == "<") {
        template_list = inside(words_, at + 1);
        at = past(words_, at + 1) - 1;
      } else if (word == "__global__" && at >= tokens_.first_own) {
        read_kernel(at, fmt::to_string(fmt::join(scopes, "")), template_list);
      } else if (is_among(word, {"typedef", "using", "struct", "class", "enum"})) {
        read_type(at);
      } else if (is_among(word, {"{", "}", ";"})) {
        if (word == "}" && !scopes.empty()) scopes.pop_back();
        const bool is_named = word == "{" && words_[start] == "namespace" && at > start + 1;
        if (word == "{")
          scopes.push_back(is_named ? fmt::format("{}::", fmt::join(words_.subspan(start + 1, at - start - 1), ""))
                                    : "");
        template_list = {};
        start = at + 1;
      }
    }
    return std::move(kernels_);
  }

 private:
  void read_type(size_t at) {
    const Span rest = words_.subspan(at + 1);
    const auto stop = std::ranges::find_if(rest, [](const std::string& word) { return word == ";" || word == "{"; });
    const Span head(rest.begin(), stop);
    if (stop == rest.end() || (*stop == ";" && head.size() < 2)) return;
    if (*stop == ";") {
      if (words_[at] == "using" && head[1] == "=") aliases_[head[0]] = declarator_of(head.subspan(2));
      if (words_[at] == "typedef") aliases_[declarator_of(head).name] = declarator_of(head);
      return;
    }
    if (words_[at] == "typedef" || std::ranges::count(head, ")") > std::ranges::count_if(head, is_attribute)) return;
    const size_t open = at + 1 + head.size();
    const auto colon = std::ranges::find(head, ":");
    Words names(colon == head.begin() ? colon : colon - 1, colon);
    if (at > 0 && words_[at - 1] == "typedef" && past(words_, open) < words_.size())
      names.push_back(words_[past(words_, open)]);
    for (const std::string& name : names) {
      if (words_[at] == "enum") {
        aliases_[name] = {.type = colon == head.end() ? Words{"int"} : Words(colon + 1, head.end())};
      } else {
        structs_[name] = inside(words_, open);
      }
    }
  }

  void read_kernel(size_t at, const std::string& scope, Span template_list) {
    for (++at; at + 1 < words_.size() && (words_[at + 1] != "(" || is_attribute(words_[at]) || is_macro_call(at));)
      at = is_among(words_[at + 1], {"(", "<"}) ? past(words_, at + 1) : at + 1;
    if (at + 1 >= words_.size() || !is_name(words_[at])) return;  // Or it is an instantiation.
    const size_t end = past(words_, at + 1);
    if (end >= words_.size() || words_[end] == ";") return;

    Outline outline = {scope + words_[at]};
    const std::map<std::string, Declarator> outer = aliases_;
    for (const Span item : split(template_list, ",")) outline.template_parameters.push_back(template_parameter(item));
    for (const Span item : split(inside(words_, at + 1), ",")) {
      if (item.size() == 1 && item[0] == "void") continue;
      Declarator declarator = declarator_of(item);
      if (declarator.name.empty()) declarator.name = fmt::format("param_{}", outline.parameters.size());
      if (declarator.is_array) ++declarator.pointers;
      outline.parameters.push_back(parameter(std::move(declarator), 0));
    }
    aliases_ = outer;
    open_types_.clear();
    kernels_.push_back(std::move(outline));
  }

  // As in `__global__ void BOUNDS(256) scale(...)`.
  bool is_macro_call(size_t at) const {
    const size_t end = past(words_, at + 1);
    return end < words_.size() && is_name(words_[end]) && !is_among(words_[end], {"noexcept", "requires"});
  }

  Outline::Parameter template_parameter(Span item) {
    const Declarator declarator = declarator_of(item);
    if (!is_among(item[0], {"typename", "class"})) {
      Outline::Parameter number = parameter(declarator, 0);
      number.is_constant = true;
      return number;
    }
    const Words chosen = declarator.value.empty() ? Words{"float"} : declarator.value;
    aliases_[declarator.name] = declarator_of(chosen);
    open_types_.insert(declarator.name);
    return {.name = declarator.name, .value = fmt::to_string(fmt::join(chosen, " ")), .remark = "a C++ type"};
  }

  Outline::Parameter parameter(Declarator declarator, int depth) const {
    const std::string written = fmt::to_string(fmt::join(declarator.type, " "));
    std::string type = written;
    for (int step = 0; step < kDeepest && parameter_of_type("", type, 1, true).type.empty(); ++step) {
      const std::string plain = unqualified(type);
      if (!aliases_.contains(plain) && !tokens_.macros.contains(plain)) break;
      const Declarator meant = aliases_.contains(plain) ? aliases_.at(plain) : declarator_of(tokens_.macros.at(plain));
      type = fmt::to_string(fmt::join(meant.type, " "));
      declarator.is_const = declarator.is_const || (meant.is_const && meant.pointers + declarator.pointers > 0);
      declarator.pointers += meant.pointers;
    }
    Outline::Parameter result = parameter_of_type(declarator.name, type, declarator.pointers, declarator.is_const);
    if (open_types_.contains(written)) result.remark = fmt::format("its type is the template's `{}`", written);
    if (declarator.pointers > 0 && declarator.value == Words{"nullptr"})
      return {.name = result.name, .value = "null", .remark = "an optional pointer"};
    if (result.kind != Kind::Other) result.value = literal(declarator.value);
    const auto found = structs_.find(unqualified(type));
    if (result.kind != Kind::Other || declarator.pointers > 0 || found == structs_.end() || depth == kDeepest)
      return result;
    return {.name = result.name, .kind = Kind::Struct, .members = members(found->second, depth + 1)};
  }

  std::vector<Outline::Parameter> members(Span body, int depth) const {
    std::vector<Outline::Parameter> result;
    for (const Span statement : split(body, ";")) {
      const Span head(statement.begin(), std::ranges::find(statement, "="));
      if (is_among(statement[0], {"static", "using", "typedef", "template", "friend"}) || statement.back() == "}" ||
          std::ranges::count(head, "(") > std::ranges::count_if(head, is_attribute))
        continue;
      const Declarator first = declarator_of(split(statement, ",").at(0));
      for (const Span item : split(statement, ",")) {
        Declarator member = declarator_of(item);
        if (item.data() != statement.data() && !member.type.empty()) {  // `int rows, columns;`
          member.name = member.type.back();
          member.type = first.type;
          member.is_const = first.is_const;
        }
        result.push_back(member.is_array ? array(member, depth) : parameter(member, depth));
      }
    }
    return result;
  }

  Outline::Parameter array(Declarator member, int depth) const {
    const std::string name = member.name;
    const int64_t length = std::strtoll(literal(member.length).c_str(), nullptr, 10);
    if (length < 1 || length > kLongestArray) return {name, Kind::Other, "", "{" + kTodo + "}", "an array"};
    Outline::Parameter result = {name, Kind::Struct};
    for (int64_t index = 0; index < length; ++index) {
      member.name = fmt::format("{}_{}", name, index);
      result.members.push_back(parameter(member, depth));
    }
    return result;
  }

  // A plain number or truth value, or nothing.
  std::string literal(const Words& words) const {
    if (words.size() != 1) return "";
    const auto macro = tokens_.macros.find(words[0]);
    std::string word = macro != tokens_.macros.end() && macro->second.size() == 1 ? macro->second[0] : words[0];
    if (word == "true" || word == "false") return word;
    word.erase(word.find_last_not_of("fFuUlL") + 1);
    return word.find_first_not_of("0123456789.e-") == std::string::npos && word[0] != 'e' ? word : "";
  }

  static std::string unqualified(const std::string& type) {
    const std::string plain = type.substr(0, type.find('<'));
    return plain.substr(plain.rfind(':') + 1);
  }

  const CudaTokens& tokens_;
  Span words_;
  std::map<std::string, Declarator> aliases_;
  std::map<std::string, Span> structs_;
  std::set<std::string> open_types_;
  std::vector<Outline> kernels_;
};

}  // namespace

std::vector<Outline> outline_cuda(const std::filesystem::path& file) {
  CudaTokens tokens = read_cuda_tokens(file);
  std::vector<Outline> kernels = Reader(tokens).kernels();
  if (kernels.empty()) {  // It may only include them.
    tokens.first_own = 0;
    kernels = Reader(tokens).kernels();
  }
  if (!tokens.has_kernel_macro) return kernels;
  try {
    CompiledSource compiled = Nvcc({file, {}, {file.string()}}, "", ptx::Architecture::Sm90).compile();
    for (Outline& kernel : outline_ptx(ptx::Module(std::move(compiled.ptx), ""), std::move(compiled.mangled_names))) {
      if (!kernel.name.starts_with("_Z") && std::ranges::count(kernels, kernel.name, &Outline::name) == 0)
        kernels.push_back(std::move(kernel));
    }
  } catch (const LocatedError&) {
    if (kernels.empty()) throw;
  }
  return kernels;
}

}  // namespace tpcheck
