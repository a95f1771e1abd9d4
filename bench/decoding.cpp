// For bench/decoding.py: decodes the named tensors of a checkpoint on one core. For each it prints the least processor
// time of five, from the mapped file to newly allocated floats, and the CRC-32 of those.
#include <fmt/core.h>
#include <tbb/global_control.h>

#include <boost/crc.hpp>
#include <ctime>
#include <exception>

#include "data/checkpoint.h"
#include "data/encoded.h"

namespace tpcheck {
namespace {

void time_decoding(const StoredTensor& stored) {
  double best = kInfinity;
  Tensor values;
  for (int repeat = 0; repeat < 5; ++repeat) {
    const std::clock_t start = std::clock();
    values = stored.blocks ? decoded(*stored.blocks, stored.shape, stored.bytes) : as_floats(stored.bytes);
    best = std::min(best, static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  }
  boost::crc_32_type crc;
  crc.process_bytes(values.bytes().data(), values.bytes().size());
  fmt::print("{} {}\n", best, crc.checksum());
}

}  // namespace
}  // namespace tpcheck

int main(int argc, char** argv) {
  try {
    if (argc < 3) throw std::invalid_argument("usage: tpcheck_decoding CHECKPOINT TENSOR...");
    const tbb::global_control one_core(tbb::global_control::max_allowed_parallelism, 1);
    tpcheck::Checkpoint checkpoint(argv[1]);
    for (int i = 2; i < argc; ++i) tpcheck::time_decoding(checkpoint.find(argv[i]).value());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
