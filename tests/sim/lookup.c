/* cuGetProcAddress. The library is linked -Bsymbolic, as the real one is, so these are its own
 * addresses whatever is preloaded. */
#include "sim.h"

#include <string.h>

/* What a driver newer than the shim's headers would have. */
CUresult cuFromTheFuture(int *answer);

CUresult cuFromTheFuture(int *answer)
{
    *answer = 42;
    return CUDA_SUCCESS;
}

#define FIRST(name, since)                                                                         \
    {                                                                                              \
#name, since, (void *)(name), (void *)(name)                                               \
    }
#define LATER(name, suffix, since)                                                                 \
    {                                                                                              \
#name, since, (void *)name##suffix, (void *)name##suffix                                   \
    }
#define STREAMED(name, since)                                                                      \
    {                                                                                              \
#name, since, (void *)(name), (void *)name##_ptsz                                          \
    }

/* A name's versions, newest first. */
static const struct {
    const char *name;
    int since;
    void *legacy;
    void *per_thread;
} functions[] = {
    LATER(cuGetProcAddress, _v2, 12000), FIRST(cuGetProcAddress, 11030),
    LATER(cuCtxCreate, _v4, 12050),      LATER(cuCtxCreate, _v3, 11040),
    LATER(cuCtxCreate, _v2, 3020),       FIRST(cuInit, 2000),
    FIRST(cuDriverGetVersion, 2020),     FIRST(cuDeviceGet, 2000),
    FIRST(cuDeviceGetCount, 2000),       FIRST(cuDeviceGetAttribute, 2000),
    LATER(cuDeviceTotalMem, _v2, 3020),  FIRST(cuDevicePrimaryCtxRetain, 7000),
    LATER(cuCtxPushCurrent, _v2, 4000),  FIRST(cuCtxGetCurrent, 4000),
    LATER(cuMemAlloc, _v2, 3020),        LATER(cuMemFree, _v2, 3020),
    LATER(cuMemGetInfo, _v2, 3020),      LATER(cuMemcpyHtoD, _v2, 3020),
    LATER(cuMemcpyDtoH, _v2, 3020),      FIRST(cuIpcGetMemHandle, 4010),
    STREAMED(cuMemAllocAsync, 11020),    STREAMED(cuMemFreeAsync, 11020),
    STREAMED(cuStreamSynchronize, 2000), STREAMED(cuLaunchKernel, 4000),
    FIRST(cuFromTheFuture, 2000),
};

CUresult cuGetProcAddress_v2(const char *name, void **address, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *status)
{
    REQUIRE(name && address && version <= SIM_VERSION);
    CUdriverProcAddressQueryResult found = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    *address = NULL;
    for (size_t i = 0; i < sizeof functions / sizeof *functions && !*address; i++) {
        if (strcmp(name, functions[i].name) != 0)
            continue;
        found = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
        if (version >= functions[i].since)
            *address = flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM
                           ? functions[i].per_thread
                           : functions[i].legacy;
    }
    if (status)
        *status = *address ? CU_GET_PROC_ADDRESS_SUCCESS : found;
    return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char *name, void **address, int version, cuuint64_t flags)
{
    TRY(cuGetProcAddress_v2(name, address, version, flags, NULL));
    return *address ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}
