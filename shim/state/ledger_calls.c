/* What each trait does to the ledger. */
#include "state/ledger_calls.h"

#include "state/call_device.h"
#include "state/contexts.h"
#include "state/driver_pools.h"
#include "state/graph_contents.h"
#include "state/holders.h"

#define CHANGES_LEDGER                                                                             \
    (TRAIT_ALLOCATES | TRAIT_FREES | TRAIT_RETAINS_MEMORY | TRAIT_MAPS | TRAIT_UNMAPS |            \
     TRAIT_PINS_HOST_MEMORY | TRAIT_UNPINS_HOST_MEMORY)

/* Pools and the GL bridge also allocate and free on their own, in other calls. */
#define MAY_ALLOCATE (TRAIT_ALLOCATES | TRAIT_STARTS_GL_INTEROP | TRAIT_MAPS_RESOURCE)

bool ledger_calls_watch(enum function function)
{
    enum family family = function_table[function].family;
    return function_has(function, CHANGES_LEDGER) || may_start_or_end_context(function) ||
           driver_pools_watch(function) || family == FAMILY_cuMemAddressReserve ||
           family == FAMILY_cuMemAddressFree;
}

void ledger_calls_begin(const struct call *call)
{
    holders_begin(call->start_ticks, call->stack,
                  function_has(call->function, MAY_ALLOCATE) ? call->caller : NULL);
}

static enum memory_kind kind_of(enum function function)
{
    return function_has(function, TRAIT_POOL_MEMORY)       ? MEMORY_POOL
           : function_has(function, TRAIT_PHYSICAL_MEMORY) ? MEMORY_PHYSICAL
           : function_has(function, TRAIT_ARRAY_MEMORY)    ? MEMORY_ARRAY
           : function_has(function, TRAIT_MANAGED_MEMORY)  ? MEMORY_MANAGED
                                                           : MEMORY_PLAIN;
}

static bool has_handle(enum function function)
{
    return function_has(function, TRAIT_PHYSICAL_MEMORY | TRAIT_ARRAY_MEMORY);
}

void ledger_calls_issue(struct call *call)
{
    if (!function_has(call->function, TRAIT_FREES | TRAIT_UNPINS_HOST_MEMORY)) {
        if (call->family == FAMILY_cuMemPoolDestroy)
            driver_pools_forget(ARG(call, any, pool));
        call_issue(call);
        return;
    }
    uint64_t key = has_handle(call->function) ? HANDLE_KEY(ARG(call, any, handle))
                   : function_has(call->function, TRAIT_FREES)
                       ? ARG(call, any, address)
                       : PINNED_KEY(ARG(call, any, address));
    struct removal removed;
    bool was_known = ledger_remove(key, &removed);
    if (call_issue(call) != CUDA_SUCCESS && was_known)
        ledger_restore(&removed);
}

static CUcontext find_owner(void)
{
    CUcontext context = NULL;
    PROBE(cuCtxGetCurrent, &context);
    return context_owner(context);
}

static void note_pinning(const struct call *call)
{
    uint64_t address =
        HAS_ARG(call, any, result) ? OUTPUT(call, any, result) : ARG(call, any, address);
    ledger_add(&(struct allocation){PINNED_KEY(address), ARG(call, any, size), find_owner(), -1,
                                    MEMORY_PINNED, call->function});
}

bool ledger_calls_is_captured(const struct call *call)
{
    if (LIKELY(captures_open == 0) || call->is_answered ||
        !function_has(call->function, TRAIT_POOL_MEMORY))
        return false;
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    PROBE(cuStreamIsCapturing, args_stream(call->function, call->args), &status);
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

void ledger_calls_add_to_current_pool(const struct call_words *call, int device)
{
    const CUdeviceptr *address = ARG(call, cuMemAllocAsync, dptr);
    driver_pools_note_use(device);
    if (address && *address)
        ledger_add(&(struct allocation){*address, ARG(call, cuMemAllocAsync, bytesize), NULL,
                                        device, MEMORY_POOL, call->function});
}

static void note_allocation(const struct call *call)
{
    uint64_t value = OUTPUT(call, any, result);
    struct allocation allocation = {.key = has_handle(call->function) ? HANDLE_KEY(value) : value,
                                    .size = call_request_size(call),
                                    .device = call_device(call),
                                    .kind = kind_of(call->function),
                                    .function = call->function};
    if (call->family == FAMILY_cuMemAllocPitch)
        allocation.size = greatest(allocation.size, OUTPUT(call, cuMemAllocPitch, pPitch) *
                                                        ARG(call, cuMemAllocPitch, Height));
    if (allocation.kind != MEMORY_POOL && allocation.kind != MEMORY_PHYSICAL)
        allocation.context = find_owner();
    if (value != 0)
        ledger_add(&allocation);
}

static void note_mapping(const struct call *call)
{
    ledger_map(&(struct allocation){.key = ARG(call, any, address),
                                    .size = ARG(call, any, size),
                                    .kind = MEMORY_MAPPED,
                                    .function = call->function},
               HANDLE_KEY(ARG(call, any, handle)));
}

static NOT_INLINED void note_other_call(struct call *call)
{
    if (may_start_or_end_context(call->function))
        contexts_note(call);
    if (call->ended_context)
        ledger_remove_context(call->ended_context);

    /* A fix that answers for the driver enters its own memory. */
    if (call->is_answered)
        return;
    if (function_has(call->function, TRAIT_ALLOCATES))
        note_allocation(call);
    else if (function_has(call->function, TRAIT_RETAINS_MEMORY))
        ledger_retain(HANDLE_KEY(OUTPUT(call, any, result)));
    else if (function_has(call->function, TRAIT_MAPS))
        note_mapping(call);
    else if (function_has(call->function, TRAIT_UNMAPS))
        ledger_unmap(ARG(call, any, address), ARG(call, any, size));
    else if (function_has(call->function, TRAIT_PINS_HOST_MEMORY))
        note_pinning(call);
    else if (function_has(call->function, TRAIT_GIVES_POOL | TRAIT_CURRENT_POOL))
        driver_pools_note(call);
    else if (call->family == FAMILY_cuMemAddressReserve || call->family == FAMILY_cuMemAddressFree)
        ledger_count_reservation(ARG(call, any, size),
                                 call->family == FAMILY_cuMemAddressReserve ? 1 : -1);
}

void ledger_calls_note(struct call *call)
{
    if (ledger_calls_is_captured(call))
        return;
    if (call->family == FAMILY_cuMemAllocAsync && !call->is_answered)
        ledger_calls_add_to_current_pool(&(struct call_words){call->function, call->args},
                                         call_device(call));
    else if (!function_has(call->function, TRAIT_FREES))
        note_other_call(call);
}
