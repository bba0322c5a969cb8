// Pitched, registered and stream-ordered memory, a load from just before an allocation, and a reset.
#include <vector>
#include "check.h"

constexpr int WIDTH = 20, HEIGHT = 6, DEPTH = 3, N = 64;
__device__ int launches = 40;

__global__ void add_row(char *data, size_t pitch) { ((int *)(data + blockIdx.x * pitch))[threadIdx.x] += 100 * blockIdx.x; }
__global__ void twice(int *data) { data[threadIdx.x] *= 2; }
__global__ void count() { printf("launch %d\n", ++launches); }

// Thread 0 loads what it does not use, as stencils often do at an edge.
__global__ void shift(const volatile int *from, int *to) {
    int left = from[(int)threadIdx.x - 1];
    to[threadIdx.x] = threadIdx.x ? left : -1;
}

static void pitched() {
    int host[DEPTH][HEIGHT][WIDTH];
    for (int i = 0; i < DEPTH * HEIGHT * WIDTH; i++) host[i / WIDTH / HEIGHT][i / WIDTH % HEIGHT][i % WIDTH] = i % WIDTH;
    char *plane;
    size_t pitch, row = sizeof host[0][0];
    MUST(cudaMallocPitch(&plane, &pitch, row, HEIGHT));
    EXPECT(pitch >= row && pitch % 128 == 0);
    MUST(cudaMemcpy2D(plane, pitch, host, row, row, HEIGHT, cudaMemcpyHostToDevice));
    MUST(cudaMemset2D(plane, pitch, 0, sizeof(int) * 2, HEIGHT));
    add_row<<<HEIGHT, WIDTH>>>(plane, pitch);
    MUST(cudaMemcpy2D(host, row, plane, pitch, row, HEIGHT, cudaMemcpyDeviceToHost));
    EXPECT(host[0][5][1] == 500 && host[0][5][19] == 519);
    EXPECT(cudaMemcpy2D(host, row - 1, plane, pitch, row, HEIGHT, cudaMemcpyDeviceToHost) == cudaErrorInvalidPitchValue);

    cudaMemcpy3DParms copy = {};
    copy.extent = make_cudaExtent(row, HEIGHT, DEPTH);
    MUST(cudaMalloc3D(&copy.dstPtr, copy.extent));
    copy.srcPtr = make_cudaPitchedPtr(host, row, row, HEIGHT);
    copy.kind = cudaMemcpyDefault;
    MUST(cudaMemcpy3D(&copy));
    MUST(cudaMemset3D(copy.dstPtr, 1, make_cudaExtent(sizeof(int), 2, DEPTH)));
    std::swap(copy.srcPtr, copy.dstPtr);
    MUST(cudaMemcpy3D(&copy));
    EXPECT(host[2][1][0] == 0x01010101 && host[2][2][0] == 0 && host[2][1][7] == 7 && host[0][5][19] == 519);
}

static void registered(cudaStream_t stream) {
    std::vector<int> host(N, 3);
    int *mapped, *ordered;
    MUST(cudaHostRegister(host.data(), N * sizeof(int), cudaHostRegisterMapped));
    MUST(cudaHostGetDevicePointer(&mapped, host.data(), 0));
    host[5] = 50;
    twice<<<1, N, 0, stream>>>(mapped);
    MUST(cudaMallocAsync(&ordered, N * sizeof(int), stream));
    MUST(cudaMemcpyAsync(ordered, host.data(), N * sizeof(int), cudaMemcpyHostToDevice, stream));
    twice<<<1, N, 0, stream>>>(ordered);
    MUST(cudaMemcpyAsync(host.data(), ordered, N * sizeof(int), cudaMemcpyDeviceToHost, stream));
    MUST(cudaFreeAsync(ordered, stream));
    MUST(cudaStreamSynchronize(stream));
    EXPECT(host[0] == 12 && host[5] == 200);
    MUST(cudaHostUnregister(host.data()));
    EXPECT(cudaHostUnregister(host.data()) == cudaErrorHostMemoryNotRegistered);
}

static void stray() {
    int *from, *to, got[N];
    size_t before, after, total;
    MUST(cudaMemGetInfo(&before, &total));
    MUST(cudaMalloc(&from, sizeof got));
    MUST(cudaMalloc(&to, sizeof got));
    MUST(cudaMemGetInfo(&after, &total));
    EXPECT(after < before && before <= total);
    MUST(cudaMemset(from, 2, sizeof got));
    shift<<<1, N>>>(from, to);
    MUST(cudaMemcpy(got, to, sizeof got, cudaMemcpyDeviceToHost));
    EXPECT(got[0] == -1 && got[1] == 0x02020202);
    EXPECT(cudaMemcpy(got, to + 1, sizeof got, cudaMemcpyDeviceToHost) == cudaErrorInvalidValue);
}

int main() {
    cudaStream_t stream;
    MUST(cudaStreamCreate(&stream));
    pitched();
    registered(stream);
    stray();
    for (int round = 0; round < 2; round++) {
        count<<<1, 1>>>();
        MUST(cudaDeviceSynchronize());
        puts("waited");
        MUST(cudaDeviceReset());
    }
    cudaArray_t array;
    EXPECT(cudaGraphicsSubResourceGetMappedArray(&array, nullptr, 0, 0) == cudaErrorNotSupported);
    return verdict();
}
