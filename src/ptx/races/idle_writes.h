#pragma once

#include "ptx/request.h"

namespace tpcheck::ptx {

// The lanes that are about to write the bytes that are there already.
Lanes lanes_that_change_nothing(const Access& access, uint32_t bytes, const uint8_t* values, uint32_t stride);

// Takes from `idle` the lanes whose place another lane changes. Returns the first lane at each of the other places.
Lanes keep_unchanged_places(const Access& access, Lanes& idle);

}  // namespace tpcheck::ptx
