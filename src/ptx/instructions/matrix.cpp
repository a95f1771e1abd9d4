#include <algorithm>
#include <cstdio>

#include "ptx/instructions/lanewise.h"
#include "ptx/instructions/matrix_product.h"

// mma and wmma. PTX does not give wmma's fragments a layout. From sm_80 on, a 16 x 16 fragment is the fragments of the
// mma instructions that it is compiled to, one after another, and the other shapes follow that rule here.
namespace tpcheck::ptx {
namespace {

struct Shape {
  int m = 0;
  int n = 0;
  int k = 0;
};

enum class Role { A, B, Accumulator };

Shape take_shape(Decoder& d) {
  const auto text = d.take_if(
      [](std::string_view word) { return word.size() > 1 && word[0] == 'm' && word[1] >= '1' && word[1] <= '9'; });
  Shape shape;
  char rest = 0;
  d.require(text &&
            std::sscanf(std::string(*text).c_str(), "m%3dn%3dk%3d%c", &shape.m, &shape.n, &shape.k, &rest) == 3);
  const auto whole = [](int size) { return size == 8 || size == 16 || size == 32; };
  d.require(whole(shape.m) && whole(shape.n) && shape.k > 0);
  return shape;
}

// The type of a fragment's registers.
Type register_type(const Type& element) { return element.bits == 64 ? kF64 : element == kF32 ? kF32 : kB32; }

// How many stretches of k, each one core wide, the shape has.
int stretches_of(const Decoder& d, const Shape& shape, const Type& type) {
  const int stretch = 4 * elements_per_word(type);
  d.require(shape.k % stretch == 0 && (shape.k / stretch <= 2 || (type == kF64 && shape.k == 16)));
  return shape.k / stretch;
}

struct Position {
  int row;
  int column;
};

// For each register of a fragment, the position of lane 0's first element.
std::vector<Position> layout(const Decoder& d, Role role, const Shape& shape, const Type& type) {
  std::vector<Position> positions;
  const int tile_rows = std::min(shape.m, 16);
  const int step = elements_per_word(type);
  const int stretches = role == Role::Accumulator ? 0 : stretches_of(d, shape, type);
  for (int top = 0; top < (role == Role::B ? 1 : shape.m); top += tile_rows) {
    for (int left = 0; left < (role == Role::A ? 1 : shape.n); left += 8) {
      for (int stretch = 0; stretch < stretches; ++stretch) {
        if (role == Role::B) positions.push_back({stretch * 4 * step, left});
        for (int row = 0; role == Role::A && row < tile_rows; row += 8)
          positions.push_back({top + row, stretch * 4 * step});
      }
      for (int row = 0; role == Role::Accumulator && row < tile_rows; row += 8) {
        for (int column = 0; column < 2; column += step) positions.push_back({top + row, left + column});
      }
    }
  }
  return positions;
}

// wmma's f16 factors always have eight registers, in which the fragment repeats.
size_t register_count(const Decoder& d, Role role, const Shape& shape, const Type& type) {
  return d.opcode() == "wmma" && role != Role::Accumulator && type == kF16 ? 8 : layout(d, role, shape, type).size();
}

MatrixProduct take_product(Decoder& d, int depth) {
  MatrixProduct product = {.a = kF16, .b = kF16, .d = d.take_type(), .depth = depth};
  product.c = d.take_type();
  if (d.opcode() == "mma" || d.peek_type()) {  // wmma leaves out f16 factors.
    product.a = product.c;
    product.b = d.take_type();
    product.c = d.take_type();
  }
  check_types(d, product);
  if (product.a.is_integer() || product.a == kF64) return product;
  constexpr std::array kGenerations = {Generation::Ampere, Generation::Ada, Generation::Hopper};
  const bool half_sums = product.c == kF16 && product.d == kF16;
  product.unit = tensor_core(kGenerations[static_cast<int>(d.linker.architecture)],
                             d.opcode() == "mma" ? MatrixInstruction::Mma : MatrixInstruction::Wmma, product.a.format,
                             product.b.format, half_sums ? Scalar::F16 : Scalar::F32);
  return product;
}

// Splits the product into tiles of 16 x 8. A shape of 8 rows gets 8 more, of zeros.
void decode_product(Decoder& d) {
  const Shape shape = take_shape(d);
  const MatrixProduct product = take_product(d, shape.k);
  const ProductForm form = take_product_form(d, product.a);
  const int stretches = stretches_of(d, shape, product.a);
  d.expect_operands(4);
  const auto fragment = [&](size_t i, Role role, const Type& type) {
    return d.sources(i, register_type(type), register_count(d, role, shape, type));
  };
  const std::vector<Value> a = fragment(1, Role::A, product.a);
  const std::vector<Value> b = fragment(2, Role::B, product.b);
  const std::vector<Value> c = fragment(3, Role::Accumulator, product.c);
  const std::vector<Value> results =
      d.results(0, register_type(product.d), register_count(d, Role::Accumulator, shape, product.d));

  const int bits = register_type(product.d).bits;
  const int halves = shape.m == 8 ? 1 : 2;
  const int tiles = shape.m / (8 * halves) * (shape.n / 8);
  const auto part = [&](const std::vector<Value>& whole, size_t index, size_t size) {
    return std::vector(whole.begin() + index * size, whole.begin() + (index + 1) * size);
  };
  // With several tiles, a result might overwrite what a later tile reads.
  std::vector<Value> sums = results;
  for (size_t i = 0; tiles > 1 && i < sums.size(); ++i) sums[i] = d.temporary(bits);
  for (int tile = 0; tile < tiles; ++tile) {
    std::vector<Value> tile_a = part(a, tile / (shape.n / 8), stretches * halves);
    std::vector<Value> tile_c = part(c, tile, c.size() / tiles);
    std::vector<Value> tile_d = part(sums, tile, sums.size() / tiles);
    if (halves == 1) {
      for (int i = 0; i < stretches; ++i) tile_a.insert(tile_a.begin() + 2 * i + 1, d.constant(0, bits));
      tile_c.resize(2 * tile_c.size(), d.constant(0, bits));
      for (size_t i = tile_d.size(); i > 0; --i) tile_d.push_back(d.temporary(bits));
    }
    emit_product(d, product, form, tile_d, tile_a, part(b, tile % (shape.n / 8), stretches), tile_c);
  }
  for (size_t i = 0; tiles > 1 && i < sums.size(); ++i) d.assign(results[i], sums[i]);
}

void decode_mma(Decoder& d) {
  d.require(d.take("sync") && d.take("aligned") && !d.has("sp") && !d.has("sp::ordered_metadata"));
  d.require(d.take_one({"row", "col"}) == 0 && d.take_one({"row", "col"}) == 1);
  decode_product(d);
}

// Its sources are an address and a stride in elements. The hardware reads 16-bit factors in lines of 16 bytes.
void check_alignment(Warp& warp, const Instruction& instruction) {
  const Row& address = warp.row(instruction.source(0));
  const Row& stride = warp.row(instruction.source(1));
  const auto offset = static_cast<uint32_t>(instruction.immediate);
  const Lanes wrong =
      warp.active & lanes_where([&](int lane) { return ((address[lane] + offset) | stride[lane] * 2) % 16 != 0; });
  if (wrong != 0)
    warp.fault(instruction, first_lane(wrong), FindingKind::Misaligned,
               "the matrix's address and stride must be multiples of 16 bytes");
}

// wmma.load and wmma.store, as ordinary accesses.
class Transfer {
 public:
  Transfer(Decoder& d, bool stores)
      : d_(d),
        stores_(stores),
        role_(static_cast<Role>(std::min(d.take_one({"a", "b", "c", "d"}), 2))),
        row_major_(d.take_one({"col", "row"}) == 1),
        shape_(take_shape(d)),
        space_(d.take_space()),
        type_(d.take_type()) {}

