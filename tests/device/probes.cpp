#include "tests/device/probes.h"

#include <fmt/format.h>

#include <boost/algorithm/string.hpp>
#include <map>
#include <sstream>

#include "core/files.h"
#include "numeric/random.h"
#include "ptx/tensor_map.h"

namespace tpcheck::test {
namespace {

constexpr uint32_t kThreads = 128;
constexpr uint32_t kBlocks = 16;
constexpr uint32_t kInputWords = 16;  // Of each thread: eight of a, four of b and four of c.
constexpr uint32_t kResultWords = 12;
constexpr uint32_t kTileWords = 4096;
constexpr uint32_t kThreadInputs = kBlocks * kThreads * kInputWords;
constexpr uint32_t kThreadResults = kBlocks * kThreads * kResultWords;

std::vector<std::string> split(const std::string& text, const char* separators) {
  std::vector<std::string> parts;
  return boost::split(parts, text, boost::is_any_of(separators));
}

// Each way of choosing one side of every `<first|second>`.
void expand(const std::string& text, std::vector<std::string>& all) {
  const size_t open = text.find('<');
  if (open == std::string::npos) return all.push_back(text);
  const size_t close = text.find('>', open);
  for (const std::string& side : split(text.substr(open + 1, close - open - 1), "|"))
    expand(text.substr(0, open) + side + text.substr(close + 1), all);
}

// The value of `name=value` in a header.
std::string option(const std::string& header, const std::string& name, const std::string& otherwise = {}) {
  for (const std::string& word : split(header, " ")) {
    if (word.starts_with(name + "=")) return word.substr(name.size() + 1);
  }
  return otherwise;
}

struct Bits {
  int width;
  int fraction;
};

Bits bits_of(const std::string& format) {
  static const std::map<std::string, Bits> kFormats = {{"f64", {64, 52}}, {"f32", {32, 23}}, {"f16", {16, 10}},
                                                       {"bf16", {16, 7}}, {"e4m3", {8, 3}},  {"e5m2", {8, 2}},
                                                       {"i64", {64, 0}},  {"i32", {32, 0}},  {"i16", {16, 0}}};
  return kFormats.at(format);
}

uint64_t integer_value(Random& random, int width) {
  const uint64_t top = uint64_t{1} << (width - 1);
  const std::array<uint64_t, 6> kinds = {random.bits(),
                                         random.bits() >> random.below(64),
                                         static_cast<uint64_t>(random.below(70)),
                                         static_cast<uint64_t>(-random.below(4)),
                                         top + random.below(4) - 2,
                                         (uint64_t{1} << random.below(width)) - random.below(2)};
  return kinds[random.below(kinds.size())];
}

// Each block has its own mood, so that a sum of many terms is not always decided by its wildest one.
uint64_t float_value(Random& random, Bits format, uint32_t block) {
  const int64_t top = (int64_t{1} << (format.width - 1 - format.fraction)) - 1;
  const auto near = [&](int64_t middle, int64_t reach) {
    return std::clamp(middle + random.below(2 * reach + 1) - reach, int64_t{0}, top - 1);
  };
  const std::array<int64_t, 8> exponents = {near(top / 2, 1),     near(top / 2, 4), near(top / 2 + 10, 24),
                                            near(0, 3),           near(top / 4, 6), near(top, 3),
                                            near(top * 3 / 4, 2), random.below(top)};
  int64_t exponent = exponents[block < 14 ? block % 8 : random.below(8)];
  uint64_t fraction = random.bits() >> (64 - format.fraction);
  if (random.below(4) == 0) fraction &= UINT64_MAX << random.below(format.fraction + 1);  // Ties.
  if (block >= 8 && random.below(block < 13 ? 2 : 8) == 0) exponent = 0, fraction = 0;
  if (block >= 13 && random.below(block < 15 ? 128 : 6) == 0)
    exponent = top, fraction = random.below(2) == 0 ? 0 : fraction;
  return (random.bits() & 1) << (format.width - 1) | static_cast<uint64_t>(exponent) << format.fraction | fraction;
}

void fill(std::span<uint32_t> words, Random& random, const std::string& format, uint32_t block) {
  const Bits bits = bits_of(format);
  const std::span<std::byte> bytes = std::as_writable_bytes(words);
  for (size_t at = 0; at < bytes.size(); at += bits.width / 8) {
    const uint64_t value = bits.fraction == 0 ? integer_value(random, bits.width) : float_value(random, bits, block);
    std::memcpy(&bytes[at], &value, bits.width / 8);
  }
}

ptx::TensorMap map_of(const std::string& header, uint64_t address) {
  const auto numbers = [&](const std::string& name, const std::string& otherwise, auto& field) {
    const std::vector<std::string> items = split(option(header, name, otherwise), ",");
    std::ranges::transform(items, field.begin(), [](const std::string& item) { return std::stoi(item); });
    return items.size();
  };
  ptx::TensorMap map = {.address = address};
  map.last_axis = numbers("sizes", "", map.sizes) - 1;
  numbers("strides", "0", map.strides);
  numbers("box", "", map.box);
  numbers("steps", "1,1,1,1,1", map.steps);
  map.element = static_cast<ptx::TensorMap::Element>(std::stoi(option(header, "element")));
  map.swizzle = static_cast<ptx::TensorMap::Swizzle>(std::stoi(option(header, "swizzle", "0")));
  map.fills_with_nan = option(header, "fill") == "nan";
  return map;
}

bool uses_tile(const Probe& probe) {
  return probe.body.find("%tile") != std::string::npos || probe.body.find("%out") != std::string::npos;
}

Buffer buffer_of(const std::string& name, const std::vector<uint32_t>& words) {
  const std::span<const std::byte> bytes = std::as_bytes(std::span(words));
  const Shape shape = {std::ssize(words)};
  return {.name = name,
          .type = Scalar::I32,
          .shape = shape,
          .contents = Tensor(Scalar::I32, shape, {bytes.begin(), bytes.end()})};
}

}  // namespace

std::string Probe::ptx() const {
  const std::string fill_tile = R"(
  mov.u32 %t0, %me;
FILL: mad.wide.u32 %y, %t0, 16, %in; ld.global.v4.b32 {%d0, %d1, %d2, %d3}, [%y];
  mad.lo.u32 %t1, %t0, 16, %tile; st.shared.v4.b32 [%t1], {%d0, %d1, %d2, %d3};
  add.u32 %t0, %t0, 128; setp.lt.u32 %q, %t0, 1024; @%q bra FILL;
  @%first mbarrier.init.shared.b64 [%bar], 1;
  fence.proxy.async; barrier.cluster.arrive; barrier.cluster.wait;)";
  const std::string save_tile = R"(
  barrier.cluster.arrive; barrier.cluster.wait; mov.u32 %t0, %me;
SAVE: mad.lo.u32 %t1, %t0, 16, %tile; ld.shared.v4.b32 {%d0, %d1, %d2, %d3}, [%t1];
  mad.wide.u32 %y, %t0, 16, %out; st.global.v4.b32 [%y+262144], {%d0, %d1, %d2, %d3};
  add.u32 %t0, %t0, 128; setp.lt.u32 %q, %t0, 1024; @%q bra SAVE;)";
  // A wrong count of bytes must not hang the device.
  const std::string wait = R"(mov.u32 %t7, 0;
