#include "ptx/instructions/matrix_product.h"

#include "numeric/tensor_core_tile.h"
#include "numeric/vectorized.h"
#include "ptx/definedness.h"
#include "ptx/instructions/rounding.h"

namespace tpcheck::ptx {
namespace {

constexpr int kRows = TensorTile::kRows;
constexpr int kColumns = TensorTile::kColumns;

// The operands of an instruction, as positions among its sources.
class Fragments {
 public:
  Fragments(const Warp& warp, const Instruction& instruction)
      : product(warp.kernel->products[instruction.immediate]),
        stretches(product.depth / (4 * elements_per_word(product.a))),
        warp_(warp),
        instruction_(instruction),
        width_(product.a.bits == 64 ? 2 : 1) {}

  // `word` is 1 for the upper row of an f64.
  Slot a(int stretch, int half, int word = 0) const { return source(2 * stretch + half, word); }
  Slot b(int stretch, int word = 0) const { return source(2 * stretches + stretch, word); }
  Slot c(int index, int word = 0) const { return source(3 * stretches + index, word); }
  const Row& operator[](Slot slot) const { return warp_.row(slot); }

  const MatrixProduct& product;
  const int stretches;

 private:
  Slot source(int index, int word) const { return instruction_.source(index * width_ + word); }

  const Warp& warp_;
  const Instruction& instruction_;
  const int width_;
};

// Kernels multiply one A by several Bs in a row, so a handler keeps its latest A unpacked. It starts as all zeros.
class LatestA {
 public:
  // Whether this one differs, in its bits or in how they are read. It is then the latest.
  bool changes_to(const Fragments& in) {
    const int form = 2 * in.stretches + (in.product.a.is_signed() ? 1 : 0);
    const auto core = [&](int i) -> const Row& { return in[in.a(i / 2 * (in.stretches - 1), i % 2)]; };
    const std::array<const Row*, 4> cores = {&core(0), &core(1), &core(2), &core(3)};
    const Lanes differing = lanes_where([&](int lane) {
      const auto difference = [&](int i) { return cores_[i][lane] ^ (*cores[i])[lane]; };
      return (difference(0) | difference(1) | difference(2) | difference(3)) != 0;
    });
    if (differing == 0 && form == form_) return false;
    form_ = form;
    for (size_t i = 0; i < cores.size(); ++i) assign(cores_[i], *cores[i]);
    return true;
  }

