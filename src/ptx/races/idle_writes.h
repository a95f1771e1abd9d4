#pragma once

#include "ptx/request.h"

namespace tpcheck::ptx {

// The lanes that are about to write the bytes that are there already.
Lanes lanes_that_change_nothing(const Access& access, uint32_t bytes, const uint8_t* values, uint32_t stride);

// Those of the `idle` lanes whose place no other lane changes.
Lanes without_changed_places(const Access& access, Lanes idle);

}  // namespace tpcheck::ptx
