#include "checkers/rules/families.h"

namespace tpcheck::rules {

Grid<Outcome> permitted(const op::Attention&, const Step&) { TPCHECK_UNREACHABLE(); }
Grid<Drift> carried(const op::Attention&, const Step&) { TPCHECK_UNREACHABLE(); }

}  // namespace tpcheck::rules
