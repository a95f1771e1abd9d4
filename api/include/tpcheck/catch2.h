#pragma once

// For Catch2 2 and 3. Where both are installed, include the one to use before this header.
#if !defined(TWOBLUECUBES_SINGLE_INCLUDE_CATCH_HPP_INCLUDED) && __has_include(<catch2/matchers/catch_matchers.hpp>)
#include <catch2/catch_message.hpp>
#include <catch2/matchers/catch_matchers.hpp>
#define TPCHECK_MATCHER_BASE Catch::Matchers::MatcherBase
#else
#ifndef TWOBLUECUBES_SINGLE_INCLUDE_CATCH_HPP_INCLUDED
#include <catch2/catch.hpp>
#endif
#define TPCHECK_MATCHER_BASE Catch::MatcherBase
#endif

#include <string>
#include <utility>

#include "tpcheck/tpcheck.h"

namespace tpcheck::api {

// REQUIRE_THAT(y, Computes("rmsnorm(x, eps=1e-5) * w", {{"x", x}, {"w", w}}))
class Computes : public TPCHECK_MATCHER_BASE<Tensor> {
 public:
  Computes(std::string expression, Tensors tensors)
      : expression_(std::move(expression)), tensors_(std::move(tensors)) {}

  // A result that could not be judged throws, so that it fails under `!` too.
  bool match(const Tensor& result) const override {
    const Report report = compare(result, expression_, tensors_);
    if (report.verdict == Verdict::Error || report.verdict == Verdict::Undecided) throw NotPassed(report);
    failure_ = report.passed() ? "" : "\n" + report.text;
    if (!report.passed()) return false;
    for (const std::string& note : report.notes) warn(note);
    return true;
  }

  std::string describe() const override { return "computes " + expression_ + failure_; }

 private:
  static void warn(const std::string& note) {
#ifdef CATCH_WARN
    CATCH_WARN(note);
#else
    WARN(note);
#endif
  }

  std::string expression_;
  Tensors tensors_;
  mutable std::string failure_;
};

}  // namespace tpcheck::api

#undef TPCHECK_MATCHER_BASE
