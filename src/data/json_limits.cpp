#include "data/json_limits.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <set>
#include <vector>

namespace tpcheck {
namespace {

using nlohmann::json;

class Counter final : public json::json_sax_t {
 public:
  explicit Counter(const JsonLimits& limits) : limits_(limits) {}

  bool null() override { return value(); }
  bool boolean(bool) override { return value(); }
  bool number_integer(int64_t) override { return value(); }
  bool number_unsigned(uint64_t) override { return value(); }
  bool number_float(double, const std::string&) override { return value(); }
  bool string(std::string&) override { return value(); }
  bool binary(json::binary_t&) override { return value(); }
  bool start_object(size_t) override { return open(); }
  bool start_array(size_t) override { return open(); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }
  bool parse_error(size_t, const std::string&, const json::exception&) override { return false; }

  bool key(std::string& name) override {
    if (!limits_.keys) return true;
    if (!keys_.back().insert(name).second) return refuse(fmt::format("the key {} is given twice", json(name).dump()));
    return std::ssize(keys_.back()) <= *limits_.keys ||
           refuse(fmt::format("an object has more than {} keys", *limits_.keys));
  }

  std::optional<std::string> excess;

 private:
  bool refuse(std::string cause) {
    excess = std::move(cause);
    return false;
  }

  bool value() {
    return ++values_ <= limits_.values || refuse(fmt::format("it has more than {} values", limits_.values));
  }

  bool open() {
    keys_.emplace_back();
    if (std::ssize(keys_) > limits_.depth) return refuse(fmt::format("it is nested more than {} deep", limits_.depth));
    if (++containers_ > limits_.containers)
      return refuse(fmt::format("it has more than {} objects and lists", limits_.containers));
    return value();
  }

  bool close() {
    keys_.pop_back();
    return true;
  }

  const JsonLimits& limits_;
  int64_t values_ = 0;
  int64_t containers_ = 0;
  std::vector<std::set<std::string>> keys_;  // Of each container that is open.
};

}  // namespace

std::optional<std::string> excess_in(std::string_view text, const JsonLimits& limits) {
  Counter counter(limits);
  json::sax_parse(text.data(), text.data() + text.size(), &counter, json::input_format_t::json, true, true);
  return counter.excess;
}

}  // namespace tpcheck
