"""A Triton kernel, with its memory from the driver API so that it needs no PyTorch."""

import ctypes
import math
import sys

import triton
import triton.language as tl

ROWS, COLUMNS = 6, 100
cuda = ctypes.CDLL("libcuda.so.1")


class Tensor:
    """Floats in managed memory."""

    dtype = tl.float32

    def __init__(self, values: list[float]) -> None:
        self.address = ctypes.c_uint64()
        size = ctypes.c_size_t(4 * len(values))
        assert cuda.cuMemAllocManaged(ctypes.byref(self.address), size, 1) == 0
        self.values = (ctypes.c_float * len(values)).from_address(self.address.value)
        self.values[:] = [*values]

    def data_ptr(self) -> int:
        return self.address.value


@triton.jit  # type: ignore[untyped-decorator]
def softmax(source: tl.tensor, result: tl.tensor, columns: tl.tensor, BLOCK: tl.constexpr) -> None:
    column = tl.arange(0, BLOCK)
    index = tl.program_id(0) * columns + column
    row = tl.load(source + index, mask=column < columns, other=-float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(result + index, powers / tl.sum(powers), mask=column < columns)


def main() -> bool:
    context = ctypes.c_void_p()
    assert cuda.cuInit(0) == 0
    assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert cuda.cuCtxSetCurrent(context) == 0

    values = [math.sin(index) * 3 for index in range(ROWS * COLUMNS)]
    source, result = Tensor(values), Tensor([0.0] * len(values))
    softmax[(ROWS,)](source, result, COLUMNS, BLOCK=128)
    assert cuda.cuCtxSynchronize() == 0
    powers = [math.exp(value) for value in values]
    sums = [sum(powers[row * COLUMNS :][:COLUMNS]) for row in range(ROWS)]
    return all(
        math.isclose(result.values[index], power / sums[index // COLUMNS], rel_tol=1e-4)
        for index, power in enumerate(powers)
    )


if __name__ == "__main__":
    passed = main()
    print("PASS" if passed else "FAIL")
    sys.exit(not passed)
