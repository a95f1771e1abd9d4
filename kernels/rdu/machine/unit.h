#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "numeric/random.h"
#include "program/machine.h"

namespace tpcheck::rdu {

// A tile in SRAM, or a block of tiles. Its first `rows` and `columns` hold elements, and the rest is padding.
template <class T>
struct Tile {
  std::vector<T> cells;
  int pitch = 0;
  int rows = 0;
  int columns = 0;

  T* operator[](int row) { return cells.data() + row * pitch; }
  const T* operator[](int row) const { return cells.data() + row * pitch; }

  // Makes it all zeros.
  void clear(int new_rows, int new_columns) {
    std::fill_n(cells.begin(), std::max(rows, new_rows) * pitch, T{});
    rows = new_rows;
    columns = new_columns;
  }
  // Leaves zeros in the padding, before the elements are written.
  void resize(int new_rows, int new_columns) {
    if (new_rows < rows || new_columns < columns) return clear(new_rows, new_columns);
    rows = new_rows;
    columns = new_columns;
  }
  // Calls `visit(row, column)` for each element.
  template <class Visit>
  void each(Visit visit) const {
    for (int row = 0; row < rows; ++row) {
      for (int column = 0; column < columns; ++column) visit(row, column);
    }
  }
};

// One compute unit, while it works for one kernel. It counts the memory that the kernel takes from it.
class Unit {
 public:
  // In a rehearsal it only counts.
  Unit(int side, uint64_t seed, bool is_rehearsal) : side_(side), seed_(seed), is_rehearsal_(is_rehearsal) {}

  int side() const { return side_; }
  const Bytes& used() const { return used_; }

  void reserve(Space space, int64_t bytes) { used_[space] += bytes; }
  template <class T>
  std::vector<T> cells(int64_t count) {
    reserve(Space::Sram, count * static_cast<int64_t>(sizeof(T)));
    return std::vector<T>(is_rehearsal_ ? 0 : count);
  }
  template <class T>
  Tile<T> tile(int height, int width) {
    return {cells<T>(int64_t{height} * width), width};
  }
  template <class T>
  Tile<T> tile() {
    return tile<T>(side_, side_);
  }

  // Each job has draws of its own, so it does not matter which unit takes it.
  void begin(int64_t job) {
    job_ = job;
    draws_.reset();
  }
  int64_t job() const { return job_; }
  Random& draws() { return draws_ ? *draws_ : draws_.emplace(seed_, "", job_); }

 private:
  int side_;
  uint64_t seed_;
  bool is_rehearsal_;
  Bytes used_;
  int64_t job_ = 0;
  std::optional<Random> draws_;
};

}  // namespace tpcheck::rdu
