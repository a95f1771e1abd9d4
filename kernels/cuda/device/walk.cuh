#pragma once

#include "kernels/cuda/device/scalars.cuh"

namespace tpcheck::cuda {

// Up to `width` neighbours along a walk's inner axis.
struct Place {
  int64_t offset[kStreams];  // Of the first.
  int count;                 // 0 past the end of the walk.
};

// The index-th place, when each row of the walk is cut into places of `width` elements.
__device__ inline Place locate(const Walk& walk, int64_t index, int width) {
  const int64_t per_row = (walk.inner.length + width - 1) / width;
  if (index >= per_row * walk.rows) return {};
  int64_t row = walk.outer_count == 0 ? 0 : index / per_row;
  const int64_t column = (index - row * per_row) * width;

  Place place;
  place.count = static_cast<int>(min(walk.inner.length - column, int64_t{width}));
  for (int s = 0; s < kStreams; ++s) place.offset[s] = column * walk.inner.stride[s];
#pragma unroll 1
  for (int i = 0; i < walk.outer_count; ++i) {
    const Axis& axis = walk.outer[i];
    const int64_t rest = i + 1 == walk.outer_count ? 0 : row / axis.length;
    for (int s = 0; s < kStreams; ++s) place.offset[s] += (row - rest * axis.length) * axis.stride[s];
    row = rest;
  }
  return place;
}

// Part of one matrix of a batch.
struct BatchTile {
  int64_t row;  // Of its first element.
  int64_t column;
  Place matrix;
};

// The index-th tile of kRows x kColumns elements, in a batch of matrices that are `rows` x `columns`.
template <int kRows, int kColumns>
__device__ BatchTile locate_tile(const Walk& batch, int64_t rows, int64_t columns, int64_t index) {
  const int64_t across = (columns + kColumns - 1) / kColumns;
  const int64_t down = (rows + kRows - 1) / kRows;
  const int64_t band = index / across;
  const int64_t matrix = band / down;
  return {(band - matrix * down) * kRows, (index - band * across) * kColumns, locate(batch, matrix, 1)};
}

template <class T>
struct alignas(sizeof(T) < 4 ? sizeof(T) * kGroup : 16) Group {
  T at[kGroup];
};

// The elements of one array at a place.
template <class Word>
class Strip {
 public:
  __device__ Strip(const Array& array, const Walk& walk, const Place& place, int stream)
      : first_(static_cast<Word*>(array.data) + place.offset[stream]),
        stride_(walk.inner.stride[stream]),
        count_(place.count) {}

  __device__ Group<Word> read() const {
    if (is_vector()) return *reinterpret_cast<const Group<Word>*>(first_);
    Group<Word> words;
    for (int i = 0; i < kGroup; ++i) words.at[i] = first_[min(i, count_ - 1) * stride_];
    return words;
  }

  __device__ void write(const Group<Word>& words) const {
    if (is_vector()) {
      *reinterpret_cast<Group<Word>*>(first_) = words;
      return;
    }
    for (int i = 0; i < kGroup; ++i) {
      if (i < count_) first_[i * stride_] = words.at[i];
    }
  }

 private:
  __device__ bool is_vector() const {
    return stride_ == 1 && count_ == kGroup && reinterpret_cast<uintptr_t>(first_) % alignof(Group<Word>) == 0;
  }

  Word* first_;
  int64_t stride_;
  int count_;
};

// One thread's share of a map.
class MapThread {
 public:
  __device__ explicit MapThread(const MapArguments& map)
      : map_(map), place_(locate(map.walk, thread_index(), kGroup)) {}

  __device__ bool idle() const { return place_.count == 0; }

  template <class Word>
  __device__ Strip<Word> result() const {
    return {map_.result, map_.walk, place_, 0};
  }

  template <class Word>
  __device__ Strip<Word> operand(int index) const {
    return {map_.operands[index], map_.walk, place_, 1 + index};
  }

  template <class T, class Types = NativeTypes<T>>
  __device__ __forceinline__ Group<T> load(int index) const {
    Group<T> values;
    with_codec(Types{}, map_.operands[index].type, [&]<class C>(C) {
      const auto words = operand<typename C::Word>(index).read();
      for (int i = 0; i < kGroup; ++i) values.at[i] = static_cast<T>(C::decode(words.at[i]));
    });
    return values;
  }

  template <class T, class Types = NativeTypes<T>>
  __device__ __forceinline__ void store(const Group<T>& values) const {
    with_codec(Types{}, map_.result.type, [&]<class C>(C) {
      Group<typename C::Word> words;
      for (int i = 0; i < kGroup; ++i) words.at[i] = C::encode(static_cast<typename C::Value>(values.at[i]));
      result<typename C::Word>().write(words);
    });
  }

 private:
  const MapArguments& map_;
  Place place_;
};

}  // namespace tpcheck::cuda
