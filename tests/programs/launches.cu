// For an H100: its properties, a kernel's attributes and occupancy, and cooperative and cluster launches.
#include <cooperative_groups.h>
#include <cstring>
#include "check.h"

namespace cg = cooperative_groups;
constexpr int BLOCKS = 4;

__global__ void rotate_in_grid(int *data) {
    int own = data[(blockIdx.x + 1) % gridDim.x];
    cg::this_grid().sync();
    if (threadIdx.x == 0) data[blockIdx.x] = own;
}

__global__ void swap_in_cluster(int *data) {
    __shared__ int own;
    cg::cluster_group cluster = cg::this_cluster();
    own = data[blockIdx.x];
    cluster.sync();
    data[blockIdx.x] = *cluster.map_shared_rank(&own, cluster.block_rank() ^ 1);
    cluster.sync();
}

__global__ void large_tile(int *data) {
    extern __shared__ int tile[];
    tile[25000] = 77;
    *data = ((volatile int *)tile)[25000];
}

static int attribute(cudaDeviceAttr which) {
    int value;
    MUST(cudaDeviceGetAttribute(&value, which, 0));
    return value;
}

// Fields from all over the struct, since its layout differs between releases.
static void properties() {
    struct { cudaDeviceProp it; char guard[64]; } filled;
    memset(&filled, 1, sizeof filled);
    MUST(cudaGetDeviceProperties(&filled.it, 0));
    const cudaDeviceProp &it = filled.it;
    EXPECT(filled.guard[0] == 1 && ((const char *)&it)[sizeof it - 1] == 0);
    EXPECT(strstr(it.name, "h100") && it.major == 9 && it.minor == 0 && it.totalGlobalMem >> 30 >= 79);
    EXPECT(it.multiProcessorCount == 132 && it.warpSize == 32 && it.regsPerBlock == 65536);
    EXPECT(it.maxThreadsPerBlock == 1024 && it.maxThreadsDim[2] == 64 && it.maxGridSize[1] == 65535);
    EXPECT(it.sharedMemPerBlock == 48 << 10 && it.totalConstMem == 64 << 10 && it.canMapHostMemory);
    EXPECT(it.concurrentKernels && it.unifiedAddressing && it.pciBusID == 1 && it.surfaceAlignment == 512);
    EXPECT(it.l2CacheSize == attribute(cudaDevAttrL2CacheSize) && it.l2CacheSize > 1 << 20);
    EXPECT(it.maxThreadsPerMultiProcessor == 2048 && it.streamPrioritiesSupported);
    EXPECT(it.sharedMemPerMultiprocessor == 228 << 10 && it.regsPerMultiprocessor == 65536);
    EXPECT(it.managedMemory && it.concurrentManagedAccess && it.cooperativeLaunch && !it.isMultiGpuBoard);
    EXPECT(it.sharedMemPerBlockOptin == 227 << 10 && it.maxBlocksPerMultiProcessor == 32);
    EXPECT(it.reservedSharedMemPerBlock == 1024 && it.hostRegisterSupported && it.memoryPoolsSupported);
    EXPECT(it.clusterLaunch && !it.unifiedFunctionPointers);
    EXPECT(attribute(cudaDevAttrMultiProcessorCount) == 132 && attribute(cudaDevAttrClusterLaunch));
    EXPECT(attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin) == 227 << 10);
}

int main() {
    properties();
    int *data, blocks;
    MUST(cudaMallocManaged(&data, BLOCKS * sizeof(int)));
    for (int i = 0; i < BLOCKS; i++) data[i] = i;

    cudaFuncAttributes kernel;
    MUST(cudaFuncGetAttributes(&kernel, swap_in_cluster));
    EXPECT(kernel.sharedSizeBytes == 16 && kernel.maxThreadsPerBlock == 1024 && kernel.ptxVersion == 90);
    printf("swap_in_cluster has %d registers\n", kernel.numRegs);
    MUST(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, rotate_in_grid, 256, 0));
    EXPECT(blocks == 8);
    MUST(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, rotate_in_grid, 32, 40 << 10));
    EXPECT(blocks == 5);

    void *arguments[] = {&data};
    EXPECT(cudaLaunchCooperativeKernel((void *)rotate_in_grid, 132 * 8 + 1, 256, arguments) ==
           cudaErrorCooperativeLaunchTooLarge);
    MUST(cudaLaunchCooperativeKernel((void *)rotate_in_grid, BLOCKS, 32, arguments));

    cudaLaunchAttribute pairs = {};
    pairs.id = cudaLaunchAttributeClusterDimension;
    pairs.val.clusterDim = {2, 1, 1};
    cudaLaunchConfig_t configuration = {dim3(BLOCKS), dim3(1), 0, nullptr, &pairs, 1};
    MUST(cudaLaunchKernelEx(&configuration, swap_in_cluster, data));
    MUST(cudaDeviceSynchronize());
    EXPECT(data[0] == 2 && data[1] == 1 && data[2] == 0 && data[3] == 3);
    configuration.gridDim = 3;
    EXPECT(cudaLaunchKernelEx(&configuration, swap_in_cluster, data) == cudaErrorInvalidClusterSize);

    MUST(cudaFuncSetAttribute(large_tile, cudaFuncAttributeMaxDynamicSharedMemorySize, 128 << 10));
    large_tile<<<1, 1, 128 << 10>>>(data);
    MUST(cudaDeviceSynchronize());
    EXPECT(data[0] == 77);
    return verdict();
}
