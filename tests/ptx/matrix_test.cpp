#include <fmt/format.h>

#include "numeric/random.h"
#include "tests/ptx/rig.h"
#include "tests/support/recorded_dots.h"

namespace tpcheck::test {
namespace {

using ptx::Architecture;

// Row-major matrices, one after another.
struct Batch {
  int rows;
  int columns;
  std::vector<double> values;

  Batch(int rows, int columns, size_t count = 1) : rows(rows), columns(columns), values(count * rows * columns) {}
  size_t count() const { return values.size() / (rows * columns); }
  double& at(size_t matrix, int row, int column) { return values[(matrix * rows + row) * columns + column]; }
};

Batch small_integers(int rows, int columns, int least, int count) {
  Random random(rows, "small", columns + count);
  Batch batch(rows, columns);
  for (double& x : batch.values) x = static_cast<double>(least + random.below(count));
  return batch;
}

// A B + C, which is exact for small integers.
std::vector<double> product(Batch a, Batch b, Batch c) {
  for (int i = 0; i < a.rows; ++i) {
    for (int j = 0; j < b.columns; ++j) {
      for (int k = 0; k < a.columns; ++k) c.at(0, i, j) += a.at(0, i, k) * b.at(0, k, j);
    }
  }
  return c.values;
}

struct Element {
  std::string name;  // In PTX.
  Scalar format;
  int bits;

