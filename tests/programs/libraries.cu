// Thrust and CUB, which size their launches by what the runtime tells them.
#include <algorithm>
#include <cub/device/device_scan.cuh>
#include <numeric>
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/sort.h>
#include <vector>
#include "check.h"

constexpr int N = 6000;

int main() {
    std::vector<int> want(N), got(N);
    for (int i = 0; i < N; i++) want[i] = i * 7919 % 1009 - 500;
    thrust::device_vector<int> values(want.begin(), want.end()), sums(N);
    EXPECT(thrust::reduce(values.begin(), values.end()) == std::accumulate(want.begin(), want.end(), 0));
    thrust::sort(values.begin(), values.end());
    thrust::copy(values.begin(), values.end(), got.begin());
    std::sort(want.begin(), want.end());
    EXPECT(got == want);

    void *scratch = nullptr;
    size_t bytes = 0;
    MUST(cub::DeviceScan::InclusiveSum(scratch, bytes, values.data().get(), sums.data().get(), N));
    MUST(cudaMalloc(&scratch, bytes));
    MUST(cub::DeviceScan::InclusiveSum(scratch, bytes, values.data().get(), sums.data().get(), N));
    thrust::copy(sums.begin(), sums.end(), got.begin());
    std::partial_sum(want.begin(), want.end(), want.begin());
    EXPECT(got == want);
    return verdict();
}