  void decode() {
    d_.require(!type_.packed && type_ != kPred && (role_ == Role::Accumulator ? type_.bits >= 16 : !stores_));
    if (d_.operands() != 2) d_.expect_operands(3);
    const int rows = role_ == Role::B ? shape_.k : shape_.m;
    const int columns = role_ == Role::A ? shape_.k : shape_.n;
    address_ = d_.address(stores_ ? 0 : 1, space_);
    stride_ = d_.operands() == 3 ? d_.source(2, kB32) : d_.constant(row_major_ ? columns : rows);
    if (role_ != Role::Accumulator && type_.bits == 16) {
      d_.emit(vectorized<check_alignment>(), {}, {address_.base.low_word(), stride_}).immediate = address_.offset;
    }
    const std::vector<Position> positions = layout(d_, role_, shape_, type_);
    const size_t count = register_count(d_, role_, shape_, type_);
    const std::vector<Value> registers =
        stores_ ? d_.sources(1, register_type(type_), count) : d_.results(0, register_type(type_), count);
    // Elements that share a register are neighbours in memory when k, or an accumulator's column, varies fastest.
    const bool whole_words = row_major_ != (role_ == Role::B) || type_.bits >= 32;
    d_.require(whole_words || type_.bits >= 8);
    const int parts = whole_words ? 1 : elements_per_word(type_);
    std::vector<Address> addresses;  // All come first, since a result may overwrite the base.
    for (const Position& position : positions) {
      for (int part = 0; part < parts; ++part) addresses.push_back(address_of(position, part));
    }
    for (size_t i = 0; i < count; ++i) {
      if (i >= positions.size()) {
        d_.assign(registers[i], registers[i % positions.size()]);
      } else {
        move(registers[i], std::span(addresses).subspan(i * parts, parts));
      }
    }
  }

