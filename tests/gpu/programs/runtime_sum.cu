// A runtime-API program that sums squares in stream-ordered memory, on the default stream.
#include "must.h"

__global__ void square(unsigned long long *values)
{
    unsigned long long index = blockIdx.x * blockDim.x + threadIdx.x;
    values[index] = index * index;
}

__global__ void add_up(const unsigned long long *values, unsigned long long *sum)
{
    atomicAdd(sum, values[blockIdx.x * blockDim.x + threadIdx.x]);
}

int main()
{
    unsigned long long *sum;
    unsigned long long result;
    MUST(cudaMallocAsync(&sum, sizeof *sum, 0));
    MUST(cudaMemsetAsync(sum, 0, sizeof *sum));
    for (int round = 0; round < 100; round++) {
        unsigned long long *values;
        MUST(cudaMallocAsync(&values, 65536 * sizeof *values, 0));
        square<<<256, 256>>>(values);
        add_up<<<256, 256>>>(values, sum);
        MUST(cudaGetLastError());
        MUST(cudaFreeAsync(values, 0));
    }
    MUST(cudaMemcpy(&result, sum, sizeof result, cudaMemcpyDeviceToHost));
    MUST(cudaFreeAsync(sum, 0));
    printf("%llu\n", result);
}
