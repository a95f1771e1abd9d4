#include <cstdio>

#include "ptx/block.h"
#include "ptx/instructions/lanewise.h"
#include "ptx/instructions/matrix_product.h"
#include "ptx/instructions/swizzle.h"

// wgmma. Each warp has 16 of the 64 rows, and multiplies them by 8 columns at a time, as mma does. Operands in shared
// memory are made of cores, 8 lines of 16 bytes, which are read as ldmatrix reads them. A product is computed at once;
// only its reading of shared memory lasts until its wait. The four warps meet when they commit.
namespace tpcheck::ptx {
namespace {

constexpr int kCore = 8;
constexpr int kDepthBytes = 32;

// The address of a line of a core, after "Shared Memory Matrix Layout" in the PTX ISA. `core` counts along m or n, and
// `half` along k. In a transposed operand, lines run along m or n.
uint32_t line_address(Words descriptor, uint32_t core, uint32_t half, uint32_t line, bool transposed) {
  const uint32_t start = (descriptor.low & 0x3fff) << 4;
  const uint32_t leading = (descriptor.low >> 16 & 0x3fff) << 4;
  const uint32_t stride = (descriptor.high & 0x3fff) << 4;
  const uint32_t mode = descriptor.high >> 30;
  const uint32_t doublings = -mode & 3;
  const uint32_t span = 16 << doublings;
  const uint32_t across = (core & ((1 << doublings) - 1)) * 16 + (core >> doublings) * leading + half * stride;
  const uint32_t along = core * stride + half * (mode == 0 ? leading : 16);
  const uint32_t address = start + line * span + (transposed && mode != 0 ? across : along);
  return swizzled(address, span, descriptor.high >> 17 & 7);
}

struct SharedOperand {
  Value descriptor;
  bool transposed = false;
  bool is_b = false;
};

// Reads up to four cores, one for each eight lanes.
std::vector<Value> load_cores(Decoder& d, const SharedOperand& operand, const Value& cores, const Row& halves,
                              size_t count) {
  const Value lines = {d.linker.constant(make_row([](int lane) { return lane % kCore; }))};
  const Value address = compute(
      d, {operand.descriptor, cores, {d.linker.constant(halves)}, lines, d.constant(operand.transposed ? 1 : 0)},
      [](Words descriptor, uint32_t core, uint32_t half, uint32_t line, uint32_t transposed) {
        return line_address(descriptor, core, half, line, transposed != 0);
      });
  std::vector<Value> fragments;
  while (fragments.size() < count) fragments.push_back(d.temporary());
  emit_operand_load(d, fragments, address, operand.transposed, operand.is_b);
  return fragments;
}

std::vector<Value> load_a(Decoder& d, const SharedOperand& operand) {
  const SpecialRegister cores = [](const Warp& warp) {
    return make_row([&](int lane) { return warp.index % kWarpgroupWarps * 2 + lane / kCore % 2; });
  };
  return load_cores(d, operand, {d.linker.special(cores)}, make_row([](int lane) { return lane / (2 * kCore); }), 4);
}

// Of one or two tiles of columns.
std::vector<Value> load_b(Decoder& d, const SharedOperand& operand, int first_tile, int tiles) {
  const Row cores = make_row([&](int lane) { return first_tile + lane / (2 * kCore); });
  return load_cores(d, operand, {d.linker.constant(cores)}, make_row([](int lane) { return lane / kCore % 2; }),
                    2 * tiles);
}

int take_columns(Decoder& d, const std::string_view shape, const Type& factor) {
  int columns = 0;
  int depth = 0;
  char rest = 0;
  d.require(std::sscanf(std::string(shape).c_str(), "m64n%3dk%3d%c", &columns, &depth, &rest) == 2);
  d.require(columns >= kCore && columns <= 256 && columns % kCore == 0 && depth * factor.bits == 8 * kDepthBytes);
  return columns;
}

void decode_warpgroup_product(Decoder& d) {
  const auto shape = d.take_if([](std::string_view word) { return word.starts_with("m64n"); });
  d.require(shape && !d.has("sp"));
  MatrixProduct product = {.d = d.take_type()};
  product.c = product.d;
  product.a = d.take_type();
  product.b = d.take_type();
  check_types(d, product);
  d.require(product.a != kF64);
  const int tiles = take_columns(d, *shape, product.a) / kCore;
  product.depth = 8 * kDepthBytes / product.a.bits;
  const ProductForm form = take_product_form(d, product.a);
  const bool is_float = product.a.is_float();
  if (is_float)
    product.unit =
        tensor_core(Generation::Hopper, MatrixInstruction::Wgmma, product.a.format, product.b.format, product.d.format);

  const bool a_in_registers = d.operand(1).kind == Operand::Kind::Vector;
  const bool may_transpose = product.a.bits == 16;
  d.expect_operands(4 + (is_float ? 2 : 0) + (may_transpose ? 2 - a_in_registers : 0));
  std::vector<Value> a =
      a_in_registers ? d.sources(1, kB32, 4) : load_a(d, {d.source(1, kB64), may_transpose && d.number(6) != 0});
  if (is_float && d.number(4) != d.number(5)) {
    const uint32_t signs = product.a.bits == 8 ? 0x80808080 : product.a.bits == 16 ? 0x80008000 : 0x80000000;
    for (Value& word : a) word = logic(d, Logic::Xor, word, d.constant(signs));
  }
  const SharedOperand b = {d.source(2, kB64), may_transpose && d.number(d.operands() - 1) != 0, true};
  const bool always_adds = d.operand(3).is_literal() && d.operand(3).bits != 0;
  const Value adds = d.source(3, kPred);
  const size_t per_tile = product.d == kF16 ? 2 : 4;
  const std::vector<Value> sums = d.results(0, kB32, tiles * per_tile);

  std::vector<Value> fragments;
  for (int tile = 0; tile < tiles; ++tile) {
    if (tile % 2 == 0) fragments = load_b(d, b, tile, std::min(tiles - tile, 2));
    const std::vector<Value> results(sums.begin() + tile * per_tile, sums.begin() + (tile + 1) * per_tile);
    std::vector<Value> c = results;
    for (Value& addend : c) addend = always_adds ? addend : select(d, adds, addend, d.constant(0));
    emit_product(d, product, form, results, a, {fragments[tile % 2 * 2], fragments[tile % 2 * 2 + 1]}, c);
  }
}

void decode_wgmma(Decoder& d) {
  enum Step { Product, Fence, Commit, Wait };
  const int step = d.take_one({"mma_async", "fence", "commit_group", "wait_group"});
  d.require(d.take("sync") && d.take("aligned"));
  if (step == Product) return decode_warpgroup_product(d);
  d.expect_operands(step == Wait ? 1 : 0);
  if (step == Commit) {
    d.emit(Flow::Barrier, {}, {d.constant(0), d.constant(kWarpgroupWarps * kLanes)}).variant =
        static_cast<uint8_t>(BarrierKind::Warpgroup);
    return;
  }
  emit_meeting(d);
  if (step == Wait) emit_wait(d, Knowledge::Stream::Products, d.number(0));
}

}  // namespace

Opcodes warpgroup_matrix_opcodes() { return {{"wgmma", decode_wgmma}}; }

}  // namespace tpcheck::ptx
