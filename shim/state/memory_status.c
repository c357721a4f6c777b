/* Readings of device memory, and what each kind of call needs of the address space. */
#include "state/memory_status.h"

#include "state/call_device.h"
#include "state/ledger.h"

/* Measured on driver 580: cuInit fails under a limit of 8 GiB, and works under 16. */
#define START_UP_NEED (12 * GIB)

/* The driver reserves addresses ahead of plain allocations and contexts, in large steps. */
#define CONTEXT_NEED GIB
#define RESERVATION_STEP (64 * MIB)

/* The most that a process can map on x86-64, and on aarch64 with 48-bit addresses twice that. */
#define WHOLE_ADDRESS_SPACE (UINT64_C(1) << 47)

bool card_read(const struct call *call, struct card *card)
{
    int device = call_device(call);
    size_t free_bytes;
    size_t total_bytes;
    CUstreamCaptureMode mode = capture_mode_relax();
    bool has_switched =
        current_device() != device && context_enter(call_find_context(call, device));
    bool is_known = device >= 0 && current_device() == device &&
                    PROBE_REAL(cuMemGetInfo_v2, &free_bytes, &total_bytes) == CUDA_SUCCESS;
    if (is_known) {
        *card = (struct card){
            .device = device, .total = total_bytes, .free = free_bytes, .own = card_own(device)};
        card_room_apply(card);
    }
    context_leave(has_switched);
    capture_mode_restore(mode);
    return is_known;
}

/* A pool reserves twice its largest size, which is the real card's unless it has a maxSize. */
static uint64_t pool_need(int device, uint64_t max_size)
{
    size_t total = 0;
    PROBE_REAL(cuDeviceTotalMem_v2, &total, device < 0 ? 0 : device);
    return 2 * (max_size ? max_size : total);
}

static bool is_short_of(uint64_t need, struct address_shortage *shortage)
{
    *shortage = (struct address_shortage){address_space_read(), need};
    return address_space_lacks(shortage->space, need);
}

static bool lacks_room_for_plain(uint64_t size, struct address_shortage *shortage)
{
    return is_short_of(least(size, INT64_MAX) + RESERVATION_STEP, shortage);
}

/* A pool that has its addresses and is out of memory is full, however little space is left. */
static bool lacks_room_for_pool(int device, struct address_shortage *shortage)
{
    CUmemoryPool pool;
    return is_short_of(pool_need(device, 0), shortage) &&
           PROBE(cuDeviceGetMemPool, &pool, device < 0 ? 0 : device) != CUDA_SUCCESS;
}

static bool lacks_room_for_pool_call(const struct call *call, struct address_shortage *shortage)
{
    if (HAS_ARG(call, any, device))
        return is_short_of(pool_need(ARG(call, any, device), 0), shortage);
    if (HAS_ARG(call, any, pool_props)) {
        const CUmemPoolProps *props = ARG(call, any, pool_props);
        return props && is_short_of(pool_need(props->location.id, props->maxSize), shortage);
    }
    /* A pool that the program can name has its addresses. */
    return !function_has(call->function, TRAIT_TAKES_POOL) &&
           lacks_room_for_pool(call_device(call), shortage);
}

bool address_shortage_find(const struct call *call, struct address_shortage *shortage)
{
    enum function function = call->function;
    uint64_t size = ARG(call, any, size);
    if (call->is_served_plainly ||
        (function_has(function, TRAIT_ALLOCATES) &&
         function_has(function, TRAIT_PLAIN_MEMORY | TRAIT_MANAGED_MEMORY)))
        return lacks_room_for_plain(call_request_size(call), shortage);
    if (function_has(function, TRAIT_PINS_HOST_MEMORY))
        return HAS_ARG(call, any, result) && lacks_room_for_plain(size, shortage);
    if (function_has(function, TRAIT_MAKES_CONTEXT))
        return is_short_of(CONTEXT_NEED, shortage);
    if (function_has(function, TRAIT_NEEDS_POOLS))
        return lacks_room_for_pool_call(call, shortage);
    if (call->family == FAMILY_cuMemAddressReserve)
        return is_short_of(size, shortage) || size >= WHOLE_ADDRESS_SPACE ||
               ledger_reserved().bytes + size >= WHOLE_ADDRESS_SPACE / 2;
    if (call->family != FAMILY_cuInit || !is_short_of(START_UP_NEED, shortage))
        return false;
    shortage->need = 0;
    return true;
}

void address_shortage_put(struct text *evidence, const struct address_shortage *shortage)
{
    if (shortage->space.limit != NO_LIMIT) {
        json_put_unsigned_member(evidence, "limit", shortage->space.limit);
        json_put_unsigned_member(evidence, "used", shortage->space.used);
    }
    if (shortage->need > 0)
        json_put_unsigned_member(evidence, "need", shortage->need);
}
