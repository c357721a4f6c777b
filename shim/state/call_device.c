/* From the call's arguments where they tell, and otherwise from the current context. */
#include "state/call_device.h"

#include "state/contexts.h"
#include "state/driver_pools.h"

static bool allocates_in_order(const struct call *call)
{
    return function_has_all(call->function, TRAIT_POOL_MEMORY | TRAIT_ALLOCATES);
}

/* After another error it may be no stream at all. */
static bool has_sound_stream(const struct call *call)
{
    return (HAS_ARG(call, any, stream) || HAS_ARG(call, any, config)) &&
           (allocates_in_order(call) || call->result == CUDA_ERROR_OUT_OF_MEMORY);
}

/* A pool needs no context on its device. A stream has one, which need not be current. */
int call_device(const struct call *call)
{
    int device;
    if (call->has_stand_in_pool)
        return call->stand_in_device;
    if (allocates_in_order(call) && HAS_ARG(call, any, pool) &&
        driver_pools_find_device(ARG(call, any, pool), &device))
        return device;
    CUmemLocation location = args_location(call->function, call->args);
    if (location.type != CU_MEM_LOCATION_TYPE_INVALID)
        return location_device(location);
    device = current_device();
    if ((device < 0 || contexts_have_been_several) && has_sound_stream(call)) {
        int its_device = stream_device(args_stream(call->function, call->args));
        device = its_device < 0 ? device : its_device;
    }
    return device < 0 ? 0 : device;
}

int call_memory_device(const struct call *call)
{
    if (function_has(call->function, TRAIT_PINS_HOST_MEMORY) || call->family == FAMILY_cuInit ||
        call->family == FAMILY_cuMemAddressReserve)
        return -1;
    return call_device(call);
}

int call_resident_device(const struct call *call)
{
    return function_has(call->function, TRAIT_MANAGED_MEMORY) ? -1 : call_memory_device(call);
}

CUcontext call_find_context(const struct call *call, int device)
{
    CUcontext context = context_primary(device);
    if (!context && has_sound_stream(call))
        PROBE(cuStreamGetCtx, args_stream(call->function, call->args), &context);
    return context;
}
