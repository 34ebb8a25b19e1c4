#pragma once

// Include this before any Highway header.
//
// Vectors whose size is unknown to the compiler cannot be kept in arrays, as the transposes keep
// them. Little is lost: these kernels wait on memory, and every CPU with SVE also has NEON.
// SSSE3 and AVX3_DL would add a third to the build, for processors that other targets serve.
#define HWY_DISABLED_TARGETS \
  (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV | HWY_SSSE3 | HWY_AVX3_DL)
