#include "checkers/witness/constructions.h"

namespace tpcheck::witness {

Constructions of_attention(const Site&) { return {}; }

}  // namespace tpcheck::witness
