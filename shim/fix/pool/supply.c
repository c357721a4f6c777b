/* How closely a block must fit, and how large a new one is.
 *
 * Blocks cannot be cut or joined, and giving one back waits for the device. So a program whose
 * sizes keep changing would leave a block of every class behind. Once a pool reserves twice the
 * most that was ever in use, new blocks are powers of two and fit more loosely, and growth soon
 * stops. */
#include "fix/pool/supply.h"

#include "state/contexts.h"
#include "state/ledger.h"

#define CHURN_FLOOR (32 * MIB)

static bool is_churning(const struct pool *pool)
{
    return pool->reserved > 2 * pool->used_peak + CHURN_FLOOR;
}

/* Slack in a live block cannot be reclaimed, so under a maxSize there is none. */
uint64_t supply_largest_fit(const struct pool *pool, uint64_t size)
{
    return pool->max_size ? size : is_churning(pool) ? 4 * size : 2 * size;
}

static uint64_t choose_capacity(const struct pool *pool, uint64_t size)
{
    if (pool->max_size)
        return size <= MIB ? class_size(class_of(size)) : size;
    if (is_churning(pool) && size > 512)
        return UINT64_C(1) << (64 - __builtin_clzll(size - 1));
    return class_size(class_of(size));
}

static CUresult allocate_in(CUcontext context, CUdeviceptr *address, uint64_t capacity)
{
    CUstreamCaptureMode mode = capture_mode_relax();
    bool has_switched = context_enter(context);
    CUresult result = DRIVER(cuMemAlloc_v2, address, capacity);
    context_leave(has_switched);
    capture_mode_restore(mode);
    return result;
}

static CUresult grow(struct request *request, uint64_t capacity, struct block **block)
{
    struct pool *pool = request->pool;
    /* The primary context outlives the others, as the driver's pools do, but is too dear to start.
     */
    CUcontext primary = context_primary(pool->device);
    CUcontext context = primary ? primary : request->lane->context;
    request->is_over_max_size = pool->max_size && pool->reserved + capacity > pool->max_size;
    if (request->is_over_max_size)
        return CUDA_ERROR_OUT_OF_MEMORY;

    /* Counted first, so that two threads cannot pass maxSize together. */
    CUdeviceptr address;
    pool->reserved += capacity;
    pthread_mutex_unlock(&pool_lock);
    CUresult result = allocate_in(context, &address, capacity);
    pthread_mutex_lock(&pool_lock);
    pool->reserved -= capacity;
    if (result != CUDA_SUCCESS)
        return result;

    ledger_add(&(struct allocation){address, capacity, context, pool->device, MEMORY_STAND_IN,
                                    request->function});
    pool = pool->is_destroyed ? pool_of_strays(pool->device) : pool;
    *block = pool ? block_create(pool, address, capacity, context) : NULL;
    if (!*block) /* The memory stays with its context: freeing it here would wait. */
        return CUDA_ERROR_OUT_OF_MEMORY;
    pool->reserved += capacity;
    pool->reserved_high = greatest(pool->reserved_high, pool->reserved);
    (*block)->is_shared = primary != NULL;
    block_set_size(*block, request->size);
    return CUDA_SUCCESS;
}

/* As the driver's pool does when memory runs out: order this stream behind another's free. */
static struct block *borrow(const struct request *request)
{
    struct pool *pool = request->pool;
    if (request->is_for_graph || !pool->may_add_dependencies)
        return NULL;
    struct block *block = block_take(pool, request->size, supply_largest_fit(pool, request->size),
                                     request->lane, REUSE_BY_WAITING);
    if (!block || block->lane == request->lane ||
        lane_has_passed(block->lane, block->free_number, false))
        return block;
    /* Under the lock, or the event could be recorded again, behind work that waits for us. */
    CUevent event = lane_event_behind(block->lane, block->free_number);
    if (DRIVER(cuStreamWaitEvent, request->lane->stream, event, 0) == CUDA_SUCCESS)
        return block;
    block_shelve(block);
    return NULL;
}

CUresult supply_block(struct request *request, struct block **block)
{
    struct pool *pool = request->pool;
    uint64_t size = request->size;
    if (size > LARGEST_BLOCK)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *block = block_take(pool, size, supply_largest_fit(pool, size), request->lane,
                        request->is_for_graph ? REUSE_PASSED : REUSE_IN_ORDER);
    if (LIKELY(*block))
        return CUDA_SUCCESS;

    uint64_t capacity = choose_capacity(pool, size);
    CUresult result = grow(request, capacity, block);
    if (result == CUDA_ERROR_OUT_OF_MEMORY && capacity > plain_footprint(size))
        result = grow(request, plain_footprint(size), block);
    if (result != CUDA_ERROR_OUT_OF_MEMORY)
        return result;
    *block = borrow(request);
    if (*block)
        return CUDA_SUCCESS;
    bool could_fit = request->is_over_max_size && pool->used + size <= pool->max_size;
    if (could_fit && blocks_give_back(pool, pool->max_size - size) > 0)
        return grow(request, size, block);
    return result;
}
