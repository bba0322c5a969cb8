// Graphs that are built node by node, captured across two streams, changed, and launched again.
#include "check.h"

constexpr int N = 256;

__global__ void add(int *data, int amount) { data[threadIdx.x] += amount; }
__global__ void sum(const int *left, const int *right, int *to) {
    to[threadIdx.x] = left[threadIdx.x] + right[threadIdx.x];
}

struct Tally { const int *at; int total; };
static void CUDART_CB tally(void *it) { ((Tally *)it)->total += *((Tally *)it)->at; }

static int *left, *right, *both, *host;
static cudaStream_t main_stream, side_stream;

static cudaGraph_t capture(int amount) {
    cudaEvent_t fork, join;
    MUST(cudaEventCreate(&fork));
    MUST(cudaEventCreate(&join));
    MUST(cudaStreamBeginCapture(main_stream, cudaStreamCaptureModeGlobal));
    MUST(cudaEventRecord(fork, main_stream));
    MUST(cudaStreamWaitEvent(side_stream, fork));
    add<<<1, N, 0, main_stream>>>(left, amount);
    add<<<1, N, 0, side_stream>>>(right, 100);
    MUST(cudaEventRecord(join, side_stream));
    MUST(cudaStreamWaitEvent(main_stream, join));
    sum<<<1, N, 0, main_stream>>>(left, right, both);
    MUST(cudaMemcpyAsync(host, both, N * sizeof(int), cudaMemcpyDeviceToHost, main_stream));
    cudaStreamCaptureStatus status;
    MUST(cudaStreamIsCapturing(side_stream, &status));
    EXPECT(status == cudaStreamCaptureStatusActive);
    cudaGraph_t graph;
    MUST(cudaStreamEndCapture(main_stream, &graph));
    return graph;
}

static int launch(cudaGraphExec_t graph) {
    MUST(cudaGraphLaunch(graph, main_stream));
    MUST(cudaStreamSynchronize(main_stream));
    return host[N - 1];
}

static void captured() {
    cudaGraph_t graph = capture(1);
    size_t nodes, roots;
    MUST(cudaGraphGetNodes(graph, nullptr, &nodes));
    MUST(cudaGraphGetRootNodes(graph, nullptr, &roots));
    EXPECT(nodes == 4 && roots == 2);
    cudaGraphExec_t ready;
    MUST(cudaGraphInstantiateWithFlags(&ready, graph, 0));
    MUST(cudaGraphDestroy(graph));
    EXPECT(launch(ready) == 101);  // so the capture itself ran nothing
    EXPECT(launch(ready) == 202);
    cudaGraphExecUpdateResultInfo why;
    MUST(cudaGraphExecUpdate(ready, capture(5), &why));
    EXPECT(launch(ready) == 307);
    MUST(cudaGraphExecDestroy(ready));

    MUST(cudaStreamBeginCapture(main_stream, cudaStreamCaptureModeGlobal));
    EXPECT(cudaStreamSynchronize(main_stream) == cudaErrorStreamCaptureUnsupported);
    EXPECT(cudaStreamEndCapture(main_stream, &graph) == cudaErrorStreamCaptureInvalidated);
    cudaGetLastError();
}

static void built() {
    cudaGraph_t graph;
    cudaGraphNode_t set, kernel, copy, function;
    MUST(cudaGraphCreate(&graph, 0));
    cudaMemsetParams sevens = {left, 0, 7, 4, N, 1};
    MUST(cudaGraphAddMemsetNode(&set, graph, nullptr, 0, &sevens));
    int amount = 3;
    void *arguments[] = {&left, &amount};
    cudaKernelNodeParams adding = {(void *)add, dim3(1), dim3(N), 0, arguments, nullptr};
    MUST(cudaGraphAddKernelNode(&kernel, graph, &set, 1, &adding));
    MUST(cudaGraphAddMemcpyNode1D(&copy, graph, &kernel, 1, host, left, N * sizeof(int), cudaMemcpyDeviceToHost));
    Tally seen = {host, 0};
    cudaHostNodeParams counting = {tally, &seen};
    MUST(cudaGraphAddHostNode(&function, graph, &copy, 1, &counting));

    amount = 20;  // the node has its own copy
    cudaGraphExec_t ready;
    MUST(cudaGraphInstantiateWithFlags(&ready, graph, 0));
    EXPECT(launch(ready) == 10);
    MUST(cudaGraphExecKernelNodeSetParams(ready, kernel, &adding));
    EXPECT(launch(ready) == 27);
    EXPECT(seen.total == 37);
}

int main() {
    for (int **buffer : {&left, &right, &both}) {
        MUST(cudaMalloc(buffer, N * sizeof(int)));
        MUST(cudaMemset(*buffer, 0, N * sizeof(int)));
    }
    MUST(cudaMallocHost(&host, N * sizeof(int)));
    MUST(cudaStreamCreate(&main_stream));
    MUST(cudaStreamCreate(&side_stream));
    captured();
    built();
    return verdict();
}
