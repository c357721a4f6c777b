/* The driver's own stream-ordered allocator. It never reuses an address before the free has run, so
 * that a use after the free always faults. */
#include "peers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define GROWTH_STEP (32 * MIB)

struct CUmemPoolHandle_st {
    int device;
    bool is_destroyed;
    bool is_exportable;
    bool is_open_to_peer;
    uint64_t max_size;
    uint64_t pending; /* bytes of its pending frees */
    uint64_t values[CU_MEMPOOL_ATTR_USED_MEM_HIGH + 1];
    struct CUmemPoolHandle_st *next;
};

#define RESERVED values[CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT]
#define RESERVED_HIGH values[CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH]
#define USED values[CU_MEMPOOL_ATTR_USED_MEM_CURRENT]
#define USED_HIGH values[CU_MEMPOOL_ATTR_USED_MEM_HIGH]

/* A free that the host has not synchronized with. Its memory stays the pool's, long after it ran.
 */
struct pending_free {
    CUmemoryPool pool;
    uint64_t size;
    const struct stream *stream;
    uint64_t position;
    struct pending_free *prev, *next;
};

static struct pending_free *pending_frees;
static CUmemoryPool pools;
static CUmemoryPool defaults[SIM_DEVICES];
static CUmemoryPool currents[SIM_DEVICES];

static uint64_t round_up(uint64_t size)
{
    return (size + GROWTH_STEP - 1) / GROWTH_STEP * GROWTH_STEP;
}

/* The real driver would follow the pointer. */
static CUresult check_pool(CUmemoryPool handle)
{
    CUmemoryPool pool = pools;
    while (pool && pool != handle)
        pool = pool->next;
    if (handle && !pool) {
        fprintf(stderr, "simulated driver: %p is not one of its pools\n", (void *)handle);
        abort();
    }
    REQUIRE(pool && !pool->is_destroyed);
    return CUDA_SUCCESS;
}

