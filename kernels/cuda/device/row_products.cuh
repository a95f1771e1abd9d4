#pragma once

#include "kernels/cuda/device/encoded_arguments.h"
#include "kernels/cuda/device/sums.cuh"
#include "kernels/cuda/device/walk.cuh"

namespace tpcheck::cuda {

// The index-th tile of some RowProducts: kWeights rows of weights against kActivations rows of activations.
template <int kWeights, int kActivations, class Products>
class RowTile {
 public:
  __device__ RowTile(const Products& products, int64_t index)
      : products_(products),
        tile_(
            locate_tile<kWeights, kActivations>(products.batch, products.weight_rows, products.activation_rows, index)),
        weights(products.weight_rows - static_cast<int>(tile_.row)),
        activations(products.activation_rows - static_cast<int>(tile_.column)) {}

  static __device__ int64_t count(const Products& products) {
    return products.batch.rows * products.batch.inner.length * ((products.weight_rows + kWeights - 1) / kWeights) *
           ((products.activation_rows + kActivations - 1) / kActivations);
  }

  // The operands' rows. A row past the end repeats the last.
  __device__ int64_t weight_row(int i) const { return tile_.matrix.offset[1] + tile_.row + min(i, weights - 1); }
  __device__ int64_t activation_row(int j) const {
    return tile_.matrix.offset[2] + tile_.column + min(j, activations - 1);
  }

  __device__ void put(int i, int j, float value) const {
    float* first = products_.result + tile_.matrix.offset[0] + tile_.row * products_.weight_stride +
                   tile_.column * products_.activation_stride;
    if (i < weights && j < activations) first[i * products_.weight_stride + j * products_.activation_stride] = value;
  }

 private:
  const Products& products_;
  const BatchTile tile_;

 public:
  const int weights;  // The rows from this tile's first to the end.
  const int activations;
};

// One team's part of a matvec: kWeights rows of weights against one row of activations.
template <int kWeights, class Products>
struct MatvecTeam {
  using Tile = RowTile<kWeights, 1, Products>;

  __device__ explicit MatvecTeam(const Products& products)
      : team(min(products.team, kWarp), Tile::count(products)), tile(products, team.job) {}

  // Adds the threads' parts of a dot product, in at most five additions.
  __device__ void finish(int row, float part) const {
    const float sum = team.join(part, [](float a, float b) { return a + b; });
    if (team.active && team.lane == 0) tile.put(row, 0, sum);
  }

  const Team team;
  const Tile tile;
};

}  // namespace tpcheck::cuda
