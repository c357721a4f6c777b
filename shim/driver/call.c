/* Sends calls to the driver, through injection, and reads their arguments. */
#include "driver/call.h"

#include "config/settings.h"

#include <errno.h>

static THREAD_LOCAL enum function forwarding = FUNCTION_COUNT;

bool driver_is_forwarding(enum function function)
{
    return forwarding == function;
}

CUresult driver_forward_real(enum function function, const uint64_t *args, invoker invoke)
{
    void *next = library_next(function);
    if (!next)
        return CUDA_ERROR_NOT_FOUND;
    enum function outer = forwarding;
    forwarding = function;
    CUresult result = invoke(next, args);
    forwarding = outer;
    return result;
}

CUresult driver_forward(enum function function, const uint64_t *args, invoker invoke)
{
    CUresult result = driver_forward_real(function, args, invoke);
    if (result == CUDA_SUCCESS)
        inject_answer(function, args, current_device);
    return result;
}

CUresult call_issue(struct call *call)
{
    void *direct = settings.inject.count == 0 ? library_directs[call->function] : NULL;
    if (LIKELY(direct)) {
        errno = call->error_number;
        call->result = call->invoke(direct, call->args);
        call->error_number = errno;
    } else if ((call->result = (CUresult)inject_error(call->function, call->args))) {
        call->is_injected = true;
    } else {
        errno = call->error_number;
        call->result = driver_forward_real(call->function, call->args, call->invoke);
        call->error_number = errno;
        if (call->result == CUDA_SUCCESS)
            call->is_injected |= inject_answer(call->function, call->args, current_device);
        else
            inject_note_failure(call->function);
    }
    if (call->attempts++ == 0)
        call->driver_result = call->result;
    return call->latest_result = call->result;
}

struct arguments *call_change_args(struct call *call, enum fix fix)
{
    if (call->args == call->program_args)
        *call->changed = arguments_copy(call->function, call->args);
    call->args = call->changed->args;
    call->fix = fix;
    return call->changed;
}

void call_restore_args(struct call *call)
{
    if (call->args != call->program_args)
        call->fix = FIX_NONE;
    call->args = call->program_args;
}

void call_answer(struct call *call, enum fix fix, CUresult result)
{
    call->is_answered = true;
    call->fix = fix;
    call->result = result;
}

static uint64_t array_size(uint64_t width, uint64_t height, uint64_t depth, CUarray_format format,
                           unsigned channels)
{
    uint64_t elements = width * greatest(height, 1) * greatest(depth, 1) * channels;
    switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
        return elements * 4;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
        return elements * 2;
    default:
        return elements;
    }
}

uint64_t call_request_size(const struct call *call)
{
    if (!function_has(call->function, TRAIT_ALLOCATES))
        return 0;
    if (call->family == FAMILY_cuMemAllocPitch)
        return ARG(call, cuMemAllocPitch, WidthInBytes) * ARG(call, cuMemAllocPitch, Height);
    if (call->family == FAMILY_cuArrayCreate) {
        const CUDA_ARRAY_DESCRIPTOR *flat = ARG(call, cuArrayCreate, pAllocateArray);
        return flat ? array_size(flat->Width, flat->Height, 1, flat->Format, flat->NumChannels) : 0;
    }
    if (!function_has(call->function, TRAIT_ARRAY_MEMORY))
        return ARG(call, any, size);
    const CUDA_ARRAY3D_DESCRIPTOR *solid =
        call->family == FAMILY_cuArray3DCreate
            ? ARG(call, cuArray3DCreate, pAllocateArray)
            : ARG(call, cuMipmappedArrayCreate, pMipmappedArrayDesc);
    return solid ? array_size(solid->Width, solid->Height, solid->Depth, solid->Format,
                              solid->NumChannels)
                 : 0;
}

uint64_t call_kernel(const struct call *call)
{
    if (call->family != FAMILY_cuGraphAddKernelNode)
        return function_has(call->function, TRAIT_LAUNCHES) ? (uintptr_t)ARG(call, any, kernel) : 0;
    const CUDA_KERNEL_NODE_PARAMS *params = ARG(call, cuGraphAddKernelNode, nodeParams);
    return !params ? 0 : params->func ? (uintptr_t)params->func : (uintptr_t)params->kern;
}

/* By bus address, since NVML ignores CUDA_VISIBLE_DEVICES and has an order of its own. */
const struct nvml_reading *device_read_nvml(int device)
{
    char bus[32];
    CUuuid uuid = {0};
    PROBE(cuDeviceGetUuid_v2, &uuid, device);
    return PROBE(cuDeviceGetPCIBusId, bus, sizeof bus, device) == CUDA_SUCCESS
               ? nvml_read(bus, uuid.bytes)
               : NULL;
}

int current_device(void)
{
    CUdevice device;
    return PROBE(cuCtxGetDevice, &device) == CUDA_SUCCESS ? device : -1;
}

CUstreamCaptureMode capture_mode_relax(void)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    PROBE(cuThreadExchangeStreamCaptureMode, &mode);
    return mode;
}

void capture_mode_restore(CUstreamCaptureMode mode)
{
    PROBE(cuThreadExchangeStreamCaptureMode, &mode);
}

bool context_enter(CUcontext context)
{
    CUcontext current = NULL;
    PROBE(cuCtxGetCurrent, &current);
    return context && context != current && PROBE(cuCtxPushCurrent_v2, context) == CUDA_SUCCESS;
}

void context_leave(bool has_switched)
{
    CUcontext left;
    if (has_switched)
        PROBE(cuCtxPopCurrent_v2, &left);
}
