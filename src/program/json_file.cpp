#include "program/json_file.h"

#include <fmt/format.h>

#include <set>

#include "core/error.h"
#include "core/files.h"
#include "program/capacity.h"

namespace tpcheck {
namespace {

constexpr size_t kLongestQuote = 40;

[[noreturn]] void fail(const std::string& cause) { throw InputError({}, cause); }

}  // namespace

Json parse_json(std::string_view text) {
  using Event = Json::parse_event_t;
  std::vector<std::set<std::string>> keys;  // Of each object that is open.
  int64_t objects = 0;
  const auto watch = [&](int depth, Event event, Json& value) {
    if (depth > kMaxJsonNesting) fail(fmt::format("it is nested more than {} deep", kMaxJsonNesting));
    if (event == Event::object_start) {
      if (++objects > kMaxJsonObjects) fail(fmt::format("it has more than {} objects", kMaxJsonObjects));
      keys.emplace_back();
    }
    if (event == Event::object_end) keys.pop_back();
    if (event == Event::key && !keys.back().insert(value.get<std::string>()).second)
      fail(fmt::format("the key {} is given twice", value.dump()));
    if (event == Event::key && std::ssize(keys.back()) > kMaxJsonKeys)
      fail(fmt::format("an object has more than {} keys", kMaxJsonKeys));
    return true;
  };
  try {
    return Json::parse(text, watch, true, true);
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    fail(fmt::format("it is not JSON: {:.200}", cause.substr(cause.find("] ") + 2)));
  }
}

Json read_json(const std::filesystem::path& path) {
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path, ignored) && std::filesystem::file_size(path, ignored) > kMaxJsonBytes)
    fail(fmt::format("it is larger than {} MiB", kMaxJsonBytes >> 20));
  return parse_json(read_file(path));
}

Field Field::operator[](const std::string& key) const {
  if (!value_.is_object()) refuse("an object");
  const std::string path = path_.empty() ? key : path_ + "." + key;
  if (!value_.contains(key)) fail(fmt::format("`{}` is missing", path));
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
  fail(fmt::format("{} is {}, and must be {}", path_.empty() ? "it" : "`" + path_ + "`", found, expected));
}

}  // namespace tpcheck
