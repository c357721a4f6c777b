/* The lock is held while a pool is asked, so that it is not destroyed meanwhile. */
#include "state/driver_pools.h"

#include "util/lock.h"

#define MOST_POOLS 64

static struct {
    CUmemoryPool handle;
    int device; /* -1 for the host's memory, or if it has no location */
} pools[MOST_POOLS];
static size_t pool_count;
static atomic_bool has_used_current[MOST_DEVICES];
static bool has_set_current[MOST_DEVICES];

bool driver_pools_watch(enum function function)
{
    return function_has(function, TRAIT_GIVES_POOL | TRAIT_CURRENT_POOL) ||
           function_table[function].family == FAMILY_cuMemPoolDestroy;
}

static size_t find(CUmemoryPool handle)
{
    size_t i = 0;
    while (i < pool_count && pools[i].handle != handle)
        i++;
    return i;
}

static void add(CUmemoryPool handle, int device)
{
    if (handle && find(handle) == pool_count && pool_count < MOST_POOLS) {
        pools[pool_count].handle = handle;
        pools[pool_count++].device = device;
    }
}

void driver_pools_forget(CUmemoryPool pool)
{
    lock_take(LOCK_DRIVER_POOLS);
    size_t i = find(pool);
    if (i < pool_count)
        pools[i] = pools[--pool_count];
    lock_release(LOCK_DRIVER_POOLS);
}

/* If the program has used the default pool without asking for it, it is no longer found as the
 * current one. */
static void note_new_current(int device)
{
    CUmemoryPool pool;
    if (!has_set_current[device] && has_used_current[device] &&
        PROBE(cuDeviceGetDefaultMemPool, &pool, device) == CUDA_SUCCESS)
        add(pool, device);
    has_set_current[device] = true;
}

void driver_pools_note(const struct call *call)
{
    int device = location_device(args_location(call->function, call->args));
    lock_take(LOCK_DRIVER_POOLS);
    if (function_has(call->function, TRAIT_GIVES_POOL))
        add((CUmemoryPool)OUTPUT(call, any, result), device);
    else if (is_known_device(device))
        note_new_current(device);
    lock_release(LOCK_DRIVER_POOLS);
}

bool driver_pools_find_device(CUmemoryPool pool, int *device)
{
    lock_take(LOCK_DRIVER_POOLS);
    size_t i = find(pool);
    bool is_known = i < pool_count;
    if (is_known)
        *device = pools[i].device;
    lock_release(LOCK_DRIVER_POOLS);
    return is_known;
}

void driver_pools_note_use(int device)
{
    if (is_known_device(device) && UNLIKELY(!has_used_current[device]))
        has_used_current[device] = true;
}

static uint64_t read_reserved(CUmemoryPool pool)
{
    cuuint64_t reserved = 0;
    PROBE(cuMemPoolGetAttribute, pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &reserved);
    return reserved;
}

static uint64_t trim(CUmemoryPool pool)
{
    PROBE(cuMemPoolTrimTo, pool, 0);
    return 0;
}

/* Returns the sum of what VISIT does. */
static uint64_t visit_pools(int device, uint64_t (*visit)(CUmemoryPool pool))
{
    CUmemoryPool current;
    uint64_t sum = 0;
    lock_take(LOCK_DRIVER_POOLS);
    if (is_known_device(device) && has_used_current[device] &&
        PROBE(cuDeviceGetMemPool, &current, device) == CUDA_SUCCESS && find(current) == pool_count)
        sum = visit(current);
    for (size_t i = 0; i < pool_count; i++)
        sum += pools[i].device == device ? visit(pools[i].handle) : 0;
    lock_release(LOCK_DRIVER_POOLS);
    return sum;
}

uint64_t driver_pools_read_reserved(int device)
{
    return visit_pools(device, read_reserved);
}

void driver_pools_trim(int device)
{
    visit_pools(device, trim);
}

void driver_pools_reset_in_child(void)
{
    pool_count = 0;
    for (int device = 0; device < MOST_DEVICES; device++)
        has_used_current[device] = has_set_current[device] = false;
}
