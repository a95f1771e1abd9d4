#pragma once

#include "checkers/rules/families.h"

// Rules for attention that use the weights only through the fact that they sum to 1. Over ranges they are the sharp
// ones; weighted_mean.h follows each key, which is sharper in a case.
namespace tpcheck::rules {

// The own error of any output of a built-in online kernel, and that of any q . k before it is scaled. Both are
// unbounded for any other kernel.
Mag built_in_attention_error(const Step& step);
Mag built_in_score_error(const Step& step);

// How far an output can move, as a share of the width of its values: by this error in each logit, and by the error of
// the scale.
Mag share_moved_by(Mag error);
Mag share_moved_by_scale(const Step& step);

}  // namespace tpcheck::rules