static CUresult create_pool(CUmemoryPool *pool, int device, uint64_t max_size)
{
    TRY(check_device(device));
    if (has_profile("no-pools"))
        return CUDA_ERROR_NOT_SUPPORTED;
    if (!reserve_addresses(2 * (max_size ? max_size : CARD_SIZE)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    *pool = malloc(sizeof **pool);
    **pool = (struct CUmemPoolHandle_st){
        .device = device, .max_size = max_size, .values = {0, 1, 1, 1}, .next = pools};
    pools = *pool;
    return CUDA_SUCCESS;
}

static CUresult get_pool(CUmemoryPool *pool, int device, bool wants_current)
{
    TRY(check_device(device));
    REQUIRE(pool);
    bool has_chosen = wants_current && currents[device];
    if (!has_chosen && !defaults[device])
        TRY(create_pool(&defaults[device], device, 0));
    *pool = has_chosen ? currents[device] : defaults[device];
    return CUDA_SUCCESS;
}

static void shrink(CUmemoryPool pool, uint64_t keep)
{
    uint64_t held = pool->USED + pool->pending;
    if (keep >= pool->RESERVED || held >= pool->RESERVED)
        return;
    uint64_t kept = round_up(keep > held ? keep : held);
    card_give(pool->device, pool->RESERVED - kept);
    pool->RESERVED = kept;
}

void pools_release(int device, bool heeds_threshold)
{
    for (CUmemoryPool pool = pools; pool; pool = pool->next) {
        uint64_t keep = pool->values[CU_MEMPOOL_ATTR_RELEASE_THRESHOLD] / GROWTH_STEP * GROWTH_STEP;
        if (pool->device == device)
            shrink(pool, heeds_threshold && !pool->is_destroyed ? keep : 0);
    }
}

void pool_note_free(struct memory *memory)
{
    if (memory->pool)
        memory->pool->USED -= memory->size;
}

/* Order that a stream has from another's event is not followed. */
static bool is_before(const struct pending_free *pending, const struct stream *stream,
                      uint64_t position)
{
    if (pending->stream == stream)
        return pending->position <= position;
    return stream == pending->stream->context->legacy && pending->stream->is_blocking;
}

void pools_note_synchronized(CUcontext context, const struct stream *stream, uint64_t position)
{
    struct pending_free *pending;
    struct pending_free *next;
    DL_FOREACH_SAFE (pending_frees, pending, next) {
        if (pending->stream->context != context || pending->stream->done < pending->position ||
            (stream && !is_before(pending, stream, position)))
            continue;
        pending->pool->pending -= pending->size;
        DL_DELETE(pending_frees, pending);
        free(pending);
    }
}

static void add_pending_free(const struct memory *memory, const struct stream *stream)
{
    struct pending_free *pending = malloc(sizeof *pending);
    *pending = (struct pending_free){
        .pool = memory->pool, .size = memory->size, .stream = stream, .position = stream->queued};
    DL_APPEND(pending_frees, pending);
    memory->pool->pending += memory->size;
}

static CUresult grow(CUmemoryPool pool, uint64_t size)
{
    uint64_t needed = round_up(pool->USED + size);
    if (size > CARD_SIZE || (pool->max_size && needed > round_up(pool->max_size)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (needed > pool->RESERVED) {
        if (needed - pool->RESERVED > card_free(pool->device))
            pools_release(pool->device, false);
        if (!card_take(pool->device, needed - pool->RESERVED))
            return CUDA_ERROR_OUT_OF_MEMORY;
        pool->RESERVED = needed;
    }
    pool->USED += size;
    pool->USED_HIGH = pool->USED > pool->USED_HIGH ? pool->USED : pool->USED_HIGH;
    pool->RESERVED_HIGH = needed > pool->RESERVED_HIGH ? needed : pool->RESERVED_HIGH;
    return CUDA_SUCCESS;
}

static CUresult allocate(CUdeviceptr *address, size_t size, CUmemoryPool pool, CUstream handle)
{
    struct stream *stream;
    TRY(stream_resolve(handle, &stream));
    REQUIRE(address);
    TRY(pool ? check_pool(pool) : get_pool(&pool, stream->context->device, true));
    if (size == 0) {
        *address = 0;
        return CUDA_SUCCESS;
    }
    TRY(stream_submit(stream, (struct op){.kind = OP_WAIT}));
    if (!stream->capture)
        TRY(grow(pool, size));
    struct memory *memory =
        memory_create(size, stream->capture ? IN_GRAPH : POOLED, pool->device, NULL);
    if (!memory)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *address = memory->base;
    if (!stream->capture) {
        memory->pool = pool;
        return CUDA_SUCCESS;
    }
    memory->is_allocated = memory->is_usable = false;
    return stream_submit(stream, (struct op){.kind = OP_ALLOCATE, .memory = memory});
}

static CUresult free_in_order(CUdeviceptr address, CUstream handle)
{
    struct stream *stream;
    TRY(stream_resolve(handle, &stream));
    if (address == 0)
        return has_profile("no-pools") ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
    struct memory *memory = memory_find(address);
    REQUIRE(memory && memory->base == address && !memory->is_on_host);
    if (memory->kind == MANAGED)
        return CUDA_ERROR_NOT_SUPPORTED;
    CUmemoryPool unused;
    if (memory->kind == PLAIN)
        TRY(get_pool(&unused, memory->device, false));
    REQUIRE(stream->capture ? memory->kind == IN_GRAPH : memory->is_allocated);
    TRY(stream_submit(stream, (struct op){.kind = OP_FREE, .memory = memory}));
    if (!stream->capture) {
        memory->is_allocated = false;
        memory->context = NULL;
        pool_note_free(memory);
        if (memory->pool)
            add_pending_free(memory, stream);
    }
    return CUDA_SUCCESS;
}

BOTH_FLAVOURS(cuMemAllocAsync, (CUdeviceptr * address, size_t size, CUstream stream),
              allocate(address, size, NULL, stream))
BOTH_FLAVOURS(cuMemAllocFromPoolAsync,
              (CUdeviceptr * address, size_t size, CUmemoryPool pool, CUstream stream),
              pool ? allocate(address, size, pool, stream) : CUDA_ERROR_INVALID_VALUE)
BOTH_FLAVOURS(cuMemFreeAsync, (CUdeviceptr address, CUstream stream),
              free_in_order(address, stream))

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool, CUdevice device)
{
    ENTER();
    return get_pool(pool, device, false);
}

CUresult cuDeviceGetMemPool(CUmemoryPool *pool, CUdevice device)
{
    ENTER();
    return get_pool(pool, device, true);
}

#if HAS_POOLS_BY_LOCATION
CUresult cuMemGetDefaultMemPool(CUmemoryPool *pool, CUmemLocation *location,
                                CUmemAllocationType type)
{
    REQUIRE(location->type == CU_MEM_LOCATION_TYPE_DEVICE && type == CU_MEM_ALLOCATION_TYPE_PINNED);
    return cuDeviceGetDefaultMemPool(pool, location->id);
}
#endif

CUresult cuDeviceSetMemPool(CUdevice device, CUmemoryPool pool)
{
    ENTER();
    TRY(check_pool(pool));
    REQUIRE(pool->device == device);
    currents[device] = pool;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *props)
{
    ENTER();
    REQUIRE(pool && props);
    /* GPU 1 stands for the host. */
    if (has_profile("host-pools") && props->location.type != CU_MEM_LOCATION_TYPE_DEVICE)
        return create_pool(pool, 1, props->maxSize);
    REQUIRE(props->allocType == CU_MEM_ALLOCATION_TYPE_PINNED);
    /* With domain 0, which is all that there is, the id is the device's. */
    enum { DEVICE_LOCALITY_DOMAIN = 6 };
    int version;
    TRY(cuDriverGetVersion(&version));
    REQUIRE(props->location.type == CU_MEM_LOCATION_TYPE_DEVICE ||
            ((int)props->location.type == DEVICE_LOCALITY_DOMAIN && version >= 13040));
    TRY(create_pool(pool, props->location.id, props->maxSize));
    (*pool)->is_exportable = props->handleTypes != CU_MEM_HANDLE_TYPE_NONE;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool)
{
    ENTER();
    TRY(check_pool(pool));
    REQUIRE(pool != defaults[pool->device]);
    pool->is_destroyed = true;
    shrink(pool, 0);
    if (currents[pool->device] == pool)
        currents[pool->device] = NULL;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t keep)
{
    ENTER();
    TRY(check_pool(pool));
    shrink(pool, keep);
    return CUDA_SUCCESS;
}

static size_t size_of_attribute(CUmemPool_attribute attribute)
{
    return attribute < CU_MEMPOOL_ATTR_RELEASE_THRESHOLD ? sizeof(int) : sizeof(cuuint64_t);
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value)
{
    ENTER();
    TRY(check_pool(pool));
    REQUIRE(value && attribute >= 1 && attribute <= CU_MEMPOOL_ATTR_USED_MEM_HIGH);
    memcpy(value, &pool->values[attribute], size_of_attribute(attribute));
    return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value)
{
    ENTER();
    TRY(check_pool(pool));
    REQUIRE(value && attribute >= 1);
    uint64_t number = 0;
    memcpy(&number, value, size_of_attribute(attribute));
    bool is_high = attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH ||
                   attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH;
    REQUIRE(is_high ? number == 0 : attribute <= CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
    pool->values[attribute] = is_high ? pool->values[attribute - 1] : number;
    return CUDA_SUCCESS;
}

bool pool_is_open_to_peer(CUmemoryPool pool)
{
    return pool->is_open_to_peer;
}

CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc *map, size_t count)
{
    ENTER();
    TRY(check_pool(pool));
    for (size_t i = 0; i < count; i++) {
        TRY(check_device(map[i].location.id));
        bool is_open = map[i].flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
        bool is_own = map[i].location.id == pool->device;
        if (is_own ? !is_open : is_open && !devices_are_peers(map[i].location.id, pool->device))
            return CUDA_ERROR_INVALID_DEVICE;
        if (!is_own)
            pool->is_open_to_peer = is_open;
    }
    return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAccess(CUmemAccess_flags *flags, CUmemoryPool pool, CUmemLocation *location)
{
    ENTER();
    TRY(check_pool(pool));
    TRY(check_device(location->id));
    *flags = location->id == pool->device || pool->is_open_to_peer
                 ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE
                 : CU_MEM_ACCESS_FLAGS_PROT_NONE;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolExportToShareableHandle(void *handle, CUmemoryPool pool,
                                          CUmemAllocationHandleType type, unsigned long long flags)
{
    ENTER();
    TRY(check_pool(pool));
    REQUIRE(pool->is_exportable && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && flags == 0);
    *(int *)handle = create_memory_file();
    return CUDA_SUCCESS;
}

CUresult cuMemPoolExportPointer(CUmemPoolPtrExportData *data, CUdeviceptr address)
{
    ENTER();
    const struct memory *memory = memory_find(address);
    REQUIRE(data && memory && memory->pool && memory->pool->is_exportable);
    memset(data, 0, sizeof *data);
    return CUDA_SUCCESS;
}
