#pragma once

#include <atomic>

// Compiles a function of plain loops once for each vector width, and picks one at run time. All versions come from
// the same scalar source, with no contraction or reassociation, so they give the same bits.
namespace tpcheck {

enum class VectorWidth { Portable, Avx2, Avx512 };

namespace detail {
extern std::atomic<VectorWidth> vector_width;
}

// The widest that Highway finds on this CPU, unless it has been limited.
inline VectorWidth vector_width() { return detail::vector_width.load(std::memory_order_relaxed); }
// Lets tests and benchmarks run the narrower versions.
void limit_vector_width(VectorWidth widest);

template <auto Body>
struct Versions;

template <typename Result, typename... Arguments, Result (*Body)(Arguments...)>
struct Versions<Body> {
  [[gnu::flatten, gnu::noinline]] static Result portable(Arguments... arguments) { return Body(arguments...); }
#ifdef __x86_64__
  [[gnu::flatten, gnu::noinline, gnu::target("avx2,fma,bmi,bmi2")]] static Result avx2(Arguments... arguments) {
    return Body(arguments...);
  }
  [[gnu::flatten, gnu::noinline, gnu::target("avx2,fma,bmi,bmi2,avx512f,avx512vl,avx512dq,avx512bw")]] static Result
  avx512(Arguments... arguments) {
    return Body(arguments...);
  }
#endif
};

template <auto Body>
auto vectorized() {
#ifdef __x86_64__
  const VectorWidth width = vector_width();
  if (width == VectorWidth::Avx512) return &Versions<Body>::avx512;
  if (width == VectorWidth::Avx2) return &Versions<Body>::avx2;
#endif
  return &Versions<Body>::portable;
}

}  // namespace tpcheck