  Element(Scalar type)
      : name(type == Scalar::I32  ? "s32"
             : type == Scalar::I8 ? "s8"
                                  : name_of(type)),
        format(type),
        bits(8 * format_of(type).bytes) {}
  Element(std::string integer, int bits) : name(std::move(integer)), format(Scalar::I32), bits(bits) {}
};

// The values at `places`, packed.
std::vector<uint8_t> pack(const Batch& batch, const Element& type, const std::vector<int>& places) {
  std::vector<uint8_t> bytes(batch.values.size() * type.bits / 8);
  for (size_t i = 0; i < batch.values.size(); ++i) {
    const uint64_t bits = encode(batch.values[i - i % places.size() + places[i % places.size()]], type.format);
    for (size_t bit = 0, at = i * type.bits; bit < static_cast<size_t>(type.bits); ++bit, ++at)
      bytes[at / 8] |= (bits >> bit & 1) << (at % 8);
  }
  return bytes;
}

Batch unpack(const std::vector<uint8_t>& bytes, Batch batch, const Element& type, const std::vector<int>& places) {
  for (size_t i = 0; i < batch.values.size(); ++i) {
    uint64_t bits = 0;
    std::memcpy(&bits, &bytes[i * type.bits / 8], type.bits / 8);
    batch.values[i - i % places.size() + places[i % places.size()]] = decode(bits, type.format);
  }
  return batch;
}

std::vector<int> memory_order(const Batch& batch, bool row_major) {
  std::vector<int> places = counting<int>(batch.rows * batch.columns);
  for (int& i : places) i = row_major ? i : i % batch.rows * batch.columns + i / batch.rows;
  return places;
}

Batch run_wmma(Architecture architecture, Scalar input, Scalar output, const Batch& a, const Batch& b, const Batch& c,
               bool row_major) {
  const std::string kernel = fmt::format("{}_{}_{}_{}", name_of(input), name_of(output), c.rows, c.columns);
  Rig rig(0, architecture);
  const auto upload = [&](const Batch& batch, Scalar type) {
    return rig.input(pack(batch, type, memory_order(batch, row_major)));
  };
  const uint64_t d = rig.output<uint8_t>(c.values.size() * format_of(output).bytes);
  rig.run(compiled("matrices"), kernel, shape(c.count(), 32), upload(a, input), upload(b, input), upload(c, output), d,
          int{row_major});
  return unpack(rig.read<uint8_t>(d), c, output, memory_order(c, row_major));
}

// For each lane in turn, where its elements of an mma fragment lie: "Matrix Fragments for mma" in the PTX ISA.
std::vector<int> fragment_order(const Batch& batch, char role, int bits) {
  const int run = role == 'c' ? 2 : std::max(32 / bits, 1);
  const int halves = role == 'b' ? 1 : batch.rows / 8;
  std::vector<int> places;
  for (int lane = 0; lane < 32; ++lane) {
    for (int i = 0; i < batch.rows * batch.columns / 32; ++i) {
      const int across = lane / 4 + i / run % halves * 8;
      const int along = lane % 4 * run + i % run + i / run / halves * 4 * run;
      places.push_back(role == 'b' ? along * batch.columns + across : across * batch.columns + along);
    }
  }
  return places;
}

// Through wgmma, each of the four warps has the same 16 rows.
Batch run_mma(Architecture architecture, const Element& input, const Element& output, const Batch& a, const Batch& b,
              const Batch& c, const std::string& suffix = "", bool by_warpgroup = false) {
  const int word = std::max(output.bits, 32);
  std::string text =
      ".version 8.7\n.target sm_80\n.address_size 64\n.entry k(.param .u64 a, .param .u64 b, .param .u64 c, .param "
      ".u64 d) {\n" +
      fmt::format(".reg .b{} %a<8>, %b<8>, %c<8>, %d<8>; .reg .b32 %i, %t; .reg .b64 %x;\n", word) +
      "mov.u32 %i, %ctaid.x; mov.u32 %t, %laneid; mad.lo.u32 %i, %i, 32, %t;\n";
  // Loads or stores a fragment, and returns its operand.
  const auto fragment = [&](char name, const Batch& batch, int bits, std::string& code) {
    std::vector<std::string> registers(batch.rows * batch.columns * bits / 32 / word);
    code += fmt::format("ld.param.u64 %x, [{}]; mad.wide.u32 %x, %i, {}, %x;\n", name, registers.size() * word / 8);
    for (size_t i = 0; i < registers.size(); ++i) {
      registers[i] = fmt::format("%{}{}", name, i);
      code += fmt::format(fmt::runtime(name == 'd' ? "st.b{0} [%x+{2}], {1};\n" : "ld.b{0} {1}, [%x+{2}];\n"), word,
                          registers[i], i * word / 8);
    }
    return fmt::format("{{{}}}", fmt::join(registers, ", "));
  };
  std::string stores;
  const std::vector<std::string> operands = {fragment('d', c, output.bits, stores), fragment('a', a, input.bits, text),
                                             fragment('b', b, input.bits, text), fragment('c', c, output.bits, text)};
  if (by_warpgroup) {
    text += fmt::format(R"(.shared .align 16 .b8 tile[256]; mov.u32 %c0, tile; mad.lo.u32 %t, %t, 16, %c0;
      stmatrix.sync.aligned.m8n8.x2.shared.b16 [%t], {3}; fence.proxy.async; bar.sync 0;
      shr.u32 %c0, %c0, 4; or.b32 %c0, %c0, 0x80000; cvt.u64.u32 %x, %c0; wgmma.fence.sync.aligned;
      wgmma.mma_async.sync.aligned.m64n8k32.f32.{0}.{0} {1}, {2}, %x, 0, 1, 1;
      wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;)",
                        input.name, operands[0], operands[1], operands[2]);
  } else {
    text += fmt::format("mma.sync.aligned.m{0}n8k{1}.row.col.{2}.{3}.{3}.{2}{4} {5};\n", a.rows, a.columns, output.name,
                        input.name, suffix, fmt::join(operands, ", "));
  }
  text += stores + "}";
  const ptx::Module module(text, "mma.ptx");
  const std::vector<uint8_t> bytes = at_every_width([&] {
    Rig rig(0, architecture);
    const auto upload = [&](const Batch& batch, char role, const Element& type) {
      return rig.input(pack(batch, type, fragment_order(batch, role, type.bits)));
    };
    const uint64_t d = rig.output<uint8_t>(c.values.size() * output.bits / 8);
    rig.run(module, "k", shape(c.count(), by_warpgroup ? 128 : 32), upload(a, 'a', input), upload(b, 'b', input),
            upload(c, 'c', output), d);
    return rig.read<uint8_t>(d);
  });
  return unpack(bytes, c, output, fragment_order(c, 'c', output.bits));
}

TEST_CASE("executed PTX gives the bits that the three GPUs gave", "[ptx]") {
  const std::map<std::string, Architecture> targets = {{"a100", Architecture::Sm80},
                                                       {"ada", Architecture::Sm89},
                                                       {"h100", Architecture::Sm90},
                                                       {"h100_wgmma", Architecture::Sm90}};
  size_t matched = 0;
  const std::vector<Recording> all = recordings();
  for (const Recording& recording : all) {
    if (!targets.contains(recording.gpu)) continue;
    const int depth = 32 / format_of(recording.input).bytes;
    for (const int columns : {8, 16}) {
      if (columns == 16 && recording.instruction != MatrixInstruction::Wmma) continue;
      // Each case has its own row and column, on a diagonal that moves from one matrix to the next.
      const size_t count = recording.dots.size() / 8;
      Batch a(16, depth, count);
      Batch b(depth, columns, count);
      Batch c(16, columns, count);
      const auto row = [](size_t i) { return static_cast<int>((i + i / 8) % 16); };
      const auto column = [&](size_t i) { return static_cast<int>(i % columns); };
      for (size_t i = 0; i < recording.dots.size(); ++i) {
        const RecordedDot& dot = recording.dots[i];
        for (int k = 0; k < static_cast<int>(dot.a.size()); ++k) {
          a.at(i / 8, row(i), k) = dot.a[k];
          b.at(i / 8, k, column(i)) = dot.b[k];
        }
        c.at(i / 8, row(i), column(i)) = dot.c;
      }
      const Architecture architecture = targets.at(recording.gpu);
      Batch d = columns == 8 ? run_mma(architecture, recording.input, recording.output, a, b, c, "",
                                       recording.instruction == MatrixInstruction::Wgmma)
                             : run_wmma(architecture, recording.input, recording.output, a, b, c, true);
      for (size_t i = 0; i < recording.dots.size(); ++i)
        matched += encode(d.at(i / 8, row(i), column(i)), recording.output) == recording.dots[i].d;
    }
  }
  // 18 recordings through mma, the 12 that were made with wmma through it too, and 2 through wgmma.
  if (!all.empty()) CHECK(matched == (18 + 12 + 2) * 2000);
}

TEST_CASE("mma multiplies in every dense shape", "[ptx]") {
  struct Form {
    Element input;
    Element output;
    std::vector<std::pair<int, int>> shapes;  // m and k.
    int least = -3;
    int count = 7;
    std::string suffix;
  };
  const std::vector<Form> forms = {{Scalar::F16, Scalar::F32, {{16, 8}, {16, 16}}},
                                   {Scalar::F16, Scalar::F16, {{16, 8}, {16, 16}}},
                                   {Scalar::BF16, Scalar::F32, {{16, 8}, {16, 16}}},
                                   {Scalar::TF32, Scalar::F32, {{16, 4}, {16, 8}}},
                                   {Scalar::E4M3, Scalar::F32, {{16, 16}, {16, 32}}},
                                   {Scalar::E5M2, Scalar::F16, {{16, 16}, {16, 32}}},
                                   {Scalar::F64, Scalar::F64, {{8, 4}, {16, 4}, {16, 8}, {16, 16}}},
                                   {Scalar::I8, Scalar::I32, {{8, 16}, {16, 16}, {16, 32}}, -128, 256},
                                   {Scalar::U8, Scalar::I32, {{8, 16}, {16, 32}}, 0, 256, ".satfinite"},
                                   {{"s4", 4}, Scalar::I32, {{8, 32}, {16, 32}, {16, 64}}, -8, 16},
                                   {{"b1", 1}, Scalar::I32, {{8, 128}, {16, 128}, {16, 256}}, 0, 2, ".and.popc"}};
  for (const Form& form : forms) {
    for (const auto& [m, k] : form.shapes) {
      INFO(form.input.name << " m" << m << "k" << k);
      const Batch a = small_integers(m, k, form.least, form.count);
      const Batch b = small_integers(k, 8, form.least, form.count);
      const Batch c = small_integers(m, 8, -50, 100);
      CHECK(run_mma(Architecture::Sm90, form.input, form.output, a, b, c, form.suffix).values == product(a, b, c));
    }
  }
}

TEST_CASE("the same registers are a new A to an mma of another type or depth", "[ptx]") {
  const ptx::Module module(kernel_text(R"(mov.u32 %r0, 0xffffffff; mov.u32 %r1, 0x01010101; mov.u32 %r2, 0;
    mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%r3, %r7, %r8, %r9}, {%r0, %r0}, {%r1}, {%r2, %r2, %r2, %r2};
    mma.sync.aligned.m16n8k16.row.col.s32.u8.s8.s32 {%r4, %r7, %r8, %r9}, {%r0, %r0}, {%r1}, {%r2, %r2, %r2, %r2};
    mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%r5, %r7, %r8, %r9}, {%r0, %r0, %r0, %r0}, {%r1, %r1}, {%r2, %r2, %r2, %r2};
    mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%r6, %r7, %r8, %r9}, {%r0, %r0, %r1, %r0}, {%r1, %r1}, {%r2, %r2, %r2, %r2};
    st.v4.u32 [%out], {%r3, %r4, %r5, %r6};)"),
                           "k.ptx");
  Rig rig;
  const uint64_t out = rig.output<int>(4);
  rig.run(module, "k", shape(1, 32), out, out);
  CHECK(rig.read<int>(out) == std::vector<int>{-16, 16 * 255, 32 * 255, 16 * 256});
}

