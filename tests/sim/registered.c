/* The program's own memory, registered with the driver, and a stream's writes to it. */
#include "sim.h"

#include <stdatomic.h>

CUresult cuMemHostRegister_v2(void *address, size_t size, unsigned flags)
{
    ENTER();
    CUcontext context;
    TRY(current_context(&context));
    TRY(check_unsafe_call());
    REQUIRE(address && size > 0 && flags < 16);
    if (memory_find((uintptr_t)address) || memory_find((uintptr_t)address + size - 1))
        return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    memory_enter((uintptr_t)address, size, HOST, context->device, context)->is_registered = true;
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *address)
{
    ENTER();
    struct memory *memory = memory_find((uintptr_t)address);
    if (!memory || !memory->is_registered)
        return CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
    memory_destroy(memory);
    return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *device_address, void *address, unsigned flags)
{
    ENTER();
    const struct memory *memory = memory_find((uintptr_t)address);
    REQUIRE(device_address && flags == 0 && memory && memory->kind == HOST);
    *device_address = (uintptr_t)address;
    return CUDA_SUCCESS;
}

static bool write_value(struct op *op, CUcontext context)
{
    _Atomic uint32_t *word = memory_touch(op->args[0], sizeof *word, context);
    if (word)
        *word = (uint32_t)op->args[1];
    return true;
}

static CUresult queue_write(CUstream handle, CUdeviceptr address, uint32_t value, unsigned flags)
{
    struct stream *stream;
    TRY(stream_resolve(handle, &stream));
    /* Without its barrier, a real write does not show how far a faulting stream had come. */
    REQUIRE(flags == 0 && memory_find(address));
    return stream_submit(stream, (struct op){.kind = OP_KERNEL,
                                             .is_instant = true,
                                             .kernel = write_value,
                                             .args = {address, value}});
}

BOTH_FLAVOURS(cuStreamWriteValue32_v2,
              (CUstream stream, CUdeviceptr address, cuuint32_t value, unsigned flags),
              queue_write(stream, address, value, flags))
