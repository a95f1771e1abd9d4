#pragma once

#include <span>
#include <vector>

#include "ptx/memory.h"

namespace tpcheck::ptx {

// Writable regions as they are now. Most of an output is still blank, which needs no copy.
class Snapshot {
 public:
  explicit Snapshot(std::span<Region* const> regions);

  void restore() const;

 private:
  struct Piece {
    std::span<uint8_t> place;
    uint8_t blank = 0;
    std::vector<uint8_t> copy;  // Empty if all were `blank`.
  };

  std::vector<Piece> pieces_;
};

}  // namespace tpcheck::ptx
