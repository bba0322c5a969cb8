// What CUDA's own library and language bring: printing, assertions, pointers to functions, halves.
#include <cassert>
#include <cooperative_groups.h>
#include <cstdio>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

extern "C" __global__ void prints(unsigned *out) {
    unsigned t = threadIdx.x;
    if (t < 2) printf("%u: %5d|%-4x|%c|%s|%.3f|%e|%g|%lld|%%\n", t, -(int)t, 255u + t, 'a' + t, "text", 1.5f + t, 1234.5, 0.0001 * (t + 1), 1LL << 40);
    if (t == 0) printf("done\n");
}

extern "C" __global__ void asserts(unsigned *out) {
    assert(threadIdx.x != 5);
    out[threadIdx.x] = 1;
}

__device__ unsigned twice(unsigned x) { return 2 * x; }
__device__ unsigned square(unsigned x) { return x * x; }
__device__ unsigned negate(unsigned x) { return -x; }
__device__ unsigned (*table[])(unsigned) = {twice, square, negate};

struct Shape {
    __device__ virtual unsigned corners() const = 0;
};
struct Triangle : Shape {
    __device__ __noinline__ unsigned corners() const override { return 3; }
};
struct Square : Shape {
    __device__ __noinline__ unsigned corners() const override { return 4; }
};

__device__ __noinline__ unsigned corners_of(const Shape *shape) { return shape->corners(); }

extern "C" __global__ void pointers(unsigned *out) {
    unsigned t = threadIdx.x;
    Triangle triangle;
    Square box;
    out[t] = table[t % 3](t);
    out[32 + t] = corners_of(t % 2 ? (const Shape *)&triangle : &box);
}

extern "C" __global__ void halves(unsigned *out) {
    unsigned t = threadIdx.x;
    __half2 a = __floats2half2_rn(t, 0.5f), b = __float2half2_rn(3.0f);
    __half2 c = __hmax2(__hfma2(a, b, __hneg2(b)), __habs2(__hsub2(a, b)));
    __nv_bfloat162 x = __floats2bfloat162_rn(t, 257.0f);
    out[t] = __half2uint_rn(__hadd(__low2half(c), __hmul(__high2half(c), __float2half(2.0f))));
    out[32 + t] = (unsigned)__high2float(__hadd2(x, x)) + __hlt(__low2half(a), __low2half(b));
    atomicAdd((__half2 *)(out + 64), b);
}

extern "C" __global__ void sleeps(unsigned *out) {
    unsigned long long before, after;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(before));
    __nanosleep(5000);
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(after));
    *out = after - before;
}

// Each block reads what its neighbour wrote before the grid's barrier.
extern "C" __global__ void whole_grid(unsigned *out) {
    if (threadIdx.x == 0) out[blockIdx.x] = 10 + blockIdx.x;
    cooperative_groups::this_grid().sync();
    if (threadIdx.x == 0) out[32 + blockIdx.x] = ((volatile unsigned *)out)[(blockIdx.x + 1) % gridDim.x];
}

extern "C" __global__ void overruns(unsigned *out) {
    unsigned t = threadIdx.x;
    atomicAdd(out + 1000 + t, 1);
}
