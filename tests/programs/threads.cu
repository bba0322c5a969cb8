// Four host threads, each with its own default stream, whose kernels overlap. One hands work to another.
#include <future>
#include <thread>
#include <vector>
#include "check.h"

constexpr int THREADS = 4, N = 32, ROUNDS = 300;

__host__ __device__ unsigned stirred(unsigned value) {
    for (int i = 0; i < ROUNDS; i++) value = (value ^ value >> 7) * 1664525u + 1013904223u;
    return value;
}
__global__ void stir(unsigned *data) { data[threadIdx.x] = stirred(data[threadIdx.x]); }

static unsigned work(unsigned seed) {
    unsigned *device, host[N];
    for (unsigned &value : host) value = seed;
    MUST(cudaMallocAsync(&device, sizeof host, cudaStreamPerThread));
    MUST(cudaMemcpyAsync(device, host, sizeof host, cudaMemcpyHostToDevice, cudaStreamPerThread));
    stir<<<1, N, 0, cudaStreamPerThread>>>(device);
    MUST(cudaMemcpyAsync(host, device, sizeof host, cudaMemcpyDeviceToHost, cudaStreamPerThread));
    MUST(cudaFreeAsync(device, cudaStreamPerThread));
    MUST(cudaStreamSynchronize(cudaStreamPerThread));
    return host[N - 1];
}

int main() {
    unsigned got[THREADS];
    std::vector<std::thread> threads;
    for (int i = 0; i < THREADS; i++) threads.emplace_back([&got, i] { got[i] = work(i); });
    for (std::thread &thread : threads) thread.join();
    for (int i = 0; i < THREADS; i++) EXPECT(got[i] == stirred(i));

    std::promise<unsigned> handed;
    std::thread giver([&] { handed.set_value(work(9)); });
    EXPECT(work(handed.get_future().get()) == stirred(stirred(9)));
    giver.join();

    // Each thread has its own last error.
    std::thread([] { cudaSetDevice(99); }).join();
    EXPECT(cudaGetLastError() == cudaSuccess);
    return verdict();
}
