#include "core/finding.h"

namespace tpcheck {

std::string_view name_of(FindingKind kind) {
  switch (kind) {
    case FindingKind::OutsidePlan: return "outside-plan";
    case FindingKind::NonFinite: return "non-finite";
    case FindingKind::Refuted: return "refuted";
    case FindingKind::OutOfBounds: return "out-of-bounds";
    case FindingKind::Misaligned: return "misaligned";
    case FindingKind::Uninitialized: return "uninitialized";
    case FindingKind::Unwritten: return "unwritten";
    case FindingKind::Race: return "race";
    case FindingKind::Deadlock: return "deadlock";
    case FindingKind::StaleQuant: return "stale-quant";
    case FindingKind::Coarse: return "coarse";
    case FindingKind::Unsupported: return "unsupported";
    case FindingKind::Invalid: return "invalid";
  }
  TPCHECK_UNREACHABLE();
}

}  // namespace tpcheck
