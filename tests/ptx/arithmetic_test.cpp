#include <mpfr.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>

#include "numeric/format.h"
#include "numeric/random.h"
#include "tests/ptx/rig.h"

// Single instructions, against host arithmetic, MPFR and the pseudocode of the PTX ISA.
namespace tpcheck::test {
namespace {

using Bits = uint64_t;
using Operands = std::array<Bits, 3>;
using Cases = std::vector<Operands>;

// Runs `text` once for each case. It finds the operands in %x1-3, %r1-3 and %h1-3, and leaves its result in %x0, %r0,
// %h0 or %p0.
std::vector<Bits> evaluate(const std::string& text, Cases cases, uint64_t seed = 0) {
  std::string body = "mad.wide.u32 %in, %i, 24, %in; mad.wide.u32 %out, %i, 8, %out;\n";
  for (int i = 1; i <= 3; ++i)
    body += fmt::format("ld.u64 %x{0}, [%in+{1}]; ld.u32 %r{0}, [%in+{1}]; ld.u16 %h{0}, [%in+{1}];\n", i, 8 * (i - 1));
  const char* result = contains(text, "%x0")   ? ""
                       : contains(text, "%r0") ? "cvt.u64.u32 %x0, %r0;"
                       : contains(text, "%h0") ? "cvt.u64.u16 %x0, %h0;"
                                               : "selp.u64 %x0, 1, 0, %p0;";
  const ptx::Module module(kernel_text(body + text + ";\n" + result + "st.u64 [%out], %x0;"), "test.ptx");
  const size_t count = cases.size();
  cases.resize((count + 31) / 32 * 32);
  std::vector<Bits> results = at_every_width([&] {
    Rig rig(seed);
    const uint64_t out = rig.output<Bits>(cases.size());
    rig.run(module, "k", shape(cases.size() / 32, 32), rig.input(cases), out);
    return rig.read<Bits>(out);
  });
  results.resize(count);
  return results;
}

Bits evaluate_one(const std::string& text, Operands operands = {}, uint64_t seed = 0) {
  return evaluate(text, {operands}, seed)[0];
}

Bits low_bits(Bits x, int count) { return count == 64 ? x : x & ((Bits{1} << count) - 1); }

void check(const std::string& text, const Cases& cases, const std::function<Bits(Bits, Bits, Bits)>& expected,
           Bits mask = ~Bits{0}) {
  INFO(text);
  const std::vector<Bits> results = evaluate(text, cases);
  for (size_t i = 0; i < cases.size(); ++i) {
    const auto [a, b, c] = cases[i];
    const Bits wanted = expected(a, b, c) & mask;
    if ((results[i] & mask) != wanted) {
      FAIL_CHECK(fmt::format("{:#x}, {:#x}, {:#x} gives {:#x}, not {:#x}", a, b, c, results[i], wanted));
      return;
    }
  }
  SUCCEED();
}

char letter(int bits) { return bits == 64 ? 'x' : bits == 32 ? 'r' : 'h'; }

// "OPCODE %r0, %r1, %r2" for the widths of the result and the operands.
std::string statement(const std::string& opcode, const std::vector<int>& widths) {
  std::string text = opcode;
  for (size_t i = 0; i < widths.size(); ++i)
    text += fmt::format("{} %{}{}", i == 0 ? "" : ",", widths[i] == 1 ? 'p' : letter(widths[i]), i);
  return text;
}

const Cases& integer_cases() {
  static const Cases cases = [] {
    Random random(1);
    Cases all(4096);
    for (Operands& operands : all) {
      for (Bits& x : operands) {
        const Bits edge = (Bits{1} << std::array{0, 7, 8, 15, 16, 31, 32, 63}[random.below(8)]) + random.below(3) - 1;
        x = std::array<Bits, 6>{random.bits(),     random.bits() >> random.below(64), edge, -edge, random.bits() % 70,
                                random.bits() % 70}[random.below(6)];
      }
    }
    return all;
  }();
  return cases;
}

// Any bits, values that are close together or nearly cancel, short significands that make ties, and special values.
Cases float_cases(Scalar type, size_t count = 4096) {
  const Format& format = format_of(type);
  Random random(2, format.name);
  const std::array<double, 8> special = {
      0, 1, kInfinity, kNaN, format.highest, power_of_two(format.min_exponent), decode(1, type), 0.5};
  Cases cases(count);
  for (Operands& operands : cases) {
    const int64_t kind = random.below(5);
    for (Bits& x : operands) {
      const double sign = random.below(2) == 0 ? 1 : -1;
      const double moderate = std::ldexp(kind == 1 ? random.uniform() : random.below(1 << 13), random.below(40) - 25);
      const double tiny =
          std::ldexp(random.uniform(), format.min_exponent / (1 + random.below(2)) + 4 - random.below(20));
      const double value = random.below(8) == 0 ? special[random.below(8)] : kind == 4 ? tiny : moderate;
      x = kind == 0 ? low_bits(random.bits(), 8 * format.bytes) : encode(round_to(sign * value, type), type);
    }
    if (random.below(8) == 0)
      operands[2] = encode(round_to(-decode(operands[0], type) * decode(operands[1], type), type), type);
  }
  return cases;
}

constexpr std::array<std::pair<const char*, Direction>, 4> kRoundings = {
    {{"rn", Direction::Nearest}, {"rz", Direction::TowardZero}, {"rm", Direction::Down}, {"rp", Direction::Up}}};

Bits encoded(double x, Scalar type) {
  return type == Scalar::F64 && std::isnan(x) ? 0xfff8000000000000 : encode(x, type);
}

double flushed(double x, Scalar type, bool flushes) {
  return flushes && std::abs(x) < power_of_two(format_of(type).min_exponent) ? std::copysign(0.0, x) : x;
}

using Exact = std::function<int(mpfr_ptr, mpfr_ptr, mpfr_ptr, mpfr_ptr, mpfr_rnd_t)>;

// MPFR's result in `type`, with its subnormals and its overflow.
double rounded(const Exact& operation, std::array<double, 3> operands, Scalar type, Direction direction) {
  const Format& format = format_of(type);
  const mpfr_rnd_t mode = std::array{MPFR_RNDN, MPFR_RNDZ, MPFR_RNDD, MPFR_RNDU}[static_cast<int>(direction)];
  MPFR_DECL_INIT(a, 64);
  MPFR_DECL_INIT(b, 64);
  MPFR_DECL_INIT(c, 64);
  mpfr_set_d(a, operands[0], mode);
  mpfr_set_d(b, operands[1], mode);
  mpfr_set_d(c, operands[2], mode);
  mpfr_t result;
  mpfr_init2(result, format.precision);
  const int inexact = operation(result, a, b, c, mode);
  const std::pair range = {mpfr_get_emin(), mpfr_get_emax()};
  mpfr_set_emin(format.min_exponent - format.precision + 2);
  mpfr_set_emax(exponent_of(format.highest) + 1);
  mpfr_subnormalize(result, mpfr_check_range(result, inexact, mode), mode);
  const double value = mpfr_get_d(result, mode);
  mpfr_set_emin(range.first);
  mpfr_set_emax(range.second);
  mpfr_clear(result);
  return value;
}

Exact unary(int (*f)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t)) {
  return [f](mpfr_ptr r, mpfr_ptr a, mpfr_ptr, mpfr_ptr, mpfr_rnd_t mode) { return f(r, a, mode); };
}
Exact binary(int (*f)(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t)) {
  return [f](mpfr_ptr r, mpfr_ptr a, mpfr_ptr b, mpfr_ptr, mpfr_rnd_t mode) { return f(r, a, b, mode); };
}
int reciprocal(mpfr_ptr r, mpfr_srcptr a, mpfr_rnd_t mode) { return mpfr_ui_div(r, 1, a, mode); }
// Unlike MPFR's, it takes -0 to -infinity.
int reciprocal_root(mpfr_ptr r, mpfr_srcptr a, mpfr_rnd_t mode) {
  return mpfr_zero_p(a) ? reciprocal(r, a, mode) : mpfr_rec_sqrt(r, a, mode);
}

Bits f32(double x) { return encode(x, Scalar::F32); }

struct Integer {
  int bits;
  bool is_signed;

