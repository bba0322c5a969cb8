// The kernels of the workloads in this folder.

__device__ unsigned next(unsigned x) { return x * 1664525u + 1013904223u; }

// One step for each element, in place.
extern "C" __global__ void step(unsigned *x) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    x[i] = next(x[i]);
}

// Many steps with the element in a register. With enough of them it is compute-bound.
extern "C" __global__ void fused(unsigned *x, int steps) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned value = x[i];
#pragma unroll 1
    for (int s = 0; s < steps; s++) value = next(value);
    x[i] = value;
}

// Many steps with the whole grid meeting after each, as steps that read other blocks' results must.
// It ends only if all blocks are resident together.
extern "C" __global__ void persistent(unsigned *x, int steps, unsigned *arrivals) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    for (int s = 1; s <= steps; s++) {
        x[i] = next(x[i]);
        __syncthreads();
        if (threadIdx.x == 0) {
            __threadfence();
            atomicAdd(arrivals, 1u);
            while (*(volatile unsigned *)arrivals < s * gridDim.x) {}
        }
        __syncthreads();
    }
}

// Reads `count` vectors and does almost nothing with them: memory-bound.
extern "C" __global__ void sweep(const uint4 *data, int count, unsigned *seen) {
    unsigned bits = 0;
#pragma unroll 4
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
        uint4 v = data[i];
        bits |= v.x | v.y | v.z | v.w;
    }
    if (bits != 0) atomicOr(seen, bits);
}