TEST_CASE("wmma multiplies in every shape and layout", "[ptx]") {
  const auto check = [](Scalar input, Scalar output, int m, int n, int k) {
    const Batch a = small_integers(m, k, -4, 9);
    const Batch b = small_integers(k, n, -5, 11);
    const Batch c = small_integers(m, n, -50, 100);
    for (const bool row_major : {true, false}) {
      INFO(name_of(input) << " m" << m << "n" << n << (row_major ? " row" : " col"));
      CHECK(run_wmma(Architecture::Sm80, input, output, a, b, c, row_major).values == product(a, b, c));
    }
  };
  for (const int m : {8, 16, 32}) {
    check(Scalar::F16, Scalar::F32, m, 256 / m, 16);
    check(Scalar::F16, Scalar::F16, m, 256 / m, 16);
    check(Scalar::BF16, Scalar::F32, m, 256 / m, 16);
    check(Scalar::I8, Scalar::I32, m, 256 / m, 16);
  }
  check(Scalar::TF32, Scalar::F32, 16, 16, 8);
  check(Scalar::F64, Scalar::F64, 8, 8, 4);
}

TEST_CASE("a tile's unfilled rows are a fault only when they are stored", "[ptx]") {
  const Batch a = small_integers(11, 48, -4, 9);
  const Batch b = small_integers(48, 16, -5, 11);
  Rig rig;
  const uint64_t left = rig.input(pack(a, Scalar::BF16, memory_order(a, true)));
  const uint64_t right = rig.input(pack(b, Scalar::BF16, memory_order(b, true)));
  const uint64_t c = rig.output<float>(11 * 16);
  rig.run(compiled("matrices"), "tiled", shape(1, 32), left, right, c, 11, 48, 11);
  const std::vector<float> result = rig.read<float>(c);
  CHECK(std::vector<double>(result.begin(), result.end()) == product(a, b, Batch(11, 16)));

  const Finding finding = rig.fault(compiled("matrices"), "tiled", shape(1, 32), left, right, c, 10, 48, 11);
  CHECK(finding.kind == FindingKind::Uninitialized);
  CHECK(contains(finding.message, "shared variable tiles"));
}

