/* Leaks device memory in a loop until the card is full, in steps as large as memory.py's. */
#include "support/gpu.h"

#include <stdlib.h>

int main(void)
{
    gpu_start();
    CUdeviceptr block;
    MUST(cuMemAlloc_v2(&block, 4 * GIB));
    for (;;)
        if (cuMemAlloc_v2(&block, 4 * GIB) != CUDA_SUCCESS) /* leak */
            return EXIT_FAILURE;
}
