// For two GPUs: each has its own memory and variables, and a copy and an event join them.
#include "check.h"

constexpr int N = 1 << 18;
__device__ int own = 1;

__global__ void add(int *data) { data[blockIdx.x * (N / 4)] += own; }

int main() {
    int count, *data[2], got, amount = 20;
    cudaStream_t streams[2];
    cudaEvent_t added, start, end;
    MUST(cudaGetDeviceCount(&count));
    EXPECT(count == 2);
    for (int gpu : {1, 0}) {
        MUST(cudaSetDevice(gpu));
        MUST(cudaStreamCreate(&streams[gpu]));
        MUST(cudaMalloc(&data[gpu], N * sizeof(int)));
        MUST(cudaMemset(data[gpu], 0, N * sizeof(int)));
    }
    MUST(cudaEventCreate(&added));
    add<<<4, 1, 0, streams[0]>>>(data[0]);
    MUST(cudaEventRecord(added, streams[0]));

    MUST(cudaSetDevice(1));
    MUST(cudaEventCreate(&start));
    MUST(cudaEventCreate(&end));
    MUST(cudaMemcpyToSymbol(own, &amount, sizeof amount));
    EXPECT(cudaEventRecord(added, streams[1]) == cudaErrorInvalidResourceHandle);
    MUST(cudaStreamWaitEvent(streams[1], added));
    MUST(cudaEventRecord(start, streams[1]));
    MUST(cudaMemcpyPeerAsync(data[1], 1, data[0], 0, N * sizeof(int), streams[1]));
    MUST(cudaEventRecord(end, streams[1]));
    add<<<4, 1, 0, streams[1]>>>(data[1]);
    MUST(cudaMemcpy(&got, data[1] + N / 4, sizeof got, cudaMemcpyDeviceToHost));
    EXPECT(got == 21);
    float milliseconds;
    MUST(cudaEventElapsedTime(&milliseconds, start, end));
    printf("the peer copy took %.0f ns\n", milliseconds * 1e6);

    // A synchronous peer copy follows the work of both GPUs.
    MUST(cudaSetDevice(0));
    add<<<4, 1, 0, streams[0]>>>(data[0]);
    MUST(cudaSetDevice(1));
    MUST(cudaMemcpyPeer(data[1], 1, data[0], 0, sizeof got));
    MUST(cudaMemcpy(&got, data[1], sizeof got, cudaMemcpyDeviceToHost));
    EXPECT(got == 2);
    cudaMemcpy3DPeerParms rows = {};
    rows.srcPtr = make_cudaPitchedPtr(data[0], N, N, 4), rows.dstPtr = make_cudaPitchedPtr(data[1], 4, 4, 4);
    rows.dstDevice = 1, rows.extent = make_cudaExtent(sizeof got, 4, 1);
    MUST(cudaMemcpy3DPeer(&rows));
    MUST(cudaMemcpy(&got, data[1] + 3, sizeof got, cudaMemcpyDeviceToHost));
    EXPECT(got == 2);

    // One graph has a kernel on each GPU.
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    MUST(cudaStreamBeginCapture(streams[1], cudaStreamCaptureModeGlobal));
    MUST(cudaEventRecord(start, streams[1]));
    MUST(cudaSetDevice(0));
    MUST(cudaStreamWaitEvent(streams[0], start));
    add<<<4, 1, 0, streams[0]>>>(data[0]);
    MUST(cudaEventRecord(added, streams[0]));
    MUST(cudaSetDevice(1));
    MUST(cudaStreamWaitEvent(streams[1], added));
    MUST(cudaMemcpyAsync(data[1], data[0], sizeof got, cudaMemcpyDefault, streams[1]));
    add<<<4, 1, 0, streams[1]>>>(data[1]);
    MUST(cudaStreamEndCapture(streams[1], &graph));
    MUST(cudaGraphInstantiateWithFlags(&ready, graph, 0));
    MUST(cudaGraphLaunch(ready, streams[1]));
    MUST(cudaMemcpy(&got, data[1], sizeof got, cudaMemcpyDeviceToHost));
    EXPECT(got == 23);

    // A kernel reaches its peer's memory only while it has access.
    MUST(cudaDeviceEnablePeerAccess(0, 0));
    add<<<4, 1>>>(data[0]);
    MUST(cudaDeviceSynchronize());
    MUST(cudaMemcpy(&got, data[0], sizeof got, cudaMemcpyDeviceToHost));
    EXPECT(got == 23);
    MUST(cudaDeviceDisablePeerAccess(0));
    add<<<4, 1>>>(data[0]);
    EXPECT(cudaDeviceSynchronize() == cudaErrorIllegalAddress);
    return verdict();
}
