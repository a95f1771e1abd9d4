#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <string_view>

#include "data/json_limits.h"
#include "program/capacity.h"

// JSON that users write. Each function throws InputError, with no location, whose cause names the key.
namespace tpcheck {

using Json = nlohmann::ordered_json;

// It may have comments. A key that is repeated is an error.
Json parse_json(std::string_view text,
                const JsonLimits& limits = {.containers = kMaxJsonObjects, .keys = kMaxJsonKeys});
Json read_json(const std::filesystem::path& path);
// The library's message, without its code.
std::string cause_of(const Json::exception& error);

// A value, with the keys that lead to it.
class Field {
 public:
  explicit Field(const Json& value, std::string path = "") : value_(value), path_(std::move(path)) {}

  const Json& value() const { return value_; }
  // Null counts as missing.
  bool has(const std::string& key) const { return value_.contains(key) && !value_.at(key).is_null(); }
  Field operator[](const std::string& key) const;
  Field item(size_t index) const;
  // Of a list.
  size_t length() const;

  const std::string& text() const;
  int64_t integer(int64_t least = INT64_MIN, int64_t greatest = INT64_MAX) const;
  uint64_t bits() const;
  // Its position among `words`.
  size_t choice(std::span<const std::string_view> words) const;
  size_t choice(std::initializer_list<std::string_view> words) const { return choice({words.begin(), words.size()}); }

  [[noreturn]] void refuse(std::string_view expected) const;

 private:
  const Json& value_;
  std::string path_;
};

}  // namespace tpcheck