TEST_CASE("stmatrix and movmatrix transpose", "[ptx]") {
  const ptx::Module module(kernel_text(R"(
    .shared .align 16 .b8 tile[128];
    mul.wide.u32 %x0, %i, 4; add.u64 %in, %in, %x0; add.u64 %out, %out, %x0;
    ld.u32 %r0, [%in];
    mov.u32 %r1, tile; mad.lo.u32 %r2, %i, 16, %r1; mad.lo.u32 %r3, %i, 4, %r1;
    stmatrix.sync.aligned.m8n8.x1.trans.shared.b16 [%r2], {%r0};
    ld.shared.u32 %r4, [%r3];
    movmatrix.sync.aligned.m8n8.trans.b16 %r5, %r0;
    st.u32 [%out], %r4; st.u32 [%out+128], %r5;)"),
                           "test.ptx");
  Rig rig;
  const uint64_t out = rig.output<uint16_t>(128);
  rig.run(module, "k", shape(1, 32), rig.input(counting<uint16_t>(64)), out);
  std::vector<uint16_t> expected = counting<uint16_t>(128);
  for (uint16_t& i : expected) i = i % 8 * 8 + i % 64 / 8;
  CHECK(rig.read<uint16_t>(out) == expected);
}

}  // namespace
}  // namespace tpcheck::test
