/* Keeps a thread launching from below its caller's frames until the process ends. */
#include "api/cuda_api.h"

#include <stdlib.h>
#include <unistd.h>

void launch_forever(CUfunction fill, int started);

/* Writes a byte to STARTED once it has allocated. */
void launch_forever(CUfunction fill, int started)
{
    CUdeviceptr memory;
    uint64_t zero = 0;
    if (cuMemAlloc_v2(&memory, 4) != CUDA_SUCCESS || write(started, "", 1) != 1)
        abort();
    for (;;) {
        cuLaunchKernel(fill, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&memory, &zero, &zero}, NULL);
        cuCtxSynchronize();
    }
}
