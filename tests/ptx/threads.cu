// Threads of one warp that wait for each other, and barriers for parts of a block.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
namespace cg = cooperative_groups;

// The first holder waits at the barrier for threads that wait for its lock.
extern "C" __global__ void lock_across_barrier(unsigned *out) {
    while (atomicCAS(out, 0, 1) != 0) {}
    __syncthreads();
    atomicExch(out, 0);
}

// A baton goes from the highest lane of each warp down to the lowest.
extern "C" __global__ void relay(unsigned *out) {
    volatile unsigned *baton = out + 512 + threadIdx.x / 32;
    unsigned place = 31 - threadIdx.x % 32;
    while (*baton != place) {}
    out[threadIdx.x] = *baton;
    __threadfence();
    *baton = place + 1;
}

__device__ __noinline__ unsigned with_neighbour(unsigned value) {
    return __shfl_xor_sync(~0u, value, 1);
}

// Odd and even lanes meet at different instructions, and then in one function from two calls.
extern "C" __global__ void split_exchange(unsigned *out) {
    unsigned t = threadIdx.x, got, votes;
    if (t % 2) {
        asm volatile("shfl.sync.bfly.b32 %0, %1, 1, 31, -1; // odd" : "=r"(got) : "r"(t * 3));
        votes = __ballot_sync(~0u, t % 3 == 0);
        out[256 + t] = with_neighbour(t + 1000) + 1;
    } else {
        asm volatile("shfl.sync.bfly.b32 %0, %1, 1, 31, -1; // even" : "=r"(got) : "r"(t + 100));
        votes = __ballot_sync(~0u, t < 8);
        atomicAdd(out + 256 + t, with_neighbour(t + 2000));
    }
    out[t] = got;
    out[128 + t] = votes;
}

// Lanes reach a block barrier by two paths, while others leave.
extern "C" __global__ void split_barrier(unsigned *out) {
    __shared__ unsigned tile[128];
    unsigned t = threadIdx.x;
    if (t % 4 == 3) {
        out[t] = 7;
        return;
    }
    if (t % 2) {
        tile[t] = t * t;
        asm volatile("barrier.sync 0; // odd" ::: "memory");
        out[t] = tile[(t + 63) % 128];
    } else {
        tile[t] = t + 1;
        asm volatile("barrier.sync 0; // even" ::: "memory");
        atomicAdd(out + t, tile[(t + 64) % 128]);
    }
}

// Tiles of 8 reduce after loops of different lengths.
extern "C" __global__ void tiles(unsigned *out) {
    auto tile = cg::tiled_partition<8>(cg::this_thread_block());
    unsigned t = threadIdx.x, sum = 0;
    for (unsigned round = 0; round <= t / 8 % 4; ++round) {
        sum += cg::reduce(tile, t + round, cg::plus<unsigned>());
        tile.sync();
    }
    out[t] = sum;
}

__device__ __noinline__ unsigned fibonacci(unsigned n) {
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

extern "C" __global__ void recursion(unsigned *out) {
    out[threadIdx.x] = fibonacci(threadIdx.x % 8);
}

// Warp 0 fills a buffer for warp 1, four times. Warps 2 and 3 meet on their own.
extern "C" __global__ void named(unsigned *out) {
    __shared__ unsigned buffer[32], other[64];
    unsigned t = threadIdx.x, lane = t % 32, sum = 0;
    for (unsigned round = 1; round <= 4; ++round) {
        if (t < 32) {
            buffer[lane] = lane * round;
            asm volatile("bar.arrive 1, 64;" ::: "memory");
            asm volatile("bar.sync 2, 64;" ::: "memory");
        } else if (t < 64) {
            asm volatile("bar.sync 1, 64;" ::: "memory");
            sum += buffer[31 - lane];
            asm volatile("bar.arrive 2, 64;" ::: "memory");
        } else {
            other[t - 64] = t + round;
            asm volatile("bar.sync %0, %1;" ::"r"(blockDim.x / 32 + 11), "r"(64) : "memory");
            sum += other[(t - 64) ^ 32];
            asm volatile("bar.sync 15, 64;" ::: "memory");
        }
    }
    out[t] = sum;
}

extern "C" __global__ void votes(unsigned *out) {
    unsigned t = threadIdx.x, sum = 0;
    for (unsigned round = 1; round <= 3; ++round) sum = 200 * sum + __syncthreads_count(t % round == 0);
    out[t] = sum;
    out[128 + t] = __syncthreads_and(t < 128) + 2 * __syncthreads_and(t != 70) +
                   4 * __syncthreads_or(t == 70) + 8 * __syncthreads_or(t > 200);
}

extern "C" __global__ void named_for_too_many(unsigned *out) {
    asm volatile("bar.sync 1, 96;" ::: "memory");
    *out = 1;
}
