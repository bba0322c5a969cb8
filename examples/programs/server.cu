// A service: it answers short requests one after another, and times them with events.
#include <cstdio>

constexpr int REQUESTS = 16, N = 128;

__global__ void answer(unsigned *state) {
    unsigned value = state[threadIdx.x];
    for (int round = 0; round < 100; round++) value = (value ^ value >> 7) * 1664525u + threadIdx.x;
    state[threadIdx.x] = value;
}

int main() {
    unsigned *state;
    cudaEvent_t asked, answered;
    float milliseconds, longest = 0;
    cudaMalloc(&state, N * sizeof *state);
    cudaMemset(state, 0, N * sizeof *state);
    cudaEventCreate(&asked);
    cudaEventCreate(&answered);
    for (int request = 0; request < REQUESTS; request++) {
        cudaEventRecord(asked);
        answer<<<1, N>>>(state);
        cudaEventRecord(answered);
        cudaEventSynchronize(answered);
        if (cudaEventElapsedTime(&milliseconds, asked, answered)) return 1;
        longest = fmaxf(longest, milliseconds);
    }
    printf("the server's slowest answer took %.1f us\n", 1000 * longest);
}
