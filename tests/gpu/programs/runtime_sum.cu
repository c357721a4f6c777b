// A runtime-API program that sums squares in stream-ordered memory, on the default stream.
#include <cstdio>
#include <cstdlib>

static void must(cudaError_t error, const char *what)
{
    if (error != cudaSuccess) {
        fprintf(stderr, "%s: %s\n", what, cudaGetErrorString(error));
        exit(EXIT_FAILURE);
    }
}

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
    must(cudaMallocAsync(&sum, sizeof *sum, 0), "cudaMallocAsync");
    must(cudaMemsetAsync(sum, 0, sizeof *sum), "cudaMemsetAsync");
    for (int round = 0; round < 100; round++) {
        unsigned long long *values;
        must(cudaMallocAsync(&values, 65536 * sizeof *values, 0), "cudaMallocAsync");
        square<<<256, 256>>>(values);
        add_up<<<256, 256>>>(values, sum);
        must(cudaGetLastError(), "a launch");
        must(cudaFreeAsync(values, 0), "cudaFreeAsync");
    }
    must(cudaMemcpy(&result, sum, sizeof result, cudaMemcpyDeviceToHost), "cudaMemcpy");
    must(cudaFreeAsync(sum, 0), "cudaFreeAsync");
    printf("%llu\n", result);
}
