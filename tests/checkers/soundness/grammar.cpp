#include "tests/checkers/soundness/grammar.h"

#include <set>
#include <stdexcept>

namespace tpcheck::test {
namespace {

using Parts = std::vector<std::string_view>;
constexpr size_t kNowhere = std::string_view::npos;

// The first `wanted` outside all braces.
size_t find_outside(std::string_view text, char wanted) {
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (depth == 0 && text[i] == wanted) return i;
    depth += text[i] == '{' ? 1 : text[i] == '}' ? -1 : 0;
  }
  return kNowhere;
}

Parts split(std::string_view text, char separator) {
  Parts parts;
  for (size_t end = 0; end != kNowhere; text.remove_prefix(end + 1)) {
    end = find_outside(text, separator);
    parts.push_back(text.substr(0, end));
  }
  return parts;
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = text.find(from); at != kNowhere; at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
  return text;
}

class Writer {
 public:
  Writer(const Words& words, const Recipe& recipe) : words_(words), recipe_(recipe), chooser_(recipe.frame) {}

  std::string program(std::string_view text) {
    const std::string last = expand(text);
    return statements_ + last;
  }

 private:
  std::string expand(std::string_view text) {
    std::string result;
    for (size_t open = text.find('{'); open != kNowhere; open = text.find('{')) {
      const size_t length = find_outside(text.substr(open + 1), '}');
      if (length == kNowhere) throw std::logic_error("a brace stays open in " + std::string(text));
      result += text.substr(0, open);
      const Parts options = split(text.substr(open + 1, length), '|');
      result += options.size() > 1 ? expand(chosen(options)) : call(options[0]);
      text.remove_prefix(open + length + 2);
    }
    return replaced(result.append(text), "$", std::to_string(line_));
  }

  std::string_view chosen(Parts options) {
    std::vector<int> weights;
    for (std::string_view& option : options) {
      const size_t digits = option.find_first_not_of("0123456789");
      const bool has_weight = digits != kNowhere && option[digits] == '#';
      weights.push_back(has_weight ? std::stoi(std::string(option.substr(0, digits))) : 1);
      if (has_weight) option.remove_prefix(digits + 1);
    }
    return options[chooser_.choose(weights)];
  }

  std::string call(std::string_view text) {
    const std::string word(text.substr(0, text.find(' ')));
    Parts arguments = word == text ? Parts() : split(text.substr(word.size()), ';');
    for (std::string_view& argument : arguments) argument.remove_prefix(argument.starts_with(' ') ? 1 : 0);
    if (word == "new") return declared(arguments[0], arguments[1]);
    if (word == "earlier") return earlier();
    return obeys(word, arguments) ? "" : meaning(word, arguments);
  }

  bool obeys(const std::string& word, const Parts& arguments) {
    if (word == "let" || word == "set") {
      defined_[std::string(arguments[0])] = word == "let" ? std::string(arguments[1]) : expand(arguments[1]);
    } else if (word == "say" || word == "once") {
      if (word == "say" || said_.emplace(arguments[0]).second) say(expand(arguments.back()));
    } else if (word == "keep") {
      defined_["x"] = kept_[expand("{shape}")].emplace_back(expand(arguments[0]));
    } else if (word == "lines") {
      write_lines();
    } else {
      return false;
    }
    return true;
  }

  std::string meaning(const std::string& word, const Parts& arguments) {
    const Words& source = defined_.contains(word) ? defined_ : words_;
    if (!source.contains(word)) throw std::logic_error("there is no word " + word);
    std::string text = source.at(word);
    for (size_t i = 0; i < arguments.size(); ++i) text = replaced(text, "@" + std::to_string(i + 1), arguments[i]);
    return expand(text);
  }

  std::string declared(std::string_view word, std::string_view shape) {
    std::string name = "u" + std::to_string(++fresh_);
    say(meaning(std::string(word), {name, shape}));
    return name;
  }

  std::string earlier() {
    const std::vector<std::string>& names = kept_.at(expand("{shape}"));
    return names[chooser_.choose(std::vector<int>(names.size(), 1))];
  }

  void write_lines() {
    const Chooser frame = chooser_;
    for (const Choices& choices : recipe_.lines) {
      chooser_ = Chooser(choices);
      ++line_;
      expand("{line}");
    }
    chooser_ = frame;
  }

  void say(const std::string& statement) { statements_ += statement + "\n"; }

  const Words& words_;
  const Recipe& recipe_;
  Chooser chooser_;
  Words defined_;
  std::set<std::string, std::less<>> said_;
  std::map<std::string, std::vector<std::string>> kept_;  // By shape.
  std::string statements_;
  int line_ = 0;
  int fresh_ = 0;
};

}  // namespace

std::string written(std::string_view text, const Words& words, const Recipe& recipe) {
  // Braces of the language's own are written as <: and :>.
  return replaced(replaced(Writer(words, recipe).program(text), "<:", "{"), ":>", "}");
}

}  // namespace tpcheck::test
