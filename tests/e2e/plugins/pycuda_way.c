/* Makes a GL context as pycuda.gl.autoinit does, from an extension that is linked against the
 * driver and loaded RTLD_LOCAL, and runs a kernel in it. */
#include "plugin.h"
#include "support/gpu.h"

#include <stdio.h>
#include <stdlib.h>

int plugin_main(void)
{
    CUcontext context;
    CUdeviceptr words;
    MUST(cuInit(0));
    CUresult result = cuGLCtxCreate_v2(&context, 0, 0);
    if (result != CUDA_SUCCESS) {
        fprintf(stderr, "cuGLCtxCreate failed with error %d\n", (int)result);
        return EXIT_FAILURE;
    }
    kernels_load();
    MUST(cuMemAlloc_v2(&words, 1024));
    fill(words, 256, 1000, NULL);
    unsigned last = 0;
    MUST(cuMemcpyDtoH_v2(&last, words + 1020, sizeof last));
    printf("the kernel wrote %u\n", last);
    return EXIT_SUCCESS;
}