WAIT: mbarrier.test_wait.parity.shared.b64 %p, [%bar], 0; add.u32 %t7, %t7, 1; setp.lt.and.u32 %q, %t7, 100000, !%p; @%q bra WAIT;)";
  std::string text = R"(.version 8.7
.target sm_90a
.address_size 64
.shared .align 1024 .b8 memory[16384];
.shared .align 8 .b64 barrier_word;
.func (.reg .b32 sum) twice_plus(.reg .b32 x, .reg .b32 y) { mad.lo.u32 sum, x, 2, y; ret; }
.visible .entry probe(.param .u64 input, .param .u64 results, .param .align 64 .b8 map[128]) .maxntid 128 .minnctapersm 1 {
  .reg .b32 %a<8>, %b<4>, %c<4>, %d<8>, %t<8>, %me, %block, %tile, %bar;
  .reg .b64 %A, %A1, %A2, %A3, %B, %B1, %C, %C1, %D, %x<4>, %y, %in, %out, %own, %map;
  .reg .b16 %ah, %bh, %ch, %dh, %h;
  .reg .pred %p, %q, %first;
  mov.u32 %me, %tid.x; mov.u32 %block, %ctaid.x; mad.lo.u32 %t0, %block, 128, %me; setp.eq.u32 %first, %me, 0;
  ld.param.u64 %in, [input]; ld.param.u64 %out, [results]; mov.u64 %map, map; cvta.param.u64 %map, %map;
  mad.wide.u32 %y, %t0, 64, %in; mad.wide.u32 %own, %t0, 48, %out;
  ld.global.v4.b32 {%a0, %a1, %a2, %a3}, [%y]; ld.global.v4.b32 {%a4, %a5, %a6, %a7}, [%y+16];
  ld.global.v4.b32 {%b0, %b1, %b2, %b3}, [%y+32]; ld.global.v4.b32 {%c0, %c1, %c2, %c3}, [%y+48];
  mov.b64 %A, {%a0, %a1}; mov.b64 %A1, {%a2, %a3}; mov.b64 %A2, {%a4, %a5}; mov.b64 %A3, {%a6, %a7};
  mov.b64 %B, {%b0, %b1}; mov.b64 %B1, {%b2, %b3}; mov.b64 %C, {%c0, %c1}; mov.b64 %C1, {%c2, %c3};
  cvt.u16.u32 %ah, %a0; cvt.u16.u32 %bh, %b0; cvt.u16.u32 %ch, %c0;
  mad.wide.u32 %in, %block, 16384, %in; add.u64 %in, %in, 131072;
  mad.wide.u32 %out, %block, 16384, %out; add.u64 %out, %out, 98304;
  mov.u32 %tile, memory; mov.u32 %bar, barrier_word;)";
  if (uses_tile(*this)) text += fill_tile;
  for (int i = 0; i < 8; ++i) text += fmt::format(" mov.b32 %d{}, 0;", i);
  text += " mov.b64 %D, 0; mov.b16 %dh, 0; mov.pred %p, 0;\n" +
          boost::replace_all_copy(body, "WAIT_FOR_BARRIER", wait) + R"(
  st.global.v4.b32 [%own], {%d0, %d1, %d2, %d3}; st.global.v4.b32 [%own+16], {%d4, %d5, %d6, %d7};
  st.global.b64 [%own+32], %D; st.global.b16 [%own+40], %dh; selp.u32 %t0, 1, 0, %p; st.global.b32 [%own+44], %t0;)";
  if (uses_tile(*this)) text += save_tile;
  return text + "\n  ret;\n}\n";
}

