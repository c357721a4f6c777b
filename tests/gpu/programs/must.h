// A call of the CUDA runtime that fails ends the program with a message.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <cuda_runtime.h>

#define MUST(call) must(call, #call)

static void must(cudaError_t error, const char *what)
{
    if (error != cudaSuccess) {
        fprintf(stderr, "%s: error %d\n", what, error);
        exit(EXIT_FAILURE);
    }
}
