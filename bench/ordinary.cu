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
