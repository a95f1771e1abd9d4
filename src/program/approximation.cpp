#include "program/approximation.h"

#include <algorithm>
#include <string>

namespace tpcheck {

const HalfApproximation* half_approximation_named(std::string_view mnemonic) {
  std::string name(mnemonic.ends_with("x2") ? mnemonic.substr(0, mnemonic.size() - 2) : mnemonic);
  if (const size_t at = name.find(".ftz"); at != std::string::npos) name.erase(at, 4);
  const auto* found = std::ranges::find(kHalfApproximations, name, &HalfApproximation::name);
  return found == kHalfApproximations.end() ? nullptr : found;
}

}  // namespace tpcheck
