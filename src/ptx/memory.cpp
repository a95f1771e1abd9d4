#include "ptx/memory.h"

#include <utility>

namespace tpcheck::ptx {

Region::Region(std::string name, uint64_t address, size_t size, Shadow state)
    : name(std::move(name)),
      address(address),
      size(size),
      writable(true),
      storage(size),
      shadow(state == kDefined ? 0 : size, state) {
  data = storage.data();
}

}  // namespace tpcheck::ptx
