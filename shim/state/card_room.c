/* Decides which allocations fit in an injected card, and what is left of it. As on a real card,
 * what a pool keeps idle counts as taken, and is given up for a request that needs it, unless it
 * comes from frees that nobody has synchronized with. Contexts, code and graphs take no room. */
#include "state/card_room.h"

#include "state/call_device.h"
#include "state/driver_pools.h"
#include "state/ledger_calls.h"
#include "util/lock.h"

#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PITCH_ALIGNMENT 512

/* How long a request waits for other threads' allocations to reach the ledger. */
#define LONGEST_TURN_NS SECOND

/* Admitted, and not in the ledger yet. Without it two threads could pass the room together. */
static _Atomic uint64_t promised[MOST_DEVICES];
static THREAD_LOCAL struct {
    int device;
    uint64_t bytes;
} promise;

static THREAD_LOCAL bool has_refused;

uint64_t card_own(int device)
{
    return ledger_held(device) +
           saturating_sub(driver_pools_read_reserved(device), ledger_held_as(device, MEMORY_POOL));
}

/* Other devices move managed memory to the host when they are full. */
static bool keeps_managed_memory(int device)
{
    int is_concurrent = 1;
    PROBE(cuDeviceGetAttribute, &is_concurrent, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS,
          device);
    return !is_concurrent;
}

static uint64_t count_taken(int device)
{
    uint64_t managed = ledger_held_as(device, MEMORY_MANAGED);
    return card_own(device) + (managed > 0 && keeps_managed_memory(device) ? managed : 0);
}

/* A signal handler may ask while its thread is inside the ledger. */
static uint64_t read_taken(int device)
{
    return locks_held >> LOCK_DRIVER_POOLS ? ledger_allocated() : count_taken(device);
}

void card_room_apply(struct card *card)
{
    const struct inject_rule *rule = inject_find_card(card->device);
    if (!rule)
        return;
    card->is_injected = true;
    card->total = inject_card_total(rule, card->total);
    card->free = least(card->free, saturating_sub(rule->room, count_taken(card->device)));
    card->withheld = saturating_sub(card->total, greatest(rule->room, card->own));
}

/* -1 where the driver has another answer first, or the memory is not a card's. */
static int find_device(const struct call *call)
{
    bool is_ordered = function_has(call->function, TRAIT_POOL_MEMORY);
    CUstream stream = args_stream(call->function, call->args);
    bool needs_context = is_ordered ? stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD
                                    : !function_has(call->function, TRAIT_PHYSICAL_MEMORY);
    if (!ARG(call, any, result) || (needs_context && current_device() < 0) ||
        ledger_calls_is_captured(call))
        return -1;
    int device;
    if (HAS_ARG(call, any, pool))
        return driver_pools_find_device(ARG(call, any, pool), &device) ? device : -1;
    device = call_device(call);
    return function_has(call->function, TRAIT_MANAGED_MEMORY) && !keeps_managed_memory(device)
               ? -1
               : device;
}

static uint64_t read_idle_in_pool(const struct call *call, int device)
{
    CUmemoryPool pool = ARG(call, any, pool);
    cuuint64_t reserved = 0;
    cuuint64_t used = 0;
    if (!pool && PROBE(cuDeviceGetMemPool, &pool, device) != CUDA_SUCCESS)
        return 0;
    PROBE(cuMemPoolGetAttribute, pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &reserved);
    PROBE(cuMemPoolGetAttribute, pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &used);
    return saturating_sub(reserved, used);
}

/* What the ledger would have for it. */
static uint64_t measure_request(const struct call *call)
{
    uint64_t size = call_request_size(call);
    if (call->family == FAMILY_cuMemAllocPitch) {
        uint64_t width = least(ARG(call, cuMemAllocPitch, WidthInBytes), INT64_MAX);
        uint64_t pitch = (width + PITCH_ALIGNMENT - 1) / PITCH_ALIGNMENT * PITCH_ALIGNMENT;
        if (__builtin_mul_overflow(pitch, ARG(call, cuMemAllocPitch, Height), &size))
            return UINT64_MAX;
    }
    return function_has(call->function, TRAIT_PLAIN_MEMORY) ? plain_footprint(size) : size;
}

static void withdraw(void)
{
    if (promise.bytes > 0)
        promised[promise.device] -= promise.bytes;
    promise.bytes = 0;
}

enum fit { FITS, FITS_ALONE, DOES_NOT_FIT };

/* The promise comes before the reading: one that has been withdrawn by then is in the ledger. */
static enum fit try_promise(const struct call *call, int device, uint64_t size, uint64_t room)
{
    promise.device = device;
    promise.bytes = size;
    uint64_t others = atomic_fetch_add(&promised[device], size);
    uint64_t reused =
        function_has(call->function, TRAIT_POOL_MEMORY) ? read_idle_in_pool(call, device) : 0;
    uint64_t left = saturating_sub(room, count_taken(device)) + reused;
    if (size <= saturating_sub(left, others))
        return FITS;
    withdraw();
    return size <= left ? FITS_ALONE : DOES_NOT_FIT;
}

static bool fits(const struct call *call, int device, uint64_t room)
{
    uint64_t size = measure_request(call);
    if (size > room)
        return false;
    enum fit fit = try_promise(call, device, size, room);
    if (fit == DOES_NOT_FIT && size <= saturating_sub(room, ledger_held(device))) {
        driver_pools_trim(device);
        fit = try_promise(call, device, size, room);
    }
    /* libc's own sleeps are cancellation points. */
    for (uint64_t end_ns = monotonic_ns() + LONGEST_TURN_NS;
         fit == FITS_ALONE && monotonic_ns() < end_ns;) {
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = MILLISECOND / 10}, NULL);
        fit = try_promise(call, device, size, room);
    }
    return fit == FITS;
}

static bool admit(enum function function, const uint64_t *args)
{
    const struct call call = {
        .function = function, .family = function_table[function].family, .args = args};
    withdraw();
    CUstreamCaptureMode mode = capture_mode_relax();
    int device = find_device(&call);
    const struct inject_rule *rule = inject_find_card(device);
    bool is_admitted = !rule || fits(&call, device, rule->room);
    capture_mode_restore(mode);
    has_refused |= !is_admitted;
    return is_admitted;
}

bool card_room_has_refused(void)
{
    return has_refused;
}

void card_room_settle(struct call *call)
{
    withdraw();
    call->is_injected |= has_refused;
    has_refused = false;
}

void card_room_start(void)
{
    static const struct inject_card card = {admit, withdraw, read_taken};
    for (int device = 0; device < MOST_DEVICES; device++)
        promised[device] = 0;
    promise.bytes = 0;
    inject_set_card(&card);
}