std::vector<uint32_t> Probe::input() const {
  const std::string format = option(header, "a");
  const std::string c_format = option(header, "c", format);
  static std::map<std::string, std::vector<uint32_t>> made;
  std::vector<uint32_t>& words = made[format + c_format];
  if (!words.empty()) return words;
  words.resize(kThreadInputs + kBlocks * kTileWords);
  Random random(0, format);
  for (uint32_t thread = 0; thread < kBlocks * kThreads; ++thread) {
    const std::span own = std::span(words).subspan(thread * kInputWords, kInputWords);
    fill(own.first(12), random, format, thread / kThreads);
    fill(own.last(4), random, c_format, random.below(4) == 0 ? 3 : thread / kThreads);
  }
  for (uint32_t block = 0; block < kBlocks; ++block)
    fill(std::span(words).subspan(kThreadInputs + block * kTileWords, kTileWords), random, format, block);
  return words;
}

std::vector<uint32_t> Probe::run(const Device& device, ptx::Inspection* inspection) const {
  const std::vector<uint32_t> given = input();
  std::vector<uint32_t> results(kThreadResults);
  if (uses_tile(*this)) {
    results.insert(results.end(), given.rbegin(), given.rbegin() + kBlocks * kTileWords);
    results.resize(results.size() + kBlocks * kTileWords);
  }
  const ptx::Module module(ptx(), "probe");
  Job job;
  const BufferId in = job.add(buffer_of("input", given));
  const BufferId out = job.add(buffer_of("results", results));
  const std::string mapped = option(header, "map");
  KernelCall call = {.module = &module, .kernel = "probe", .shape = {{kBlocks, 1, 1}, {kThreads, 1, 1}}};
  call.shape.cluster = {static_cast<uint32_t>(std::stoi(option(header, "cluster", "1"))), 1, 1};
  call.arguments = [&](Addresses at) -> KernelArguments {
    const uint64_t address = mapped == "in" ? at[in] + 4 * kThreadInputs : at[out] + 4 * kThreadResults;
    return {tpcheck::bytes_of(at[in]), tpcheck::bytes_of(at[out]),
            tpcheck::bytes_of(mapped.empty() ? ptx::TensorMap() : map_of(header, address))};
  };
  if (!mapped.empty()) call.tensor_maps = {{2, 0}};
  job.calls = {call};
  const auto session = device.start(job);
  if (inspection != nullptr) session->inspect(*inspection);
  const StepResult done = session->step({.wanted = {out}});
  if (!done.findings.empty()) throw std::runtime_error(done.findings[0].message);
  std::memcpy(results.data(), done.contents.at(out).bytes().data(), 4 * results.size());
  return results;
}

std::string Probe::describe(size_t word) const {
  if (word >= kThreadResults) {
    const size_t place = word - kThreadResults;
    return fmt::format("{} of block {}, byte {}", place < kBlocks * kTileWords ? "out" : "tile",
                       place / kTileWords % kBlocks, place % kTileWords * 4);
  }
  const size_t thread = word / kResultWords;
  const std::vector<uint32_t> all = input();
  const uint32_t* own = &all[thread * kInputWords];
  return fmt::format("word {} of thread {}, with a {:08x} {:08x} b {:08x} {:08x} c {:08x} {:08x}", word % kResultWords,
                     thread, own[0], own[1], own[8], own[9], own[12], own[13]);
}

std::vector<ProbeFamily> read_probes(const std::filesystem::path& path) {
  std::vector<std::string> entries;
  std::istringstream lines(read_file(path));
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(' ')) entries.back() += "\n" + line;
    if (!line.empty() && line[0] != '#' && line[0] != ' ') entries.push_back(line);
  }
  std::vector<ProbeFamily> families;
  for (const std::string& entry : entries) {
    ProbeFamily& family = families.emplace_back(ProbeFamily{entry.substr(0, entry.find(' '))});
    std::vector<std::string> forms;
    expand(entry.substr(family.name.size()), forms);
    for (const std::string& form : forms)
      family.probes.push_back({form.substr(0, form.find(':')), form.substr(form.find(':') + 1)});
  }
  return families;
}

}  // namespace tpcheck::test