 private:
  std::array<Row, 4> cores_;
  int form_;
};

// Turns cores into out[(word * stride + element) * Lines + line].
template <int Elements, int Lines, typename T, typename F>
void unpack(const Row& upper, const Row& lower, T* out, int stride, F decode_element) {
  alignas(64) uint32_t words[4 * Lines];
  for (int lane = 0; lane < kLanes; ++lane) {
    words[lane] = upper[lane];
    if constexpr (Lines == 16) words[kLanes + lane] = lower[lane];
  }
#pragma GCC ivdep
#pragma GCC unroll 1
  for (int line = 0; line < Lines; ++line) {
#pragma GCC unroll 4
    for (int word = 0; word < 4; ++word) {
#pragma GCC unroll 8
      for (int element = 0; element < Elements; ++element) {
        out[(word * stride + element) * Lines + line] =
            decode_element(words[4 * line + word] >> (32 / Elements * element));
      }
    }
  }
}

template <int Elements, typename T, typename F>
void unpack_a(const Fragments& in, T* out, F decode_element) {
  for (int i = 0; i < in.stretches; ++i)
    unpack<Elements, kRows>(in[in.a(i, 0)], in[in.a(i, 1)], out + i * 4 * Elements * kRows, Elements, decode_element);
}

template <int Elements, typename T, typename F>
void unpack_b(const Fragments& in, T* out, F decode_element) {
  for (int i = 0; i < in.stretches; ++i)
    unpack<Elements, kColumns>(in[in.b(i)], in[in.b(i)], out + i * 4 * Elements * kColumns, Elements, decode_element);
}

template <typename T>
void unpack_c(const Fragments& in, T* out) {
  for (int odd = 0; odd < 2; ++odd) {
    unpack<1, kRows>(in[in.c(odd)], in[in.c(2 + odd)], out + odd * kRows, 2,
                     [](uint32_t word) { return std::bit_cast<T>(word); });
  }
}

// Writes `word_at(2 t * 16 + row)` to lane 4 row + t of a pair of results.
template <typename F>
void pack(const Warp& warp, Slot upper, Slot lower, F word_at) {
  alignas(64) uint32_t words[4 * kRows];
#pragma GCC unroll 1
  for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
    for (int t = 0; t < 4; ++t) words[4 * row + t] = word_at(2 * t * kRows + row);
  }
  assign(warp.row(upper), make_row([&](int lane) { return words[lane]; }));
  assign(warp.row(lower), make_row([&](int lane) { return words[kLanes + lane]; }));
}

template <typename F>
void pack_d(const Warp& warp, const Instruction& instruction, F word_at) {
  for (int odd = 0; odd < 2; ++odd)
    pack(warp, instruction.result(odd), instruction.result(2 + odd), [&](int i) { return word_at(i + odd * kRows); });
}

// An output is undefined if anything is in its row of A, its column of B or its element of C.
[[gnu::noinline]] void track(const Warp& warp, const Instruction& instruction, const Fragments& in) {
  const int words = in.product.a.bits == 64 ? 2 : 1;
  std::array<uint32_t, kRows> rows{};
  std::array<uint32_t, kColumns> columns{};
  const auto include = [&](Slot slot, uint32_t* lines) {
    const Row& shadow = warp.shadow(slot);
    for_each_lane(nonzero_lanes(shadow),
                  [&](int lane) { lines[lane / 4] = std::max(lines[lane / 4], spread(shadow[lane])); });
  };
  for (int stretch = 0; stretch < in.stretches; ++stretch) {
    for (int word = 0; word < words; ++word) {
      for (int half = 0; half < 2; ++half) include(in.a(stretch, half, word), &rows[8 * half]);
      include(in.b(stretch, word), columns.data());
    }
  }
  std::array<Row, 4> outputs;
  for (int i = 0; i < 4; ++i) {
    const bool halves = in.product.c == kF16;
    const Row& c = warp.shadow(in.c(halves ? i / 2 : i, words - 1));
    const uint32_t bytes = !halves ? UINT32_MAX : i % 2 == 0 ? 0xffff : 0xffff0000;
    outputs[i] = make_row([&](int lane) {
      return std::max({rows[i / 2 * 8 + lane / 4], columns[lane % 4 * 2 + i % 2], spread(c[lane] & bytes)});
    });
  }
  for (int i = 0; i < instruction.results; ++i) {
    const auto halves = [&](int lane) { return outputs[2 * i][lane] >> 16 | outputs[2 * i + 1][lane] << 16; };
    warp.write_shadow(instruction.result(i), in.product.d == kF16 ? make_row(halves) : outputs[i / words]);
  }
}

template <Scalar Format>
constexpr auto kWidened = [](uint32_t bits) { return widened<Format>(bits); };

template <Scalar A, Scalar B>
void multiply_floats(Warp& warp, const Instruction& instruction) {
  const Fragments in(warp, instruction);
  if (warp.tracking) track(warp, instruction, in);
  constexpr int kElements = 4 / format_of(A).bytes;
  thread_local struct {
    LatestA latest;
    TensorTile tile;
    OperandExponents<kRows> of_a;
  } kept;
  TensorTile& tile = kept.tile;
  if (kept.latest.changes_to(in)) {
    tile.depth = in.product.depth;
    unpack_a<kElements>(in, tile.a.data(), kWidened<A>);
    kept.of_a.block = 0;
  }
  unpack_b<kElements>(in, tile.b.data(), kWidened<B>);
  if (in.product.c.format == Scalar::F16) {
    unpack<2, kRows>(in[in.c(0)], in[in.c(1)], tile.c.data(), 2, kWidened<Scalar::F16>);
  } else {
    unpack_c(in, tile.c.data());
  }
  tensor_core_multiply(in.product.unit, tile, kept.of_a);
  if (in.product.d.format == Scalar::F32)
    return pack_d(warp, instruction, [&](int i) { return bits_of(canonical(tile.c[i])); });
  pack(warp, instruction.result(0), instruction.result(1), [&](int i) {
    return narrowed<Scalar::F16>(tile.c[i], kNearest) | narrowed<Scalar::F16>(tile.c[i + kRows], kNearest) << 16;
  });
}

// `Elements` is 1 for single bits, which are taken a word at a time. The sums of other products are below 2^24, so
// floats hold them exactly, and are faster.
template <int Elements>
void multiply_integers(Warp& warp, const Instruction& instruction) {
  const Fragments in(warp, instruction);
  if (warp.tracking) track(warp, instruction, in);
  using Number = std::conditional_t<Elements == 1, int32_t, float>;
  constexpr int kMaxDepth = 8 * Elements;
  thread_local struct {
    LatestA latest;
    alignas(64) Number a[kMaxDepth * kRows];
  } kept;
  alignas(64) Number b[kMaxDepth * kColumns];
  alignas(64) int32_t c[kColumns * kRows];
  const auto decoder = [](const Type& type) {
    const uint32_t sign = type.is_signed() ? 1U << (type.bits - 1) : 0;
    return [sign](uint32_t bits) {
      return static_cast<Number>(static_cast<int32_t>(((bits & UINT32_MAX >> (32 - 32 / Elements)) ^ sign) - sign));
    };
  };
  if (kept.latest.changes_to(in)) unpack_a<Elements>(in, kept.a, decoder(in.product.a));
  unpack_b<Elements>(in, b, decoder(in.product.b));
  unpack_c(in, c);
  const auto form = static_cast<ProductForm>(instruction.variant);
  const auto term = [&](Number x, Number y) {
    if constexpr (Elements > 1) {
      return x * y;
    } else {
      return std::popcount(static_cast<uint32_t>(form == ProductForm::AndCount ? x & y : x ^ y));
    }
  };
  alignas(64) int32_t sums[kColumns * kRows];
  const auto multiply = [&]<int Depth>(std::integral_constant<int, Depth>) {
    for (int column = 0; column < kColumns; ++column) {
#pragma GCC unroll 1
      for (int row = 0; row < kRows; ++row) {
        const auto at = [&](int k) { return term(kept.a[k * kRows + row], b[k * kColumns + column]); };
        Number parts[4] = {at(0), at(1), at(2), at(3)};
#pragma GCC unroll 64
        for (int k = 4; k < Depth; ++k) parts[k % 4] += at(k);
        sums[column * kRows + row] = static_cast<int32_t>((parts[0] + parts[1]) + (parts[2] + parts[3]));
      }
    }
  };
  in.stretches == 1 ? multiply(std::integral_constant<int, kMaxDepth / 2>())
                    : multiply(std::integral_constant<int, kMaxDepth>());
  if (form != ProductForm::Saturating)
    return pack_d(warp, instruction, [&](int i) { return static_cast<uint32_t>(c[i]) + sums[i]; });
  pack_d(warp, instruction, [&](int i) {
    return static_cast<uint32_t>(std::clamp<int64_t>(int64_t{c[i]} + sums[i], INT32_MIN, INT32_MAX));
  });
}

// A chain of fused multiply-adds, in the order of k.
void multiply_doubles(Warp& warp, const Instruction& instruction) {
  const Fragments in(warp, instruction);
  if (warp.tracking) track(warp, instruction, in);
  const auto number = [&](Slot low, Slot high, int lane) {
    return std::bit_cast<double>(uint64_t{in[high][lane]} << 32 | in[low][lane]);
  };
  std::array<Row, 8> results;
  for (int i = 0; i < 4; ++i) {
    for (int lane = 0; lane < kLanes; ++lane) {
      double sum = number(in.c(i, 0), in.c(i, 1), lane);
      for (int k = 0; k < in.product.depth; ++k) {
        sum = std::fma(number(in.a(k / 4, i / 2, 0), in.a(k / 4, i / 2, 1), lane / 4 * 4 + k % 4),
                       number(in.b(k / 4, 0), in.b(k / 4, 1), (lane % 4 * 2 + i % 2) * 4 + k % 4), sum);
      }
      results[2 * i][lane] = bits_of(canonical(sum));
      results[2 * i + 1][lane] = bits_of(canonical(sum)) >> 32;
    }
  }
  for (size_t i = 0; i < results.size(); ++i) warp.write(instruction.result(i), results[i]);
}

template <Scalar A>
Handler fp8_handler(Scalar b) {
  return b == Scalar::E4M3 ? vectorized<multiply_floats<A, Scalar::E4M3>>()
                           : vectorized<multiply_floats<A, Scalar::E5M2>>();
}

Handler handler_for(const MatrixProduct& product) {
  if (product.a.is_integer()) {
    return product.a.bits == 8   ? vectorized<multiply_integers<4>>()
           : product.a.bits == 4 ? vectorized<multiply_integers<8>>()
                                 : vectorized<multiply_integers<1>>();
  }
  switch (product.a.format) {
    case Scalar::F16: return vectorized<multiply_floats<Scalar::F16, Scalar::F16>>();
    case Scalar::BF16: return vectorized<multiply_floats<Scalar::BF16, Scalar::BF16>>();
    case Scalar::TF32: return vectorized<multiply_floats<Scalar::TF32, Scalar::TF32>>();
    case Scalar::E4M3: return fp8_handler<Scalar::E4M3>(product.b.format);
    case Scalar::E5M2: return fp8_handler<Scalar::E5M2>(product.b.format);
    case Scalar::F64: return vectorized<multiply_doubles>();
    default: TPCHECK_UNREACHABLE();
  }
}

}  // namespace

