/* Polls a stream that hangs, and fills the ring as fast as a program can. */
#include "support/gpu.h"

#include <stdlib.h>

int main(void)
{
    CUcontext context = gpu_start();
    stall_for(NULL, 120 * SECOND);
    while (cuStreamQuery(NULL) == CUDA_ERROR_NOT_READY)
        MUST(cuCtxSetCurrent(context));
    return EXIT_FAILURE;
}
