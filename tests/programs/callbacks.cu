// After a fault, a stream's callback is told of it, and a host function does not run.
#include <cassert>
#include <future>
#include "check.h"

__global__ void fail(int value) { assert(value == 1); }

static std::promise<cudaError_t> told;
static bool has_run;

int main() {
    cudaStream_t stream;
    MUST(cudaStreamCreate(&stream));
    fail<<<1, 1, 0, stream>>>(2);
    cudaError_t function = cudaLaunchHostFunc(stream, [](void *) { has_run = true; }, nullptr);
    cudaError_t callback = cudaStreamAddCallback(
        stream, [](cudaStream_t, cudaError_t status, void *) { told.set_value(status); }, nullptr, 0);
    EXPECT(function == cudaSuccess && callback == cudaSuccess);
    EXPECT(told.get_future().get() == cudaErrorAssert && !has_run);
    EXPECT(cudaStreamSynchronize(stream) == cudaErrorAssert);
    return verdict();
}