 private:
  Address address_of(Position position, int element) {
    const int step = role_ == Role::Accumulator ? 2 : elements_per_word(type_);
    const Row across =
        make_row([&](int lane) { return (role_ == Role::B ? position.column : position.row) + lane / 4; });
    const Row along = make_row(
        [&](int lane) { return (role_ == Role::B ? position.row : position.column) + lane % 4 * step + element; });
    const bool along_lines = row_major_ != (role_ == Role::B);
    const Value line = {d_.linker.constant(along_lines ? across : along)};
    const Value place = {d_.linker.constant(along_lines ? along : across)};
    const Value base = compute(d_, {address_.base, stride_, line, place, d_.constant(type_.bits)},
                               [](uint64_t start, uint32_t stride, uint32_t l, uint32_t p, uint32_t bits) {
                                 return start + (uint64_t{l} * stride + p) * bits / 8;
                               });
    return {base, address_.offset, address_.space};
  }

  void move(const Value& value, std::span<const Address> parts) {
    const int bits = register_type(type_).bits / static_cast<int>(parts.size());
    Value whole;
    for (size_t i = 0; i < parts.size(); ++i) {
      const int position = static_cast<int>(i) * bits;
      if (stores_) {
        emit_store(d_, {i == 0 ? value : extract(d_, value, position, bits, false)}, bits / 8, parts[i]);
        continue;
      }
      const Value part = d_.temporary(std::max(bits, 32));
      emit_load(d_, {part}, bits / 8, parts[i]);
      whole = i == 0 ? part : pack(d_, whole, part, position);
    }
    if (!stores_) d_.assign(value, whole);
  }

  Decoder& d_;
  const bool stores_;
  const Role role_;
  const bool row_major_;
  const Shape shape_;
  const Space space_;
  const Type type_;
  Address address_;
  Value stride_;
};

void decode_wmma(Decoder& d) {
  const int step = d.take_one({"load", "store", "mma"});
  d.require(d.take("sync"));
  d.take("aligned");
  if (step != 2) {
    emit_meeting(d);
    Transfer(d, step == 1).decode();
    return emit_meeting(d);
  }
  // Loading has put the elements in their places, whatever the layout was.
  d.take_one({"row", "col"});
  d.take_one({"row", "col"});
  decode_product(d);
}

}  // namespace

Opcodes matrix_opcodes() { return {{"mma", decode_mma}, {"wmma", decode_wmma}}; }

}  // namespace tpcheck::ptx
