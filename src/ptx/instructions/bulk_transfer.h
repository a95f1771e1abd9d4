#pragma once

#include <optional>

#include "ptx/instructions/atomic_update.h"
#include "ptx/instructions/mbarrier.h"

// What the copy engine does for one thread: it moves pieces of 16 bytes, which the lanes of the warp stand for.
namespace tpcheck::ptx {

inline constexpr uint32_t kPieceBytes = 16;

// Up to 32 pieces.
struct Pieces {
  Row source_low, source_high;
  Row destination_low, destination_high;
  Row sizes;  // How much of each lies inside its tensor.
  int count = 0;

  void add(uint64_t source, uint64_t destination, uint32_t size) {
    source_low[count] = source;
    source_high[count] = source >> 32;
    destination_low[count] = destination;
    destination_high[count] = destination >> 32;
    sizes[count++] = size;
  }
};

// What an instruction says of its copies.
struct BulkForm {
  bool from_global = false;
  bool to_global = false;
  bool multicasts = false;
  std::optional<AtomicOperation> reduction;
  uint8_t type = 0;  // A place in `kTypes`.

  // To and from an instruction's immediate.
  int64_t packed() const;
  static BulkForm of(const Instruction& instruction);
};

class BulkTransfer {
 public:
  // `barrier` and `blocks` count only for a copy to shared memory, and `blocks` only if it multicasts.
  BulkTransfer(Warp& warp, const Instruction& instruction, int lane, uint32_t barrier, uint32_t blocks);
  BulkTransfer(const BulkTransfer&) = delete;
  BulkTransfer& operator=(const BulkTransfer&) = delete;
  ~BulkTransfer() { warp_.issuer.reset(); }

  // `size` is how much of the piece lies inside the tensor.
  void move(uint64_t source, uint64_t destination, uint32_t size = kPieceBytes) {
    pieces_.add(source, destination, size);
    if (pieces_.count == kLanes) flush();
  }
  // Moves what is left, and completes the bytes on each barrier.
  void finish();

  BulkForm form;
  uint64_t filler = 0;                         // Repeated in what is read from outside a tensor.
  uint32_t (*conversion)(uint32_t) = nullptr;  // Of each word that is read from inside it.

 private:
  struct Destination {
    uint32_t block = 0;  // Added to addresses.
    Mbarrier* barrier = nullptr;
    Agent agent = 0;
  };

  void flush();
  void deliver(Parcel<kPieceBytes>& parcel, Request request, Lanes lanes);

  Warp& warp_;
  const Instruction& instruction_;
  Pieces pieces_{};
  std::vector<Destination> destinations_;
  Agent source_agent_ = 0;
  uint32_t bytes_ = 0;
};

// Takes the modifiers that every bulk copy has.
BulkForm take_bulk_form(Decoder& d);
// The barrier's address and the mask of blocks, which are the operands from `first` on; zeros where there are none.
std::vector<Value> completion_operands(Decoder& d, const BulkForm& form, size_t first);
void emit_bulk(Decoder& d, Handler handler, const BulkForm& form, const std::vector<Value>& sources);

// tensor_copy.cpp
void decode_tensor_copy(Decoder& d);

}  // namespace tpcheck::ptx
