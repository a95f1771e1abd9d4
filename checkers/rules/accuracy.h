#pragma once

#include "checkers/rules/plan.h"

// The accuracy of CUDA's f32 functions, from "Mathematical Functions" in the CUDA C++ Programming Guide and the PTX
// ISA. NVIDIA counts ulps from the correctly rounded result, which adds half of one against the true value.
namespace tpcheck::rules {

constexpr double ulps(double count) { return (count + 0.5) * kUlp; }

// The same count in the subnormal range, for counts up to 4.
inline constexpr double kSubnormalUlps = 4.5 * 0x1p-149;

inline constexpr double kExpError = ulps(2);
inline constexpr double kFastExpSlope = 1.173 * kUlp;  // __expf(x) errs by this much more for each unit of |x|.
inline constexpr double kExpm1Error = ulps(1);
inline constexpr double kLogError = ulps(1);
inline constexpr double kFastLogError = ulps(3);
inline constexpr double kFastLogNearOne = 3.6e-7;  // __logf errs by 2^-21.41 absolutely on [0.5, 2].
inline constexpr double kFastDivisionError = ulps(2);
inline constexpr double kFastRootError = 3 * kUlp;  // x * rsqrtf(x).
inline constexpr double kTanhApproxError = 0x1p-11;

// __sinf and __cosf err by 2^-20.5 within 2 pi, and by 2^-14.7 within 100 pi. Both are |x| 2^-23 at their limit, the
// cost of scaling the angle, and the plan permits no more than that further out.
inline Mag fast_sine_error(Mag angle) { return angle <= 6.28 ? 6.75e-7 : min(max(3.76e-5, angle * 1.2e-7), 2); }

// e^-104 is below every f32.
inline constexpr double kDeepestExponent = 104;

// An upper bound on log2(e).
inline constexpr double kLog2OfE = 1.443;

// An upper bound on 1 / e, the peak of t e^-t.
inline constexpr double kInverseOfE = 0.368;

}  // namespace tpcheck::rules