  std::string name() const { return fmt::format("{}{}", is_signed ? 's' : 'u', bits); }
  __int128_t least() const { return is_signed ? -(__int128_t{1} << (bits - 1)) : 0; }
  __int128_t most() const { return least() + (__int128_t{1} << bits) - 1; }
  __int128_t operator()(Bits x) const { return low_bits(x - least(), bits) + least(); }
};

constexpr std::array<Integer, 8> kIntegers = {
    {{8, false}, {8, true}, {16, false}, {16, true}, {32, false}, {32, true}, {64, false}, {64, true}}};

TEST_CASE("integer arithmetic matches 128-bit host arithmetic", "[ptx]") {
  for (const Integer t : std::span(kIntegers).subspan(2)) {
    const int n = t.bits;
    const auto same = [&](const std::string& opcode, size_t operands,
                          const std::function<Bits(Bits, Bits, Bits)>& expected) {
      check(statement(opcode + "." + t.name(), std::vector(operands + 1, n)), integer_cases(), expected,
            low_bits(~Bits{0}, n));
    };
    const auto product = [&](Bits a, Bits b) { return static_cast<__uint128_t>(t(a)) * t(b); };
    same("add", 2, [](Bits a, Bits b, Bits) { return a + b; });
    same("sub", 2, [](Bits a, Bits b, Bits) { return a - b; });
    same("mul.lo", 2, [](Bits a, Bits b, Bits) { return a * b; });
    same("mad.lo", 3, [](Bits a, Bits b, Bits c) { return a * b + c; });
    same("mul.hi", 2, [&](Bits a, Bits b, Bits) { return product(a, b) >> n; });
    same("mad.hi", 3, [&](Bits a, Bits b, Bits c) { return (product(a, b) >> n) + c; });
    same("div", 2, [&](Bits a, Bits b, Bits) { return t(b) == 0 ? -1 : t(a) / t(b); });
    same("rem", 2, [&](Bits a, Bits b, Bits) { return t(b) == 0 ? t(a) : t(a) % t(b); });
    same("min", 2, [&](Bits a, Bits b, Bits) { return std::min(t(a), t(b)); });
    same("max", 2, [&](Bits a, Bits b, Bits) { return std::max(t(a), t(b)); });
    same("sad", 3, [&](Bits a, Bits b, Bits c) { return std::max(t(a) - t(b), t(b) - t(a)) + c; });
    if (t.is_signed) same("abs", 1, [&](Bits a, Bits, Bits) { return std::max(t(a), -t(a)); });
    if (t.is_signed) same("neg", 1, [](Bits a, Bits, Bits) { return -a; });
    const auto count = [](Bits b) { return std::min<Bits>(low_bits(b, 32), 64); };
    check(statement("shr." + t.name(), {n, n, 32}), integer_cases(),
          [&](Bits a, Bits b, Bits) { return low_bits(t(a) >> count(b), n); });
    check(statement(fmt::format("shl.b{}", n), {n, n, 32}), integer_cases(),
          [&](Bits a, Bits b, Bits) { return low_bits(__uint128_t{a} << count(b), n); });
    const auto compares = [&](const std::string& relation, const std::function<bool(__int128_t, __int128_t)>& holds) {
      check(statement("setp." + relation + "." + t.name(), {1, n, n}), integer_cases(),
            [&](Bits a, Bits b, Bits) { return holds(t(a), t(b)); });
    };
    compares("lt", std::less());
    compares("le", std::less_equal());
    compares("eq", std::equal_to());
    compares("ne", std::not_equal_to());
    compares("ge", std::greater_equal());
    compares("gt", std::greater());
    if (n == 64) continue;
    check(statement("mad.wide." + t.name(), {2 * n, n, n, 2 * n}), integer_cases(),
          [&](Bits a, Bits b, Bits c) { return low_bits(product(a, b) + c, 2 * n); });
  }
}

TEST_CASE("carries, saturation and small dot products", "[ptx]") {
  const Cases& cases = integer_cases();
  const Integer s32 = {32, true};
  const Integer s24 = {24, true};
  const std::string halves = "mov.b64 {%r4, %r5}, %x1; mov.b64 {%r6, %r7}, %x2;";
  check(halves + "add.cc.u32 %r4, %r4, %r6; addc.u32 %r5, %r5, %r7; mov.b64 %x0, {%r4, %r5}", cases,
        [](Bits a, Bits b, Bits) { return a + b; });
  check(halves + "sub.cc.u32 %r4, %r4, %r6; subc.u32 %r5, %r5, %r7; mov.b64 %x0, {%r4, %r5}", cases,
        [](Bits a, Bits b, Bits) { return a - b; });
  check("mad.lo.cc.u64 %x4, %x1, %x2, %x3; madc.hi.u64 %x0, %x1, %x2, 0", cases,
        [](Bits a, Bits b, Bits c) { return (__uint128_t{a} * b + c) >> 64; });
  check(
      "sub.sat.s32 %r0, %r1, %r2", cases,
      [&](Bits a, Bits b, Bits) { return std::clamp(s32(a) - s32(b), s32.least(), s32.most()); }, UINT32_MAX);
  check(
      "mad24.hi.s32 %r0, %r1, %r2, %r3", cases, [&](Bits a, Bits b, Bits c) { return (s24(a) * s24(b) >> 16) + c; },
      UINT32_MAX);
  check("max.relu.s32 %r0, %r1, %r2", cases, [&](Bits a, Bits b, Bits) { return std::max({s32(a), s32(b), s32(0)}); });
  CHECK(evaluate_one("add.u16x2 %r0, 0xffff8000, 0x00028001") == 0x00010001);
  CHECK(evaluate_one("min.u16x2 %r0, 0xffff0003, 0x00028001") == 0x00020003);
  CHECK(evaluate_one("max.s16x2.relu %r0, 0xffff0003, 0xfffe8001") == 0x00000003);
  CHECK(evaluate_one("vabsdiff4.u32.u32.u32 %r0, 0x01ff0510, 0x03000520, 0") == 0x02ff0010);
  CHECK(evaluate_one("vabsdiff2.s32.s32.s32.add %r0, 0xffff0003, 0x00010001, 100") == 104);
  check(
      "dp4a.s32.u32 %r0, %r1, %r2, %r3", cases,
      [](Bits a, Bits b, Bits c) {
        for (int i = 0; i < 32; i += 8) c += static_cast<int8_t>(a >> i) * static_cast<uint8_t>(b >> i);
        return c;
      },
      UINT32_MAX);
  check(
      "dp2a.hi.u32.s32 %r0, %r1, %r2, %r3", cases,
      [](Bits a, Bits b, Bits c) {
        return c + static_cast<uint16_t>(a) * static_cast<int8_t>(b >> 16) +
               static_cast<uint16_t>(a >> 16) * static_cast<int8_t>(b >> 24);
      },
      UINT32_MAX);
}

// The number whose bit i is `bit(i)`.
Bits from_bits(int count, const std::function<bool(Bits)>& bit) {
  Bits x = 0;
  for (int i = 0; i < count; ++i) x |= Bits{bit(i)} << i;
  return x;
}

TEST_CASE("bit instructions match their definitions bit by bit", "[ptx]") {
  const Cases& cases = integer_cases();
  for (const Integer t : std::span(kIntegers).subspan(4)) {
    const int n = t.bits;
    const Bits top = n - 1;
    check(statement("bfe." + t.name(), {n, n, 32, 32}), cases, [&](Bits a, Bits b, Bits c) {
      const Bits position = b & 255;
      const Bits length = c & 255;
      const bool sign = t.is_signed && length != 0 && (a >> std::min(position + length - 1, top) & 1) != 0;
      return from_bits(
          n, [&](Bits i) { return i < length && position + i <= top ? (a >> (position + i) & 1) != 0 : sign; });
    });
    check(
        statement("bfind." + t.name(), {32, n}), cases,
        [&](Bits a, Bits, Bits) { return std::bit_width<Bits>(t(a) < 0 ? ~t(a) : t(a)) - Bits{1}; }, UINT32_MAX);
    const std::string type = fmt::format(".b{}", n);
    check(statement("bfi" + type, {n, n, n, 32}) + ", 13", cases, [&](Bits a, Bits b, Bits c) {
      return from_bits(n, [&](Bits i) { return (i - (c & 255) < 13 ? a >> (i - (c & 255)) : b >> i) & 1; });
    });
    check(statement("brev" + type, {n, n}), cases,
          [&](Bits a, Bits, Bits) { return from_bits(n, [&](Bits i) { return a >> (top - i) & 1; }); });
    check(statement("popc" + type, {32, n}), cases, [&](Bits a, Bits, Bits) { return std::popcount(low_bits(a, n)); });
    check(statement("clz" + type, {32, n}), cases,
          [&](Bits a, Bits, Bits) { return n - std::bit_width(low_bits(a, n)); });
    check(statement("xor" + type, {n, n, n}), cases, [&](Bits a, Bits b, Bits) { return low_bits(a ^ b, n); });
    check(statement("cnot" + type, {n, n}), cases, [&](Bits a, Bits, Bits) { return low_bits(a, n) == 0; });
  }
  const auto both = [](Bits a, Bits b) { return b << 32 | low_bits(a, 32); };
  check(
      "lop3.b32 %r0, %r1, %r2, %r3, ((0xf0 & 0xcc) | 0xaa) ^ 0xf0", cases,
      [](Bits a, Bits b, Bits c) { return ((a & b) | c) ^ a; }, UINT32_MAX);
  check("shf.l.wrap.b32 %r0, %r1, %r2, %r3", cases,
        [&](Bits a, Bits b, Bits c) { return both(a, b) << (c & 31) >> 32; });
  check(
      "shf.r.clamp.b32 %r0, %r1, %r2, %r3", cases,
      [&](Bits a, Bits b, Bits c) { return both(a, b) >> std::min<uint32_t>(c, 32); }, UINT32_MAX);
  check("prmt.b32 %r0, %r1, %r2, %r3", cases, [&](Bits a, Bits b, Bits c) {
    return from_bits(32, [&](Bits i) {
      const Bits selector = c >> (i / 8 * 4);
      return both(a, b) >> (8 * (selector & 7) + ((selector & 8) != 0 ? 7 : i % 8)) & 1;
    });
  });
  check(
      "prmt.b32.f4e %r0, %r1, %r2, %r3", cases, [&](Bits a, Bits b, Bits c) { return both(a, b) >> (8 * (c & 3)); },
      UINT32_MAX);
  check("bmsk.wrap.b32 %r0, %r1, %r2", cases,
        [](Bits a, Bits b, Bits) { return from_bits(32, [&](Bits i) { return i - (a & 31) < (b & 31); }); });
  check(
      "szext.clamp.s32 %r0, %r1, %r2", cases,
      [](Bits a, Bits b, Bits) {
        const int count = std::min<uint32_t>(b, 32);
        return count == 0 ? 0 : Integer{count, true}(a);
      },
      UINT32_MAX);
  check("mov.b64 {%h4, %h5, _, %h6}, %x1; mov.b64 %x0, {%h6, %h4, %h2, %h5}", cases,
        [](Bits a, Bits b, Bits) { return a >> 48 | (a & 0xffff) << 16 | (b & 0xffff) << 32 | (a >> 16) << 48; });
  // The examples of the PTX ISA.
  CHECK(evaluate("fns.b32 %r0, 0xaaaaaaaa, %r1, %r2", {{3, 1}, {3, UINT32_MAX}, {2, 1}, {2, UINT32_MAX}}) ==
        std::vector<Bits>{3, 3, 3, 1});
}

TEST_CASE("floating-point arithmetic matches MPFR in every mode", "[ptx]") {
  const std::vector<std::tuple<std::string, size_t, Exact>> operations = {
      {"add", 2, binary(mpfr_add)}, {"sub", 2, binary(mpfr_sub)},  {"mul", 2, binary(mpfr_mul)}, {"fma", 3, mpfr_fma},
      {"div", 2, binary(mpfr_div)}, {"sqrt", 1, unary(mpfr_sqrt)}, {"rcp", 1, unary(reciprocal)}};
  for (const Scalar type : {Scalar::F32, Scalar::F64, Scalar::F16, Scalar::BF16}) {
    const int bits = 8 * format_of(type).bytes;
    const Cases cases = float_cases(type);
    for (const auto& operation : std::span(operations).first(bits == 16 ? 4 : operations.size())) {
      for (const auto& rounding : std::span(kRoundings).first(bits == 16 ? 1 : 4)) {
        for (const bool flushes : {false, true}) {
          if (flushes && type != Scalar::F32 && type != Scalar::F16) continue;
          const auto expected = [&](Bits a, Bits b, Bits c) {
            const auto in = [&](Bits x) { return flushed(decode(low_bits(x, bits), type), type, flushes); };
            return encoded(
                flushed(rounded(std::get<2>(operation), {in(a), in(b), in(c)}, type, rounding.second), type, flushes),
                type);
          };
          const std::string opcode =
              fmt::format("{}.{}{}.{}", std::get<0>(operation), rounding.first, flushes ? ".ftz" : "", name_of(type));
          check(statement(opcode, std::vector(std::get<1>(operation) + 1, bits)), cases, expected);
          if (bits != 16) continue;
          check(statement(opcode + "x2", std::vector(std::get<1>(operation) + 1, 32)), integer_cases(),
                [&](Bits a, Bits b, Bits c) { return expected(a, b, c) | expected(a >> 16, b >> 16, c >> 16) << 16; });
        }
      }
    }
  }
}

TEST_CASE("floats compare, and keep signs and NaN as specified", "[ptx]") {
  for (const Scalar type : {Scalar::F32, Scalar::F64, Scalar::F16, Scalar::BF16}) {
    const int n = 8 * format_of(type).bytes;
    const auto of_two = [&](const std::string& opcode, bool predicate, const std::function<double(double, double)>& f) {
      check(statement(fmt::format("{}.{}", opcode, name_of(type)), {predicate ? 1 : n, n, n}), float_cases(type),
            [&](Bits a, Bits b, Bits) {
              const double result = f(decode(a, type), decode(b, type));
              return predicate ? result != 0 : encoded(result, type);
            });
    };
    of_two("setp.lt", true, std::less());
    of_two("setp.ge", true, std::greater_equal());
    of_two("setp.ne", true, [](double a, double b) { return a < b || a > b; });
    of_two("setp.neu", true, std::not_equal_to());
    of_two("setp.leu", true, [](double a, double b) { return !(a > b); });
    of_two("setp.nan", true, [](double a, double b) { return std::isunordered(a, b); });
    of_two("setp.num", true, [](double a, double b) { return !std::isunordered(a, b); });
    const auto least = [](double a, double b) {
      return a == b && std::signbit(b) ? b : a == b ? a : std::isnan(a) ? b : std::isnan(b) ? a : std::min(a, b);
    };
    of_two("min", false, least);
    of_two("max", false, [&](double a, double b) { return -least(-a, -b); });
    if (type == Scalar::F64) continue;
    of_two("min.NaN", false, [&](double a, double b) { return std::isunordered(a, b) ? kNaN : least(a, b); });
    of_two("max.NaN", false, [&](double a, double b) { return std::isunordered(a, b) ? kNaN : -least(-a, -b); });
  }
  CHECK(evaluate_one("max.xorsign.abs.f32 %r0, 2.0, -3.0") == f32(-3));
  CHECK(evaluate_one("copysign.f32 %r0, -1.0, 3.0") == f32(-3));
  CHECK(evaluate_one("neg.f16x2 %r0, %r1", {0x3c00bc00}) == 0xbc003c00);
  CHECK(evaluate_one("abs.f64 %x0, %x1", {0xc000000000000001}) == 0x4000000000000001);
  CHECK(evaluate("add.sat.f32 %r0, %r1, 0.25", {{f32(2)}, {f32(-2)}, {f32(kNaN)}, {f32(0.5)}}) ==
        std::vector{f32(1), f32(0), f32(0), f32(0.75)});
  CHECK(evaluate_one("fma.rn.relu.f16x2 %r0, %r1, %r1, %r2", {0x3c003c00, 0xc0004000}) == 0x00004200);
  CHECK(evaluate_one("set.gt.f16x2.f16x2 %r0, %r1, %r2", {0x40003c00, 0x3c004000}) == 0x3c000000);
  CHECK(evaluate_one("set.lt.u32.f32 %r0, 1.0, 2.0") == UINT32_MAX);
  CHECK(evaluate_one("setp.eq.u32 %p3, 1, 2; setp.lt.and.s32 %p1|%p0, 2, 1, !%p3") == 1);
  CHECK(evaluate("slct.u32.f32 %r0, 7, 8, %r1", {{f32(-0.0)}, {f32(-1)}, {f32(kNaN)}}) == std::vector<Bits>{7, 8, 8});
  CHECK(evaluate("testp.subnormal.f32 %p0, %r1", {{0}, {1}, {f32(1)}}) == std::vector<Bits>{0, 1, 0});
  CHECK(evaluate("testp.finite.f32 %p0, %r1", {{0}, {f32(kInfinity)}, {f32(kNaN)}}) == std::vector<Bits>{1, 0, 0});
}

TEST_CASE("conversions round once, in every mode", "[ptx]") {
  constexpr std::array kFloats = {Scalar::F16, Scalar::BF16, Scalar::F32, Scalar::F64};
  for (const Scalar from : kFloats) {
    const int n = 8 * format_of(from).bytes;
    const Cases cases = float_cases(from);
    for (const auto& rounding : kRoundings) {
      const auto whole = [&](Bits a) { return round_unbounded(decode(a, from), Scalar::I64, rounding.second); };
      for (const Scalar to : kFloats) {
        const int m = 8 * format_of(to).bytes;
        const std::string mode = to == from ? fmt::format(".{}i", rounding.first)
                                 : m > n    ? ""
                                            : fmt::format(".{}", rounding.first);
        check(statement(fmt::format("cvt{}.{}.{}", mode, name_of(to), name_of(from)), {m, n}), cases,
              [&](Bits a, Bits, Bits) {
                if (from == Scalar::BF16 && to == Scalar::F32) return a << 16;
                return encoded(to == from ? whole(a) : rounded(unary(mpfr_set), {decode(a, from)}, to, rounding.second),
                               to);
              });
      }
      for (const Integer t : kIntegers) {
        check(statement(fmt::format("cvt.{}i.{}.{}", rounding.first, t.name(), name_of(from)), {64, n}), cases,
              [&](Bits a, Bits, Bits) {
                if (std::isnan(whole(a))) return n == 64 || t.bits == 64 ? t(Bits{1} << (t.bits - 1)) : 0;
                return std::clamp(static_cast<__int128_t>(std::clamp(whole(a), -1e30, 1e30)), t.least(), t.most());
              });
        check(statement(fmt::format("cvt.{}.{}.{}", rounding.first, name_of(from), t.name()), {n, 64}), integer_cases(),
              [&](Bits a, Bits, Bits) {
                const auto high = static_cast<double>(t(a) >> 32) * 0x1p32;
                return t(a) == 0 ? 0
                                 : encoded(rounded(binary(mpfr_add), {high, static_cast<double>(t(a) & UINT32_MAX)},
                                                   from, rounding.second),
                                           from);
              });
      }
    }
  }
  for (const Integer from : kIntegers) {
    for (const Integer to : kIntegers) {
      const std::string types = fmt::format(".{}.{} %x0, %x1", to.name(), from.name());
      check("cvt" + types, integer_cases(), [&](Bits a, Bits, Bits) { return to(from(a)); });
      check("cvt.sat" + types, integer_cases(),
            [&](Bits a, Bits, Bits) { return std::clamp(from(a), to.least(), to.most()); });
    }
  }
}

TEST_CASE("packed, saturating and fp8 conversions", "[ptx]") {
  const Cases singles = float_cases(Scalar::F32, 1 << 14);
  Cases every_half;
  for (Bits i = 0; i < 1 << 16; ++i) every_half.push_back({i | (i ^ 0x5555) << 16});
  for (const Scalar to : {Scalar::F16, Scalar::BF16, Scalar::E4M3, Scalar::E5M2}) {
    const int n = 8 * format_of(to).bytes;
    for (const bool relu : {false, true}) {
      const auto narrowed = [&](double x) {
        return encode(round_to(relu && x <= 0 ? 0 : x, to, Direction::Nearest, true), to);
      };
      const std::string opcode = fmt::format("cvt.rn.satfinite{}.{}x2", relu ? ".relu" : "", name_of(to));
      check(statement(opcode + ".f32", {2 * n, 32, 32}), singles, [&](Bits a, Bits b, Bits) {
        return narrowed(decode(a, Scalar::F32)) << n | narrowed(decode(b, Scalar::F32));
      });
      if (n != 8) continue;
      check(opcode + ".f16x2 %h0, %r1", every_half, [&](Bits a, Bits, Bits) {
        return narrowed(decode(a >> 16, Scalar::F16)) << 8 | narrowed(decode(a & 0xffff, Scalar::F16));
      });
    }
    if (n != 8) continue;
    const auto widened = [&](Bits x) { return encode(decode(x & 0xff, to), Scalar::F16); };
    check(fmt::format("cvt.rn.f16x2.{}x2 %r0, %h1", name_of(to)), every_half,
          [&](Bits a, Bits, Bits) { return widened(a >> 8) << 16 | widened(a); });
  }
  check("cvt.rz.tf32.f32 %r0, %r1", singles, [](Bits a, Bits, Bits) {
    return encode(round_to(decode(a, Scalar::F32), Scalar::TF32, Direction::TowardZero), Scalar::TF32);
  });
  CHECK(evaluate("cvt.rna.tf32.f32 %r0, %r1", {{0x3f801000}, {0xbf800fff}, {0x7f7fffff}}) ==
        std::vector<Bits>{0x3f802000, 0xbf800000, 0x7f800000});
  CHECK(evaluate_one("cvt.rpi.ftz.s32.f32 %r0, %r1", {1}) == 0);
  CHECK(evaluate_one("cvt.sat.f32.f32 %r0, %r1", {f32(1.5)}) == f32(1));
  CHECK(evaluate_one("cvt.pack.sat.s8.s32.b32 %r0, 300, -300, 0x12345678") == 0x56787f80);
  CHECK(evaluate_one("cvt.pack.sat.u16.s32 %r0, 70000, -1") == 0xffff0000);
}

TEST_CASE("approximate instructions give a neighbour of the true value", "[ptx]") {
  const std::vector<std::pair<std::string, Exact>> functions = {
      {"ex2.approx", unary(mpfr_exp2)},         {"lg2.approx", unary(mpfr_log2)},
      {"rcp.approx", unary(reciprocal)},        {"sqrt.approx", unary(mpfr_sqrt)},
      {"rsqrt.approx", unary(reciprocal_root)}, {"sin.approx", unary(mpfr_sin)},
      {"cos.approx", unary(mpfr_cos)},          {"div.full", binary(mpfr_div)}};
  const Cases cases = float_cases(Scalar::F32);
  for (const auto& function : functions) {
    const std::string text = function.first + ".f32 %r0, %r1" + (function.first == "div.full" ? ", %r2" : "");
    const auto bound = [&](Bits a, Bits b, Direction direction) {
      return f32(rounded(function.second, {decode(a, Scalar::F32), decode(b, Scalar::F32)}, Scalar::F32, direction));
    };
    check(text, cases, [&](Bits a, Bits b, Bits) { return bound(a, b, Direction::Nearest); });
    std::set<std::vector<Bits>> outcomes;
    for (uint64_t seed = 1; seed <= 8; ++seed) outcomes.insert(evaluate(text, cases, seed));
    INFO(text);
    CHECK(outcomes.size() >= 3);
    for (size_t i = 0; i < cases.size(); ++i) {
      const Bits below = bound(cases[i][0], cases[i][1], Direction::Down);
      const Bits above = bound(cases[i][0], cases[i][1], Direction::Up);
      for (const std::vector<Bits>& results : outcomes) {
        if (results[i] != below && results[i] != above) FAIL(fmt::format("{:#x} gives {:#x}", cases[i][0], results[i]));
      }
    }
  }
  CHECK(evaluate("div.approx.f32 %r0, %r1, %r2",
                 {{f32(0x1p127), f32(-0x1p127)}, {f32(kInfinity), f32(0x1p127)}, {f32(6), f32(3)}}) ==
        std::vector{f32(-0.0), f32(kNaN), f32(2)});
  CHECK(evaluate("ex2.approx.ftz.f32 %r0, %r1", {{f32(-130)}, {f32(1000)}}, 3) == std::vector{f32(0), f32(kInfinity)});
  CHECK(evaluate_one("ex2.approx.f16x2 %r0, %r1", {0x4200bc00}) == 0x48003800);
  CHECK(evaluate_one("rcp.approx.ftz.f64 %x0, 3.0") == 0x3fd5555500000000);
}

// The expected products are those in the SASS of ptxas 13.0 for sm_90.
TEST_CASE("an approximate quotient by a literal is a product, which an addition absorbs", "[ptx]") {
  const Cases cases = float_cases(Scalar::F32);
  const auto single = [](Bits x) { return std::bit_cast<float>(static_cast<uint32_t>(x)); };
  const auto product = [&](const std::string& text, float scale, float reciprocal) {
    check(text, cases, [&](Bits a, Bits, Bits) { return f32(single(a) * scale * reciprocal); });
  };
  product("div.approx.f32 %r0, %r1, 0f40400000", 1, 0.33333334F);
  product("mov.b32 %r4, 0f40E00000; div.full.f32 %r0, %r1, %r4", 1, 0.14285715F);
  product("div.full.f32 %r0, %r1, 0f7F400000", 0.25F, 1.5673258478e-38F);
  product("div.approx.f32 %r0, %r1, 0f7F400000", 1, 0);
  product("div.full.f32 %r0, %r1, 0f00000300", 0x1p24F, 5.5384501475e34F);
  check("div.full.f32 %r4, %r1, 0f40400000; add.f32 %r0, %r4, %r2", cases,
        [&](Bits a, Bits b, Bits) { return f32(std::fma(single(a), 0.33333334F, single(b))); });
  CHECK(evaluate("div.full.ftz.f32 %r0, %r1, 0f40400000", {{f32(0x1p-125)}, {f32(-0x1p-127)}}) ==
        std::vector{f32(0), f32(-0.0)});

  // A register with another write is no literal, and other seeds treat a literal as any divisor.
  const std::string unknown = "mov.b32 %r4, 0f40E00000; div.full.f32 %r0, %r1, %r4; mov.b32 %r4, %r2";
  check(unknown, cases, [&](Bits a, Bits, Bits) { return f32(single(a) / 7); });
  for (uint64_t seed = 1; seed <= 4; ++seed)
    CHECK((evaluate("div.full.f32 %r0, %r1, 0f40E00000", cases, seed) == evaluate(unknown, cases, seed)));
}

TEST_CASE("tanh.approx is coarse, within its documented error", "[ptx]") {
  const Cases cases = float_cases(Scalar::F32);
  const std::vector<Bits> results = evaluate("tanh.approx.f32 %r0, %r1", cases);
  double worst = 0;
  for (size_t i = 0; i < cases.size(); ++i) {
    const double exact = std::tanh(decode(cases[i][0], Scalar::F32));
    const double got = decode(results[i], Scalar::F32);
    REQUIRE(std::isnan(got) == std::isnan(exact));
    if (std::abs(exact) > 0) worst = std::max(worst, std::abs(got / exact - 1));
  }
  CHECK(worst <= 0x1p-11);
  CHECK(worst > 0x1p-12);
}

TEST_CASE("only unmarked products and sums fuse, and the seed decides", "[ptx]") {
  const Operands operands = {f32(1 + 0x1p-12), f32(1 + 0x1p-11)};
  const auto outcomes = [&](const std::string& text) {
    std::set<Bits> seen;
    for (uint64_t seed = 0; seed < 8; ++seed) seen.insert(evaluate_one(text, operands, seed));
    return seen;
  };
  CHECK(evaluate_one("mul.f32 %r4, %r1, %r1; sub.f32 %r0, %r4, %r2", operands) == f32(0x1p-24));
  CHECK(outcomes("mul.f32 %r4, %r1, %r1; sub.f32 %r0, %r2, %r4") == std::set{f32(0), f32(-0x1p-24)});
  CHECK(outcomes("mul.rn.f32 %r4, %r1, %r1; sub.f32 %r0, %r4, %r2") == std::set{f32(0)});
  CHECK(outcomes("mul.f32 %r4, %r1, %r1; sub.rn.f32 %r0, %r4, %r2") == std::set{f32(0)});
  CHECK(outcomes("mul.f32 %r4, %r1, %r1; mov.b32 %r1, 0; sub.f32 %r0, %r4, %r2") == std::set{f32(0)});
  CHECK(outcomes("mul.f32 %r4, %r1, %r1; mov.b32 %r4, %r2; sub.f32 %r0, %r4, %r2") == std::set{f32(0)});
  // As ptxas does: through a negation, over a factor, and only if the product has no other use.
  CHECK(evaluate_one("mul.f32 %r1, %r1, %r1; neg.f32 %r4, %r1; mov.b32 %r5, %r4; add.f32 %r0, %r5, %r2", operands) ==
        f32(-0x1p-24));
  CHECK(outcomes("mul.f32 %r4, %r1, %r1; sub.f32 %r0, %r4, %r2; max.f32 %r5, %r4, %r2") == std::set{f32(0)});
  CHECK(outcomes("mul.f32 %r4, %r1, %r1; sub.f32 %r0, %r4, %r2; bra L; L: max.f32 %r5, %r4, %r2") == std::set{f32(0)});
}

// The order of the functions is that of tests/ptx/kernels/math.cu. The ulps are those that CUDA documents.
TEST_CASE("CUDA's math library stays within its documented error", "[ptx]") {
  struct Function {
    const char* name;
    Exact exact;
    double single_ulps;
    double double_ulps;
  };
  const std::vector<Function> functions = {
      {"exp", unary(mpfr_exp), 2, 1},   {"exp2", unary(mpfr_exp2), 2, 1}, {"expm1", unary(mpfr_expm1), 1, 1},
      {"log", unary(mpfr_log), 1, 1},   {"log2", unary(mpfr_log2), 1, 1}, {"log1p", unary(mpfr_log1p), 1, 1},
      {"sin", unary(mpfr_sin), 2, 2},   {"cos", unary(mpfr_cos), 2, 2},   {"tan", unary(mpfr_tan), 4, 2},
      {"tanh", unary(mpfr_tanh), 2, 1}, {"erf", unary(mpfr_erf), 2, 2},   {"rsqrt", unary(reciprocal_root), 2, 1},
      {"atan", unary(mpfr_atan), 2, 2}, {"cbrt", unary(mpfr_cbrt), 1, 1}, {"pow", binary(mpfr_pow), 4, 2},
      {"fmod", binary(mpfr_fmod), 0, 0}};
  for (const Scalar type : {Scalar::F32, Scalar::F64}) {
    std::vector<double> operands;
    for (const Operands& each : float_cases(type, 2048))
      operands.insert(operands.end(), {decode(each[0], type), decode(each[1], type)});
    const size_t count = operands.size() / 2;
    for (size_t f = 0; f < functions.size(); ++f) {
      std::vector<double> exact(count);
      for (size_t i = 0; i < count; ++i)
        exact[i] = rounded(functions[f].exact, {operands[2 * i], operands[2 * i + 1]}, type, Direction::Nearest);
      for (uint64_t seed = 0; seed < 6; ++seed) {
        Rig rig(seed);
        const uint64_t out = rig.output<double>(count);
        rig.run(compiled("math"), type == Scalar::F32 ? "singles" : "doubles", shape(count / 64, 64),
                rig.input(operands), out, static_cast<int>(f));
        const std::vector<double> got = rig.read<double>(out);
        const double ulps = type == Scalar::F32 ? functions[f].single_ulps : functions[f].double_ulps;
        for (size_t i = 0; i < count; ++i) {
          if (got[i] == exact[i] || (std::isnan(got[i]) && std::isnan(exact[i]))) continue;
          if (std::abs(got[i] - exact[i]) <= ulps * power_of_two(spacing_exponent(type, exact[i]))) continue;
          FAIL_CHECK(fmt::format("{} {}({:a}, {:a}) = {:a}, not {:a}, with seed {}", name_of(type), functions[f].name,
                                 operands[2 * i], operands[2 * i + 1], got[i], exact[i], seed));
          break;
        }
      }
    }
  }
}

TEST_CASE("fast math runs, and its choices are listed", "[ptx]") {
  Rig rig;
  const uint64_t in = rig.input(std::vector{1.5, 2.0});
  const uint64_t out = rig.output<double>(1);
  CHECK(rig.machine.choices().empty());
  rig.run(compiled("math_fast"), "singles", shape(1, 1), in, out, 14);
  CHECK(std::abs(rig.read<double>(out)[0] - 2.25) < 1e-6);
  CHECK(rig.machine.choices() == std::set<std::string>{"ex2.approx", "lg2.approx"});
}

}  // namespace
}  // namespace tpcheck::test
