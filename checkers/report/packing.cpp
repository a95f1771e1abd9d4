#include "checkers/report/packing.h"

#include <fmt/core.h>

#include <bit>

namespace tpcheck::packing {

static_assert(std::endian::native == std::endian::little);

Writer::Writer(Rewording reworded) {
  write(std::string(version()));
  reworded_ = std::move(reworded);
}

void Writer::write(const std::string& text) {
  const auto append = [&](const std::string& final) {
    write(uint64_t{final.size()});
    bytes += final;
  };
  reworded_ ? append(reworded_(text)) : append(text);
}

Reader::Reader(std::string_view bytes) : rest_(bytes) {
  if (const auto theirs = next<std::string>(); theirs != version())
    throw InputError({},
                     fmt::format("tpcheck {} cannot read what tpcheck {:.20} packed", version(), printable(theirs)));
}

void Reader::require(bool is_sound) {
  if (!is_sound) throw InputError({}, "these bytes are damaged, or another build of tpcheck packed them");
}

std::string_view Reader::take(uint64_t count) {
  require(count <= rest_.size());
  return std::exchange(rest_, rest_.substr(count)).substr(0, count);
}

}  // namespace tpcheck::packing
