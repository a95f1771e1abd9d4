#pragma once

#define TPCHECK_API __attribute__((visibility("default")))

// The library has types of the same names inside. Programs leave `api::` out.
namespace tpcheck {
namespace api {}
using namespace api;
}  // namespace tpcheck
