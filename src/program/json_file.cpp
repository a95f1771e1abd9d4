#include "program/json_file.h"

#include <fmt/format.h>

#include <boost/locale/encoding_utf.hpp>

#include "core/error.h"
#include "core/files.h"
#include "core/stray_text.h"

namespace tpcheck {
namespace {

constexpr size_t kLongestQuote = 40;

// What the parser's message does not name. Its `byte` counts from 1, and is the last one that it read.
std::string remark_on(std::string_view text, const Json::parse_error* error) {
  if (error == nullptr || error->byte == 0 || error->byte > text.size()) return "";
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  const size_t last = error->byte - 1;
  const size_t comma = text.find_last_not_of("0123456789", last);
  if (comma < last && comma > 0 && text[comma] == ',' && is_digit(text[comma - 1]))
    return "; if the number there has a decimal comma, write a point";
  return stray_remark(text.substr(last));
}

}  // namespace

Json parse_json(std::string_view text, const JsonLimits& limits) {
  if (const auto cause = wrong_encoding(text)) throw InputError({}, *cause);
  if (const auto excess = excess_in(text, limits)) throw InputError({}, *excess);
  try {
    return Json::parse(text, nullptr, true, true);
  } catch (const Json::exception& error) {
    throw InputError(
        {}, "it is not JSON: " + cause_of(error) + remark_on(text, dynamic_cast<const Json::parse_error*>(&error)));
  }
}

std::string cause_of(const Json::exception& error) {
  // Its quote of what it last read may end within a character.
  const std::string cause = boost::locale::conv::utf_to_utf<char>(error.what());
  return fmt::format("{:.200}", cause.substr(cause.find("] ") + 2));
}

Json read_json(const std::filesystem::path& path) { return parse_json(read_file(path, "a JSON file", kMaxJsonBytes)); }

Field Field::operator[](const std::string& key) const {
  if (!value_.is_object()) refuse("an object");
  const std::string path = path_.empty() ? key : path_ + "." + key;
  if (!value_.contains(key)) throw InputError({}, fmt::format("`{}` is missing", path));
  return Field(value_.at(key), path);
}

Field Field::item(size_t index) const { return Field(value_.at(index), fmt::format("{}[{}]", path_, index)); }

size_t Field::length() const {
  if (!value_.is_array()) refuse("a list");
  return value_.size();
}

const std::string& Field::text() const {
  if (!value_.is_string()) refuse("a string");
  return value_.get_ref<const std::string&>();
}

int64_t Field::integer(int64_t least, int64_t greatest) const {
  const bool fits = value_.is_number_integer() && !(value_.is_number_unsigned() && value_.get<uint64_t>() > INT64_MAX);
  if (!fits || value_.get<int64_t>() < least || value_.get<int64_t>() > greatest)
    refuse(fmt::format("a whole number from {} to {}", least, greatest));
  return value_.get<int64_t>();
}

uint64_t Field::bits() const {
  if (!value_.is_number_unsigned()) refuse("the bits of an f64 as a whole number, such as 4607182418800017408 for 1.0");
  return value_.get<uint64_t>();
}

size_t Field::choice(std::span<const std::string_view> words) const {
  for (size_t i = 0; i < words.size(); ++i) {
    if (value_.is_string() && text() == words[i]) return i;
  }
  refuse(fmt::format("{}\"{}\"", words.size() > 1 ? "one of " : "", fmt::join(words, "\", \"")));
}

void Field::refuse(std::string_view expected) const {
  std::string found = value_.dump(-1, ' ', true);
  if (found.size() > kLongestQuote) found = found.substr(0, kLongestQuote) + "...";
  throw InputError({},
                   fmt::format("{} is {}, and must be {}", path_.empty() ? "it" : "`" + path_ + "`", found, expected));
}

}  // namespace tpcheck
