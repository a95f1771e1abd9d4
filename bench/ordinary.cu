// Kinds of kernel that the corpus lacks, for bench/speed/kernels.py. Blocks have 256 threads, and x is positive.
constexpr int kThreads = 256;

// The steps that Collatz's rule takes to reach 1. Each lane has its own branches and its own number of turns.
__global__ void collatz(const int* x, int* y, int n) {
  const int i = blockIdx.x * kThreads + threadIdx.x;
  if (i >= n) return;
  int steps = 0;
  for (long long value = x[i]; value != 1; ++steps) {
    if (value % 2 != 0) {
      value = 3 * value + 1;
    } else {
      for (value /= 2; value % 2 == 0; value /= 2) ++steps;
    }
  }
  y[i] = steps;
}

// Each block sorts its own elements.
__global__ void sort_blocks(const int* x, int* y, int n) {
  __shared__ int keys[kThreads];
  const int own = threadIdx.x;
  const int i = blockIdx.x * kThreads + own;
  keys[own] = i < n ? x[i] : INT_MAX;
  for (int run = 2; run <= kThreads; run *= 2) {
    for (int distance = run / 2; distance > 0; distance /= 2) {
      __syncthreads();
      const int other = own ^ distance;
      if (other > own && (keys[own] > keys[other]) == ((own & run) == 0)) {
        const int key = keys[own];
        keys[own] = keys[other];
        keys[other] = key;
      }
    }
  }
  __syncthreads();
  if (i < n) y[i] = keys[own];
}

// Each element names the next to load.
__global__ void chase(const int* x, int* y, int n) {
  const int i = blockIdx.x * kThreads + threadIdx.x;
  if (i >= n) return;
  int at = i;
  for (int hop = 0; hop < 32; ++hop) at = x[at] % n;
  y[i] = at;
}

// The textbook's tree, whose threads drop out as it narrows. Each thread then writes its block's sum.
__global__ void sum_blocks(const int* x, int* y, int n) {
  __shared__ int sums[kThreads];
  const int i = blockIdx.x * kThreads + threadIdx.x;
  sums[threadIdx.x] = i < n ? x[i] : 0;
  for (int half = kThreads / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
  }
  __syncthreads();
  if (i < n) y[i] = sums[0];
}

// The textbook's product in tiles of shared memory, of a square x by itself.
__global__ void square(const int* x, int* y, int n) {
  constexpr int kSide = 16;
  __shared__ int left[kSide][kSide], right[kSide][kSide];
  const int side = sqrtf(n);
  const int across = threadIdx.x % kSide, down = threadIdx.x / kSide;
  const int row = blockIdx.y * kSide + down, column = blockIdx.x * kSide + across;
  unsigned sum = 0;
  for (int first = 0; first < side; first += kSide) {
    left[down][across] = x[row * side + first + across];
    right[down][across] = x[(first + down) * side + column];
    __syncthreads();
    for (int k = 0; k < kSide; ++k) sum += unsigned(left[down][k]) * right[k][across];
    __syncthreads();
  }
  y[row * side + column] = sum;
}

// Little but two accesses.
__global__ void scale(const int* x, int* y, int n) {
  const int i = blockIdx.x * kThreads + threadIdx.x;
  if (i < n) y[i] = 3 * x[i] + 1;
}
