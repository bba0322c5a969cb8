// Graphs with host nodes, pageable copies and memory of their own; queries; the modes of capture.
#include "check.h"

constexpr size_t BLOCK_BYTES = 1 << 20;

__global__ void slowly_add(int *to, int amount) {
    for (int i = 0; i < 400; i++) *(volatile int *)to += i == 0 ? amount : 0;
}
__global__ void copy(int *to, const int *from) { *to = *from; }
static void CUDART_CB set(void *it) { *(int *)it = 42; }

static cudaStream_t stream, side;
static cudaEvent_t start, end, edge;
static int *device;

static cudaGraphExec_t ready(cudaGraph_t graph) {
    cudaGraphExec_t it;
    MUST(cudaGraphInstantiateWithFlags(&it, graph, 0));
    MUST(cudaGraphDestroy(graph));
    return it;
}

static cudaGraphExec_t end_capture(size_t nodes) {
    cudaGraph_t graph;
    size_t count;
    MUST(cudaStreamEndCapture(stream, &graph));
    MUST(cudaGraphGetNodes(graph, nullptr, &count));
    EXPECT(count == nodes);
    return ready(graph);
}

static void pageable_copies_keep_their_place() {
    int in = 0, out = 0;
    cudaGraph_t graph;
    cudaGraphNode_t setting, sending, adding, fetching;
    MUST(cudaGraphCreate(&graph, 0));
    cudaHostNodeParams function = {set, &in}, read_back;
    MUST(cudaGraphAddHostNode(&setting, graph, nullptr, 0, &function));
    MUST(cudaGraphAddMemcpyNode1D(&sending, graph, &setting, 1, device, &in, sizeof in, cudaMemcpyDefault));
    int amount = 5;
    void *arguments[] = {&device, &amount};
    cudaGraphNodeParams kernel = {cudaGraphNodeTypeKernel};
    kernel.kernel.func = (void *)slowly_add, kernel.kernel.kernelParams = arguments;
    kernel.kernel.gridDim = kernel.kernel.blockDim = dim3(1);
    size_t count;
#if CUDART_VERSION < 13000
    MUST(cudaGraphAddNode(&adding, graph, &sending, 1, &kernel));
    MUST(cudaGraphNodeGetDependencies(adding, nullptr, &count));
#else
    MUST(cudaGraphAddNode(&adding, graph, &sending, nullptr, 1, &kernel));
    MUST(cudaGraphNodeGetDependencies(adding, nullptr, nullptr, &count));
#endif
    MUST(cudaGraphAddMemcpyNode1D(&fetching, graph, &adding, 1, &out, device, sizeof out, cudaMemcpyDefault));
    MUST(cudaGraphHostNodeGetParams(setting, &read_back));
    EXPECT(count == 1 && read_back.userData == &in);
    MUST(cudaGraphLaunch(ready(graph), stream));
    EXPECT(cudaStreamQuery(stream) == cudaErrorNotReady);
    MUST(cudaStreamSynchronize(stream));
    EXPECT(out == 47);
}

static float milliseconds_of_two_branches(bool has_host_node) {
    static int unused;
    MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    MUST(cudaEventRecord(edge, stream));
    MUST(cudaStreamWaitEvent(side, edge));
    slowly_add<<<1, 1, 0, stream>>>(device, 1);
    if (has_host_node) MUST(cudaLaunchHostFunc(stream, set, &unused));
    slowly_add<<<1, 1, 0, side>>>(device + 1, 1);
    MUST(cudaEventRecord(edge, side));
    MUST(cudaStreamWaitEvent(stream, edge));
    cudaGraphExec_t graph = end_capture(2 + has_host_node);
    float milliseconds;
    MUST(cudaEventRecord(start, stream));
    MUST(cudaGraphLaunch(graph, stream));
    MUST(cudaEventRecord(end, stream));
    MUST(cudaEventSynchronize(end));
    MUST(cudaEventElapsedTime(&milliseconds, start, end));
    return milliseconds;
}

static void memory_lasts_as_long_as_its_graph() {
    int *own, got;
    size_t before, now, total;
    MUST(cudaMemGetInfo(&before, &total));
    MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    MUST(cudaMallocAsync(&own, BLOCK_BYTES, stream));
    MUST(cudaMemsetAsync(own, 3, sizeof *own, stream));
    copy<<<1, 1, 0, stream>>>(device, own);
    MUST(cudaFreeAsync(own, stream));
    cudaGraphExec_t graph = end_capture(4);
    for (int round = 0; round < 2; round++) MUST(cudaGraphLaunch(graph, stream));
    MUST(cudaMemcpy(&got, device, sizeof got, cudaMemcpyDefault));
    MUST(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrUsedMemCurrent, &now));
    EXPECT(got == 0x03030303 && now == BLOCK_BYTES);
    MUST(cudaGraphExecDestroy(graph));
    MUST(cudaDeviceGraphMemTrim(0));
    MUST(cudaMemGetInfo(&now, &total));
    EXPECT(now == before);
}

static void only_a_relaxed_capture_allows_an_allocation() {
    for (cudaStreamCaptureMode mode : {cudaStreamCaptureModeGlobal, cudaStreamCaptureModeRelaxed}) {
        bool is_allowed = mode == cudaStreamCaptureModeRelaxed;
        cudaGraph_t graph;
        void *it;
        MUST(cudaStreamBeginCapture(stream, mode));
        EXPECT(cudaMalloc(&it, 4) == (is_allowed ? cudaSuccess : cudaErrorStreamCaptureUnsupported));
        EXPECT(cudaStreamEndCapture(stream, &graph) == (is_allowed ? cudaSuccess : cudaErrorStreamCaptureInvalidated));
    }
}

int main() {
    MUST(cudaMalloc(&device, 2 * sizeof(int)));
    for (cudaStream_t *it : {&stream, &side}) MUST(cudaStreamCreate(it));
    for (cudaEvent_t *it : {&start, &end, &edge}) MUST(cudaEventCreate(it));
    pageable_copies_keep_their_place();
    float plain = milliseconds_of_two_branches(false);
    EXPECT(milliseconds_of_two_branches(true) < 1.3f * plain);
    memory_lasts_as_long_as_its_graph();
    only_a_relaxed_capture_allows_an_allocation();
    return verdict();
}
