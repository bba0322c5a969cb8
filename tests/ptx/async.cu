// Asynchronous copies and clusters, through CUDA's own headers where they have them.
#include <cooperative_groups.h>
#include <cuda/barrier>
#include <cuda/ptx>
#include <cuda_pipeline.h>
namespace cg = cooperative_groups;
namespace ptx = cuda::ptx;

// out[512..] gets squares, for the copies to read.
__device__ unsigned *squares(unsigned *out) {
    for (unsigned i = threadIdx.x; i < 512; i += blockDim.x) out[512 + i] = i * i;
    __threadfence();
    __syncthreads();
    return out + 512;
}

// Three groups in flight. The last copy of each thread is half zeros.
extern "C" __global__ void staged(unsigned *out) {
    __shared__ alignas(16) unsigned tile[3][128];
    unsigned t = threadIdx.x, *in = squares(out), sum = 0;
    for (int stage = 0; stage < 3; ++stage) {
        __pipeline_memcpy_async(&tile[stage][4 * t], in + 128 * stage + 4 * t, 16, stage == 2 ? 8 : 0);
        __pipeline_commit();
    }
#pragma unroll
    for (int stage = 0; stage < 3; ++stage) {
        __pipeline_wait_prior(2 - stage);
        sum += tile[stage][4 * t + 1] + tile[stage][4 * t + 3];
    }
    out[t] = sum;
}

// A copy tied to a cuda::barrier, twice, so that its phase turns.
extern "C" __global__ void with_barrier(unsigned *out) {
    __shared__ alignas(16) unsigned tile[256];
#pragma nv_diag_suppress static_var_with_dynamic_init
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    auto block = cg::this_thread_block();
    if (threadIdx.x == 0) init(&barrier, blockDim.x);
    unsigned *in = squares(out), sum = 0;
    for (int round = 0; round < 2; ++round) {
        cuda::memcpy_async(block, tile, in + 256 * round, cuda::aligned_size_t<16>(sizeof tile), barrier);
        barrier.arrive_and_wait();
        sum += tile[255 - threadIdx.x];
        barrier.arrive_and_wait();
    }
    out[threadIdx.x] = sum;
}

#if __CUDA_ARCH__ >= 900
extern "C" __global__ void bulk_store(unsigned *out) {
    __shared__ alignas(16) unsigned tile[64];
    tile[threadIdx.x] = 3 * threadIdx.x;
    ptx::fence_proxy_async(ptx::space_shared);
    __syncthreads();
    if (threadIdx.x == 0) {
        ptx::cp_async_bulk(ptx::space_global, ptx::space_shared, out, tile, sizeof tile);
        ptx::cp_async_bulk_commit_group();
        ptx::cp_async_bulk_wait_group(ptx::n32_t<0>());
    }
}

// The barrier expects more bytes than ever come.
extern "C" __global__ void short_of_bytes(unsigned *out) {
    __shared__ alignas(16) unsigned tile[64];
    __shared__ uint64_t barrier;
    if (threadIdx.x == 0) {
        ptx::mbarrier_init(&barrier, 1);
        ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &barrier, 512);
        ptx::cp_async_bulk(ptx::space_cluster, ptx::space_global, tile, out, sizeof tile, &barrier);
    }
    __syncthreads();
    while (!ptx::mbarrier_try_wait_parity(&barrier, 0)) {}
    out[threadIdx.x] = tile[0];
}

// Each block takes its right neighbour's value, and adds its own to block 0's.
extern "C" __global__ void ring(unsigned *out) {
    __shared__ unsigned own, total;
    cg::cluster_group cluster = cg::this_cluster();
    unsigned rank = cluster.block_rank(), block = blockIdx.y * gridDim.x + blockIdx.x;
    if (threadIdx.x == 0) own = 100 + block, total = 0;
    if (threadIdx.x >= 40) return;
    cluster.sync();
    if (threadIdx.x == 33) {
        out[block] = *cluster.map_shared_rank(&own, (rank + 1) % cluster.num_blocks());
        atomicAdd(cluster.map_shared_rank(&total, 0), own);
    }
    cluster.sync();
    if (threadIdx.x == 0) out[256 + block] = total;
}

// Block 1 fills block 0's tile with a bulk copy and signals its barrier.
extern "C" __global__ void __cluster_dims__(2) handover(unsigned *out) {
    __shared__ alignas(16) unsigned tile[32];
    __shared__ uint64_t barrier;
    cg::cluster_group cluster = cg::this_cluster();
    tile[threadIdx.x] = blockIdx.x * 50 + threadIdx.x;
    if (threadIdx.x == 0) ptx::mbarrier_init(&barrier, 1);
    ptx::fence_mbarrier_init(ptx::sem_release, ptx::scope_cluster);
    cluster.sync();
    if (cluster.block_rank() == 0) {
        while (!ptx::mbarrier_try_wait_parity(&barrier, 0)) {}
        out[blockIdx.x * 16 + threadIdx.x] = tile[threadIdx.x];
    } else if (threadIdx.x == 0) {
        uint64_t *theirs = cluster.map_shared_rank(&barrier, 0);
        ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cluster, ptx::space_cluster, theirs, sizeof tile);
        ptx::cp_async_bulk(ptx::space_cluster, ptx::space_shared, cluster.map_shared_rank(tile, 0), tile, sizeof tile, theirs);
    }
    cluster.sync();
}
#endif
