#include "numeric/random.h"

#include <Random123/philox.h>
#include <sleef.h>

#include <boost/crc.hpp>
#include <cmath>

namespace tpcheck {

Random::Random(uint64_t seed, std::string_view stream, uint64_t part) : counter_{0, part, 0, 0} {
  boost::crc_32_type name;
  name.process_bytes(stream.data(), stream.size());
  key_ = {seed, name.checksum()};
}

uint64_t Random::bits() {
  if (used_ == block_.size()) {
    const auto block = r123::Philox4x64()({{counter_[0]++, counter_[1], 0, 0}}, {{key_[0], key_[1]}});
    block_ = {block[0], block[1], block[2], block[3]};
    used_ = 0;
  }
  return block_[used_++];
}

int64_t Random::below(int64_t count) {
  return static_cast<int64_t>((static_cast<__uint128_t>(bits()) * static_cast<uint64_t>(count)) >> 64);
}

double Random::uniform() { return static_cast<double>(bits() >> 11) * 0x1p-53; }

// Box-Muller: the radius is at most sqrt(106 ln 2) < 8.6. SLEEF's `cinz` functions give the same bits everywhere.
double Random::normal() {
  const double radius = std::sqrt(-2 * Sleef_cinz_logd1_u35purec(1 - uniform()));
  return radius * Sleef_cinz_cospid1_u05purec(2 * uniform());
}

}  // namespace tpcheck
