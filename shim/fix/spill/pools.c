/* The driver does not tell a pool's maxSize, so its creation is watched. A destroyed pool's entry
 * stays until its handle comes back, since that may happen on another thread at once. */
#include "fix/spill/pools.h"

#include "util/hash.h"
#include "util/lock.h"

#include <stdlib.h>

static struct entry {
    struct spill_pool pool;
    UT_hash_handle hh;
} * entries;

static CUmemoryPool defaults[MOST_DEVICES];
static CUmemoryPool currents[MOST_DEVICES]; /* NULL for the default */

static struct entry *find(CUmemoryPool handle)
{
    struct entry *entry;
    HASH_FIND_PTR(entries, &handle, entry);
    return entry;
}

struct spill_pool spill_pools_find(const struct call *call, int stream_device)
{
    struct spill_pool pool = {.handle = ARG(call, any, pool), .device = -1};
    lock_take(LOCK_SPILL_POOLS);
    if (!pool.handle && is_known_device(stream_device))
        pool.handle = currents[stream_device];
    if (!pool.handle && is_known_device(stream_device))
        pool = (struct spill_pool){.handle = defaults[stream_device], .device = stream_device};
    const struct entry *entry = find(pool.handle);
    if (entry)
        pool = entry->pool;
    lock_release(LOCK_SPILL_POOLS);
    return pool;
}

static void enter(struct spill_pool pool, bool replaces)
{
    struct entry *entry = find(pool.handle);
    if (entry && replaces)
        entry->pool = pool;
    if (entry || !(entry = malloc(sizeof *entry)))
        return;
    entry->pool = pool;
    HASH_ADD_PTR(entries, pool.handle, entry);
    if (!HASH_WAS_ADDED(entry))
        free(entry);
}

/* Managed pools are chosen by their type, beside the plain ones. */
static int plain_device_of(const struct call *call)
{
    const CUmemPoolProps *props = ARG(call, any, pool_props);
    CUmemAllocationType type = props ? props->allocType
                               : HAS_ARG(call, any, allocation_type)
                                   ? ARG(call, any, allocation_type)
                                   : CU_MEM_ALLOCATION_TYPE_PINNED;
    int device = location_device(args_location(call->function, call->args));
    return type == CU_MEM_ALLOCATION_TYPE_PINNED && is_known_device(device) ? device : -1;
}

void spill_pools_note(const struct call *call)
{
    int device = plain_device_of(call);
    lock_take(LOCK_SPILL_POOLS);
    if (function_has(call->function, TRAIT_GIVES_POOL)) {
        const CUmemPoolProps *props = ARG(call, any, pool_props);
        CUmemoryPool given = (CUmemoryPool)OUTPUT(call, any, result);
        enter((struct spill_pool){given, device, props && props->maxSize},
              !function_has(call->function, TRAIT_CURRENT_POOL));
        if (device >= 0 &&
            (function_has(call->function, TRAIT_DEFAULT_POOL) ||
             (function_has(call->function, TRAIT_CURRENT_POOL) && !currents[device])))
            defaults[device] = given;
    } else if (device >= 0) {
        currents[device] = ARG(call, any, pool);
    } else if (call->family == FAMILY_cuMemPoolDestroy) {
        for (int i = 0; i < MOST_DEVICES; i++)
            currents[i] = currents[i] == ARG(call, any, pool) ? NULL : currents[i];
    }
    lock_release(LOCK_SPILL_POOLS);
}

void spill_pools_reset_in_child(void)
{
    HASH_ABANDON(entries);
    memset(defaults, 0, sizeof defaults);
    memset(currents, 0, sizeof currents);
}
