// With linked_part.cu: a function and a variable of another file, and a static name that both files have.
#include "check.h"

extern __device__ int calls;
__device__ int scaled(int value);
void fill(int *data);
static __device__ int bias = 1000;

__global__ void apply(int *data) { data[threadIdx.x] = scaled(data[threadIdx.x]) + bias; }

int main() {
    int *data, got[32], count;
    MUST(cudaMalloc(&data, sizeof got));
    fill(data);
    apply<<<1, 32>>>(data);
    MUST(cudaMemcpy(got, data, sizeof got, cudaMemcpyDeviceToHost));
    MUST(cudaMemcpyFromSymbol(&count, calls, sizeof count));
    for (int i = 0; i < 32; i++) EXPECT(got[i] == 3 * (i + 5) + 1000);
    EXPECT(count == 32);
    return verdict();
}
