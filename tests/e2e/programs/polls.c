/* Polls streams that hang, in turn, and fills the ring as fast as a program can: polls [COUNT]. */
#include "support/gpu.h"

#include <stdlib.h>

#define MOST_STREAMS 8

int main(int argc, char **argv)
{
    size_t count = argc > 1 ? greatest(least(strtoul(argv[1], NULL, 10), MOST_STREAMS), 1) : 1;
    CUstream streams[MOST_STREAMS];
    CUcontext context = gpu_start();
    for (size_t i = 0; i < count; i++)
        streams[i] = new_stream();
    for (size_t i = 0; i < count; i++)
        stall_for(streams[i], 120 * SECOND);
    for (size_t i = 0; cuStreamQuery(streams[i % count]) == CUDA_ERROR_NOT_READY; i++)
        MUST(cuCtxSetCurrent(context));
    return EXIT_FAILURE;
}
