#include "data/catalog.h"

#include <fmt/core.h>

namespace tpcheck {

void Catalog::add(const std::string& name, Entry entry) {
  if (const auto* fault = std::get_if<Fault>(&entry); fault != nullptr && fault->past_end && !damage)
    damage = fmt::format("at the tensor `{}`, {}", name, fault->cause);
  tensors.emplace(name, std::move(entry));
}

Catalog::Fault past_the_end(uint64_t offset, uint64_t size, uint64_t data_size) {
  return {
      fmt::format("the file is truncated or the offset is wrong: {} bytes at offset {} run past the end of the file, "
                  "which has {} bytes of data",
                  size, offset, data_size),
      true};
}

}  // namespace tpcheck
