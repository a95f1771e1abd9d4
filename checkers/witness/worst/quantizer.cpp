#include "checkers/witness/constructions.h"

namespace tpcheck::witness {

Constructions of_quantizer(const Site&) { return {}; }

}  // namespace tpcheck::witness
