#pragma once

#include <cstring>
#include <functional>
#include <map>
#include <ranges>

#include "checkers/report/audit_report.h"
#include "checkers/report/fields.h"
#include "checkers/report/report.h"

// Reports and their like as bytes, for another process with the same version of tpcheck. Unlike JSON it loses nothing:
// no NaN, no infinity, and no byte of a text. A struct's own definition is its format.
namespace tpcheck {
namespace packing {

template <class T>
concept Plain = std::is_arithmetic_v<T> || std::is_enum_v<T>;
template <class T>
concept Tuple = requires {
  std::tuple_size<T>::value;
}
&&!std::ranges::range<T>;
template <class T>
concept Nullable = requires(const T& value) {
  *value;
  static_cast<bool>(value);
};

using Rewording = std::function<std::string(const std::string&)>;

class Writer {
 public:
  explicit Writer(Rewording reworded);

  void write(const std::string& text);

  template <class T>
  void write(const T& value) {
    if constexpr (Plain<T>) {
      bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else if constexpr (Nullable<T>) {
      write(static_cast<bool>(value));
      if (value) write(*value);
    } else if constexpr (std::ranges::range<T>) {
      write(uint64_t{std::ranges::size(value)});
      for (const auto& item : value) write(item);
    } else if constexpr (Tuple<T>) {
      std::apply([&](const auto&... parts) { (write(parts), ...); }, value);
    } else {
      write(fields_of(value));
    }
  }

  std::string bytes;

 private:
  Rewording reworded_;
};

class Reader {
 public:
  explicit Reader(std::string_view bytes);

  void read(bool& truth) { truth = next<uint8_t>() != 0; }
  void read(std::string& text) { text = take(next<uint64_t>()); }

  template <class T>
  void read(std::optional<T>& value) {
    if (next<bool>()) value = next<T>();
  }

  template <class T>
  void read(std::shared_ptr<const T>& value) {
    if (next<bool>()) value = std::make_shared<const T>(next<T>());
  }

  template <class T, size_t kCount>
  void read(std::array<T, kCount>& items) {
    require(next<uint64_t>() == kCount);
    for (T& item : items) read(item);
  }

  template <class Key, class Value>
  void read(std::map<Key, Value>& items) {
    for (auto& item : next<std::vector<std::pair<Key, Value>>>()) items.insert(std::move(item));
  }

  template <class T>
  void read(T& value) {
    if constexpr (Plain<T>) {
      std::memcpy(&value, take(sizeof value).data(), sizeof value);
    } else if constexpr (std::ranges::range<T>) {
      for (auto left = next<uint64_t>(); left > 0; --left) value.insert(value.end(), next<typename T::value_type>());
    } else if constexpr (Tuple<T>) {
      std::apply([&](auto&... parts) { (read(parts), ...); }, value);
    } else {
      auto fields = fields_of(value);
      read(fields);
    }
  }

  template <class T>
  T next() {
    T value{};
    read(value);
    return value;
  }

  void require_end() const { require(rest_.empty()); }

 private:
  static void require(bool is_sound);
  std::string_view take(uint64_t count);

  std::string_view rest_;
};

}  // namespace packing

// Each text in it goes through `reworded`, if that is given.
template <class T>
std::string packed(const T& value, packing::Rewording reworded = {}) {
  packing::Writer writer(std::move(reworded));
  writer.write(value);
  return std::move(writer.bytes);
}

// Throws InputError for the bytes of another version, or for too few or too many.
template <class T>
T unpacked(std::string_view bytes) {
  packing::Reader reader(bytes);
  T value = reader.next<T>();
  reader.require_end();
  return value;
}

}  // namespace tpcheck
