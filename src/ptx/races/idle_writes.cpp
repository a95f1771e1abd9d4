#include "ptx/races/idle_writes.h"

#include "ptx/lane_words.h"

namespace tpcheck::ptx {
namespace {

// Calls `use` with the size, as a constant if it is a usual one.
template <typename F>
auto with_size(uint32_t size, F use) {
  switch (size) {
    case 1: return use(std::integral_constant<uint32_t, 1>());
    case 2: return use(std::integral_constant<uint32_t, 2>());
    case 4: return use(std::integral_constant<uint32_t, 4>());
    case 8: return use(std::integral_constant<uint32_t, 8>());
    case 16: return use(std::integral_constant<uint32_t, 16>());
    default: return use(size);
  }
}

Lanes idle_lanes(const Access& access, uint32_t bytes, const uint8_t* values, uint32_t stride) {
  Lanes candidates = access.lanes;
  if (access.is_open && bytes == 4 && stride == 4) {
    const Row old = read_lanes<4>(access.data + access.origin(4));
    const Row fresh = read_lanes<4>(values);
    candidates &= ~lanes_where([&](int lane) { return old[lane] ^ fresh[lane]; });
  }
  return with_size(bytes, [&](auto size) {
    const uint8_t* const data = access.data;
    const uint8_t* const shadows = access.shadow;
    Lanes idle = 0;
    for_each_lane(candidates, [&](int lane) {
      const uint32_t offset = access.offsets[lane];
      if (shadows != nullptr && shadows[offset] == kNeverWritten) return;
      if (std::memcmp(data + offset, values + lane * stride, size) == 0) idle |= kLaneBit[lane];
    });
    for (Lanes rest = shadows != nullptr && size > 1 ? idle : 0; rest != 0; rest &= rest - 1) {
      const uint8_t* const shadow = shadows + access.offsets[first_lane(rest)];
      uint8_t is_unwritten = 0;
      for (uint32_t byte = 0; byte < size; ++byte) is_unwritten |= shadow[byte] == kNeverWritten ? 1 : 0;
      if (is_unwritten != 0) idle &= ~kLaneBit[first_lane(rest)];
    }
    return idle;
  });
}

Lanes unchanged_places(const Access& access, Lanes idle) {
  const Lanes changing = access.lanes & ~idle;
  for_each_lane(Lanes{idle}, [&](int lane) {
    if ((changing & lanes_equal(access.offsets, access.offsets[lane])) != 0) idle &= ~kLaneBit[lane];
  });
  return idle;
}

}  // namespace

Lanes lanes_that_change_nothing(const Access& access, uint32_t bytes, const uint8_t* values, uint32_t stride) {
  return vectorized<idle_lanes>()(access, bytes, values, stride);
}

Lanes without_changed_places(const Access& access, Lanes idle) {
  return access.in_step || idle == access.lanes ? idle : vectorized<unchanged_places>()(access, idle);
}

}  // namespace tpcheck::ptx
