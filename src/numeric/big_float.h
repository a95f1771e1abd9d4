#pragma once

#include <boost/multiprecision/mpfr.hpp>
#include <span>

#include "numeric/directed.h"
#include "numeric/library.h"
#include "numeric/number.h"

// What directed.h and library.h give for doubles, at a higher precision.
namespace tpcheck {

// Boost's number, in a type of our own so that the templates of interval.h find the functions below.
template <unsigned Digits>
class BigFloat {
 public:
  BigFloat(double value = 0) : number_(value) {}

  mpfr_srcptr raw() const { return number_.backend().data(); }

  // Brackets the result of `compute(destination, rounding)`, an MPFR call, which says whether it was inexact.
  template <class Compute>
  static Ends<BigFloat> bracket(const Compute& compute) {
    BigFloat down;
    const bool inexact = compute(down.number_.backend().data(), MPFR_RNDD) != 0;
    BigFloat up = down;
    if (inexact) mpfr_nextabove(up.number_.backend().data());
    return {std::move(down), std::move(up)};
  }

  static Ends<BigFloat> pi() {
    return bracket([](mpfr_ptr result, mpfr_rnd_t mode) { return mpfr_const_pi(result, mode); });
  }

  static Ends<BigFloat> of(const Number& number) {
    if (number.ratio.empty()) return {number.lo, number.hi};
    const boost::multiprecision::mpq_rational ratio(number.ratio);
    return bracket([&](mpfr_ptr result, mpfr_rnd_t mode) { return mpfr_set_q(result, ratio.backend().data(), mode); });
  }

  BigFloat operator-() const {
    BigFloat result = *this;
    result.number_.backend().negate();
    return result;
  }
  friend bool operator==(const BigFloat& a, const BigFloat& b) { return a.number_ == b.number_; }
  friend std::strong_ordering operator<=>(const BigFloat& a, const BigFloat& b) {
    return a.number_.compare(b.number_) <=> 0;
  }

  friend Ends<BigFloat> sum_ends(const BigFloat& a, const BigFloat& b) { return of(mpfr_add, a, b); }
  friend Ends<BigFloat> product_ends(const BigFloat& a, const BigFloat& b) {
    return a == 0 || b == 0 ? Ends<BigFloat>{} : of(mpfr_mul, a, b);
  }
  friend Ends<BigFloat> quotient_ends(const BigFloat& a, const BigFloat& b) {
    return a == 0 ? Ends<BigFloat>{} : of(mpfr_div, a, b == 0 ? BigFloat() : b);
  }
  friend Ends<BigFloat> root_ends(const BigFloat& a) { return of(mpfr_sqrt, a); }

  friend BigFloat to_integer(const BigFloat& a, Direction direction) {
    BigFloat result;
    mpfr_rint(result.number_.backend().data(), a.raw(), mode_of(direction));
    return result;
  }
  friend double to_double(const BigFloat& a, Direction direction) { return mpfr_get_d(a.raw(), mode_of(direction)); }

  friend void library_ends(Library function, std::span<const BigFloat> arguments, std::span<Ends<BigFloat>> results) {
    for (size_t i = 0; i < arguments.size(); ++i) results[i] = of(mpfr_form(function), arguments[i]);
  }

 private:
  using Unary = int (*)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t);
  using Binary = int (*)(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t);

  static Ends<BigFloat> of(Unary function, const BigFloat& a) {
    return bracket([&](mpfr_ptr result, mpfr_rnd_t mode) { return function(result, a.raw(), mode); });
  }
  static Ends<BigFloat> of(Binary function, const BigFloat& a, const BigFloat& b) {
    return bracket([&](mpfr_ptr result, mpfr_rnd_t mode) { return function(result, a.raw(), b.raw(), mode); });
  }

  static mpfr_rnd_t mode_of(Direction direction) {
    switch (direction) {
      case Direction::Nearest: return MPFR_RNDN;
      case Direction::TowardZero: return MPFR_RNDZ;
      case Direction::Down: return MPFR_RNDD;
      case Direction::Up: break;
    }
    return MPFR_RNDU;
  }

  static Unary mpfr_form(Library function) {
    switch (function) {
      case Library::Exp: return mpfr_exp;
      case Library::Log: return mpfr_log;
      case Library::Log2: return mpfr_log2;
      case Library::Log1p: return mpfr_log1p;
      case Library::Tanh: return mpfr_tanh;
      case Library::Erf: return mpfr_erf;
      case Library::Erfc: return mpfr_erfc;
      case Library::Sin: return mpfr_sin;
      case Library::Cos: break;
    }
    return mpfr_cos;
  }

  boost::multiprecision::number<boost::multiprecision::mpfr_float_backend<Digits>, boost::multiprecision::et_off>
      number_;
};

}  // namespace tpcheck
