#pragma once

// The targets for which Highway compiles a file. Include this ahead of its headers.
#define HWY_BROKEN_EMU128 1
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SCALAR))