void check_types(const Decoder& d, const MatrixProduct& product) {
  const auto& [a, b, c, result, depth, unit] = product;
  d.require(!a.packed && !b.packed && a.bits == b.bits && a.is_float() == b.is_float());
  if (a.is_integer()) return d.require((a.bits == 1 || a.bits == 4 || a.bits == 8) && c == kS32 && result == kS32);
  const auto accumulates = [&](const Type& type) {
    return product.a == kF64 ? type == kF64
                             : type == kF32 || (type == kF16 && (product.a == kF16 || product.a.bits == 8));
  };
  d.require(a != kF32 && (a == b || a.bits == 8) && accumulates(c) && accumulates(result));
}

ProductForm take_product_form(Decoder& d, const Type& factor) {
  if (factor == kF64) d.take("rn");
  if (factor.bits == 1) {
    d.require(d.take("popc"));
    return d.take_one({"and", "xor"}) == 0 ? ProductForm::AndCount : ProductForm::XorCount;
  }
  return factor.is_integer() && d.take("satfinite") ? ProductForm::Saturating : ProductForm::Plain;
}

void emit_product(Decoder& d, const MatrixProduct& product, ProductForm form, const std::vector<Value>& results,
                  const std::vector<Value>& a, const std::vector<Value>& b, const std::vector<Value>& c) {
  std::vector<Value> sources = a;
  sources.insert(sources.end(), b.begin(), b.end());
  sources.insert(sources.end(), c.begin(), c.end());
  std::vector<MatrixProduct>& products = d.linker.kernel.products;
  Instruction& instruction = d.emit(handler_for(product), results, sources).tracked(Tracking::Own);
  instruction.flow = Flow::Aligned;
  instruction.variant = static_cast<uint8_t>(form);
  instruction.immediate = static_cast<int64_t>(products.size());
  instruction.cost = 50;
  products.push_back(product);
}

}  // namespace tpcheck::ptx
