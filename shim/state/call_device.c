/* From the call's arguments where they tell, and otherwise from the current context. */
#include "state/call_device.h"

#include "state/contexts.h"
#include "state/driver_pools.h"

/* A pool needs no context on its device. A stream has one, which need not be current. */
static bool find_ordered_device(const struct call *call, int *device)
{
    if (HAS_ARG(call, any, pool))
        return driver_pools_find_device(ARG(call, any, pool), device);
    *device = contexts_have_been_several ? -1 : current_device();
    if (*device < 0)
        *device = stream_device(args_stream(call->function, call->args));
    return *device >= 0;
}

int call_device(const struct call *call)
{
    int device;
    if (function_has_all(call->function, TRAIT_POOL_MEMORY | TRAIT_ALLOCATES) &&
        find_ordered_device(call, &device))
        return device;
    CUmemLocation location = args_location(call->function, call->args);
    if (location.type != CU_MEM_LOCATION_TYPE_INVALID)
        return location_device(location);
    device = current_device();
    return device < 0 ? 0 : device;
}

int call_memory_device(const struct call *call)
{
    if (function_has(call->function, TRAIT_PINS_HOST_MEMORY) || call->family == FAMILY_cuInit ||
        call->family == FAMILY_cuMemAddressReserve)
        return -1;
    return call_device(call);
}
