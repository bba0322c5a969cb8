// D = A x B in each generation's form. A is rows x 16, and B is kept as columns x 16.
#include <cuda_fp16.h>
#include <stdint.h>

__device__ __half a_at(int row, int k) { return __int2half_rn((3 * row + 5 * k) % 11); }
__device__ __half b_at(int column, int k) { return __int2half_rn((7 * column + 2 * k) % 5); }
__device__ unsigned shared(const void *pointer) { return __cvta_generic_to_shared(pointer); }

// 16 x 8, twice: with B loaded as it lies, and from its transpose.
extern "C" __global__ void by_warp(unsigned *out) {
    __shared__ alignas(16) __half a[16][16], b[8][16], b_transposed[16][8];
    unsigned t = threadIdx.x, x[4], y[2], z[2];
    for (int i = t; i < 256; i += 32) a[i / 16][i % 16] = a_at(i / 16, i % 16);
    for (int i = t; i < 128; i += 32) b_transposed[i % 16][i / 16] = b[i / 16][i % 16] = b_at(i / 16, i % 16);
    __syncwarp();
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3]) : "r"(shared(&a[t % 16][t / 16 * 8])) : "memory");
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                 : "=r"(y[0]), "=r"(y[1]) : "r"(shared(&b[t % 8][t / 8 % 2 * 8])) : "memory");
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                 : "=r"(z[0]), "=r"(z[1]) : "r"(shared(b_transposed[t % 16])) : "memory");
    float d[4] = {};
    for (unsigned *column : {y, z})
        asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                     : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
                     : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(column[0]), "r"(column[1]));
    for (int i = 0; i < 4; ++i) out[(t / 4 + i / 2 * 8) * 8 + t % 4 * 2 + i % 2] = d[i];
}

// Tiles of 8 rows by 8 halves: the two of a row of tiles side by side.
__device__ void lay_out(__half *tiles, int rows, __half (*at)(int, int)) {
    for (int i = threadIdx.x; i < 16 * rows; i += blockDim.x) {
        int row = i / 16, k = i % 16;
        tiles[row / 8 * 128 + k / 8 * 64 + row % 8 * 8 + k % 8] = at(row, k);
    }
}

__device__ uint64_t descriptor(const __half *tiles) {
    return shared(tiles) >> 4 | (128ull >> 4) << 16 | (256ull >> 4) << 32;
}

#if __CUDA_ARCH__ == 900
#define PRODUCT(operands, scale)                                                                      \
    "{ .reg .pred p; setp.ne.b32 p, " scale ", 0; wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16 " \
    "{%0, %1, %2, %3, %4, %5, %6, %7}, " operands "; }"
#define SUMS "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]), "+f"(d[4]), "+f"(d[5]), "+f"(d[6]), "+f"(d[7])

// 64 x 16, twice: from plain tiles, and from A in registers with B swizzled in rows of 128 bytes.
extern "C" __global__ void by_warpgroup(unsigned *out) {
    __shared__ alignas(1024) __half swizzled[16 * 64], a[64 * 16], b[16 * 16];
    unsigned t = threadIdx.x, row = t / 32 * 16 + t % 32 / 4, x[4];
    lay_out(a, 64, a_at);
    lay_out(b, 16, b_at);
    for (int i = t; i < 256; i += 128) swizzled[i / 16 * 64 + (i % 16 / 8 ^ i / 16 % 8) * 8 + i % 8] = b_at(i / 16, i % 16);
    for (int i = 0; i < 4; ++i) {
        int r = row + i % 2 * 8, k = t % 4 * 2 + i / 2 * 8;
        x[i] = __half_as_ushort(a_at(r, k)) | __half_as_ushort(a_at(r, k + 1)) << 16;
    }
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    float d[8] = {9, 9, 9, 9, 9, 9, 9, 9};
    uint64_t wide_rows = shared(swizzled) >> 4 | 1ull << 16 | (1024ull >> 4) << 32 | 1ull << 62;
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    asm volatile(PRODUCT("%8, %9, p, 1, 1, 0, 0", "0") : SUMS : "l"(descriptor(a)), "l"(descriptor(b)));
    asm volatile(PRODUCT("{%8, %9, %10, %11}, %12, p, 1, 1, 0", "1") : SUMS : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "l"(wide_rows));
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    asm volatile("wgmma.wait_group.sync.aligned 0;" : SUMS::"memory");
    for (int i = 0; i < 8; ++i) out[(row + i / 2 % 2 * 8) * 16 + i / 4 * 8 + t % 4 * 2 + i % 2] = d[i];
}
#endif

#if __CUDA_ARCH__ == 1000
// 128 x 8, twice, started by one thread and summed in tensor memory.
extern "C" __global__ void by_thread(unsigned *out) {
    __shared__ alignas(128) __half a[128 * 16], b[8 * 16];
    __shared__ uint64_t barrier;
    __shared__ unsigned place;
    unsigned t = threadIdx.x, done = 0;
    lay_out(a, 128, a_at);
    lay_out(b, 8, b_at);
    if (t < 32) {
        asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], 32;" ::"r"(shared(&place)) : "memory");
        asm volatile("tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;");
    }
    if (t == 0) asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(shared(&barrier)) : "memory");
    asm volatile("fence.proxy.async;" ::: "memory");
    asm volatile("tcgen05.fence::before_thread_sync;");
    __syncthreads();
    asm volatile("tcgen05.fence::after_thread_sync;");
    if (t == 0) {
        unsigned shape = 1 << 4 | (8 >> 3) << 17 | (128 >> 4) << 24;
        for (int adds = 0; adds < 2; ++adds)
            asm volatile("{ .reg .pred p; setp.ne.b32 p, %4, 0; tcgen05.mma.cta_group::1.kind::f16 [%0], %1, %2, %3, p; }"
                         ::"r"(place), "l"(descriptor(a) | 1ull << 46), "l"(descriptor(b) | 1ull << 46), "r"(shape), "r"(adds) : "memory");
        asm volatile("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];" ::"r"(shared(&barrier)) : "memory");
    }
    while (!done)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                     : "=r"(done) : "r"(shared(&barrier)) : "memory");
    __syncwarp();
    float d[8];
    asm volatile("tcgen05.ld.sync.aligned.32x32b.x8.b32 {%0, %1, %2, %3, %4, %5, %6, %7}, [%8];"
                 : "=f"(d[0]), "=f"(d[1]), "=f"(d[2]), "=f"(d[3]), "=f"(d[4]), "=f"(d[5]), "=f"(d[6]), "=f"(d[7])
                 : "r"(place + (t / 32 * 32 << 16)));
    asm volatile("tcgen05.wait::ld.sync.aligned;" ::: "memory");
    for (int i = 0; i < 8; ++i) out[8 * t + i] = d[i];
    __syncthreads();
    if (t < 32) asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, 32;" ::"r"(place));
}
#endif
