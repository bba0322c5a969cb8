// The other file of linked.cu.
__device__ int calls;
static __device__ int bias = 5;

__device__ int scaled(int value) {
    atomicAdd(&calls, 1);
    return 3 * value;
}

static __global__ void count_up(int *data) { data[threadIdx.x] = threadIdx.x + bias; }
void fill(int *data) { count_up<<<1, 32>>>(data); }
