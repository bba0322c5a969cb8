// A background job: Newton's method for square roots, launched until no value changes.
#include <cstdio>

constexpr int N = 1024, STEPS = 600;

// The steps are damped, so that one launch takes long.
__global__ void improve(float *roots, int *changed) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float root = roots[i] + 1;
    for (int step = 0; step < STEPS; step++) root -= 0.000125f * (root * root - (i % 16 + 1));
    if (fabsf(root - 1 - roots[i]) > 0.25f) *changed = 1;
    roots[i] = root - 1;
}

int main() {
    float *roots;
    int *flag, changed = 1, launches = 0;
    cudaMalloc(&roots, N * sizeof(float));
    cudaMalloc(&flag, sizeof(int));
    cudaMemset(roots, 0, N * sizeof(float));
    for (; changed; launches++) {
        cudaMemset(flag, 0, sizeof(int));
        improve<<<N / 256, 256>>>(roots, flag);
        if (cudaMemcpy(&changed, flag, sizeof(int), cudaMemcpyDeviceToHost)) return 1;
    }
    printf("the solver took %d launches\n", launches);
}
