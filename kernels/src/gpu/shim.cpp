// Runs limbs.cu on the CPU, a thread at a time. It checks indexing and arithmetic, not the hardware.

#define __global__
#define __device__
#define __forceinline__ inline

// CUDA's built-in indices, of which limbs.cu uses only the first dimension.
struct Index {
    unsigned x;
};
static thread_local Index blockIdx, blockDim, threadIdx;

#include "limbs.cu"

// Runs `kernel` once for each thread of each block.
extern "C" void launch(void (*kernel)(Arguments), const Arguments* arguments, unsigned blocks, unsigned threads) {
    blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
        for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) kernel(*arguments);
    }
}
