/* Blocks by address, and idle ones by pool, size class and the lane that freed them. */
#include "fix/pool/blocks.h"

#include "state/ledger.h"

#include <stdlib.h>

/* The idle blocks of one class that wait on one lane, oldest free first. A shelf keeps its last
 * rack when that is empty, since the next free will want one. */
struct rack {
    const struct lane *lane; /* only compared; stale while there are no blocks */
    struct block *blocks;
    struct rack *prev, *next;
};

static struct block *blocks;

struct block *block_find(CUdeviceptr address)
{
    struct block *block;
    HASH_FIND(hh, blocks, &address, sizeof address, block);
    return block;
}

void block_set_size(struct block *block, uint64_t size)
{
    struct pool *pool = block->pool;
    pool->used += size - block->size;
    block->size = size;
    pool->used_high = greatest(pool->used_high, pool->used);
    pool->used_peak = greatest(pool->used_peak, pool->used);
}

static struct rack **shelf_of(const struct block *block)
{
    return &block->pool->shelves[class_of(least(block->capacity, LARGEST_BLOCK))];
}

static void unshelve(struct block *block)
{
    struct rack *rack = block->rack;
    if (!rack)
        return;
    block->rack = NULL;
    DL_DELETE(rack->blocks, block);
    if (!rack->blocks && rack->prev != rack) {
        DL_DELETE(*shelf_of(block), rack);
        free(rack);
    }
}

/* Takes the block out of every table and figure. Its lane stays held. */
static void unlist(struct block *block)
{
    unshelve(block);
    block_set_size(block, 0);
    block->pool->reserved -= block->capacity;
    HASH_DEL(blocks, block);
}

static void destroy_block(struct block *block)
{
    lane_drop(block->lane);
    free(block);
}

static void lose(struct block *block)
{
    unlist(block);
    block->state = BLOCK_LOST;
    if (block->hold_count == 0)
        destroy_block(block);
}

struct block *block_create(struct pool *pool, CUdeviceptr address, uint64_t capacity,
                           CUcontext context)
{
    /* The driver has given this address out again, so an entry for it outlived its memory. */
    struct block *block = block_find(address);
    if (block)
        lose(block);
    block = malloc(sizeof *block);
    if (!block)
        return NULL;
    *block =
        (struct block){.address = address, .capacity = capacity, .pool = pool, .context = context};
    HASH_ADD(hh, blocks, address, sizeof address, block);
    if (!HASH_WAS_ADDED(block)) {
        free(block);
        return NULL;
    }
    HASH_KEEP_SPARSE(blocks);
    return block;
}

void block_mark_freed(struct block *block, struct lane *lane)
{
    lane->users++;
    lane_drop(block->lane);
    block->lane = lane;
    block->free_number = lane_number_free(lane);
}

void block_shelve(struct block *block)
{
    block_set_size(block, 0);
    block->state = BLOCK_IDLE;
    block->is_from_graph = false;
    struct rack **shelf = shelf_of(block);
    struct rack *rack = *shelf;
    while (rack && rack->blocks && rack->lane != block->lane)
        rack = rack->next;
    if (!rack) {
        /* Without host memory the block stays idle, and is never used again. */
        rack = calloc(1, sizeof *rack);
        if (!rack)
            return;
        DL_APPEND(*shelf, rack);
    }
    rack->lane = block->lane;
    block->rack = rack;
    if (rack->blocks && rack->blocks->free_number > block->free_number)
        DL_PREPEND(rack->blocks, block);
    else
        DL_APPEND(rack->blocks, block);
}

static bool suits(const struct block *block, uint64_t size, const struct lane *lane)
{
    return block->capacity >= size && (block->is_shared || block->context == lane->context);
}

static struct block *choose(const struct pool *pool, struct rack *shelf, uint64_t size,
                            const struct lane *lane, enum reuse reuse)
{
    struct rack *rack;
    if (reuse != REUSE_PASSED)
        DL_FOREACH (shelf, rack)
            if (rack->blocks && rack->lane == lane && suits(rack->blocks->prev, size, lane))
                return rack->blocks->prev;
    DL_FOREACH (shelf, rack) {
        struct block *oldest = rack->blocks;
        if (oldest && suits(oldest, size, lane) &&
            (lane_has_passed(oldest->lane, oldest->free_number, pool->is_opportunistic) ||
             (reuse == REUSE_BY_WAITING && lane_event_behind(oldest->lane, oldest->free_number))))
            return oldest;
    }
    return NULL;
}

struct block *block_take(struct pool *pool, uint64_t size, uint64_t largest, struct lane *lane,
                         enum reuse reuse)
{
    unsigned last = class_of(least(largest, LARGEST_BLOCK));
    for (unsigned size_class = class_of(size); size_class <= last; size_class++) {
        struct rack *shelf = pool->shelves[size_class];
        struct block *block = shelf ? choose(pool, shelf, size, lane, reuse) : NULL;
        if (block) {
            unshelve(block);
            block->state = BLOCK_LIVE;
            block_set_size(block, size);
            return block;
        }
    }
    return NULL;
}

/* cuMemFree waits for the work of the block's own context. Memory from the driver's pools, and work
 * in other contexts, it does not wait for: a free of those always has an event. */
static void free_in_driver(const struct block *block, CUevent last_use)
{
    CUstreamCaptureMode mode = capture_mode_relax();
    if (last_use)
        DRIVER(cuEventSynchronize, last_use);
    bool has_switched = context_enter(block->context);
    ledger_remove(block->address, NULL);
    DRIVER(cuMemFree_v2, block->address);
    context_leave(has_switched);
    capture_mode_restore(mode);
}

static struct block *find_largest_idle(struct pool *pool, unsigned *size_class)
{
    for (; *size_class > 0; --*size_class) {
        struct rack *rack;
        DL_FOREACH (pool->shelves[*size_class - 1], rack)
            /* NOLINTNEXTLINE: the analyzer does not see that a destroyed block left its rack. */
            if (rack->blocks && !(rack->blocks->lane && rack->blocks->lane->closing))
                return rack->blocks;
    }
    return NULL;
}

unsigned blocks_give_back(struct pool *pool, uint64_t keep)
{
    unsigned count = 0;
    unsigned size_class = CLASS_COUNT;
    struct block *block;
    while (pool->reserved > keep && (block = find_largest_idle(pool, &size_class))) {
        bool has_passed = lane_has_passed(block->lane, block->free_number, false);
        CUevent last_use = has_passed ? NULL : lane_event_behind(block->lane, block->free_number);
        unlist(block);
        pthread_mutex_unlock(&pool_lock);
        free_in_driver(block, last_use);
        pthread_mutex_lock(&pool_lock);
        destroy_block(block);
        count++;
    }
    return count;
}

void blocks_move(struct pool *from, struct pool *to)
{
    for (struct block *block = blocks; block; block = block->hh.next) {
        if (block->pool != from)
            continue;
        uint64_t size = block->size;
        unshelve(block);
        block_set_size(block, 0);
        from->reserved -= block->capacity;
        to->reserved += block->capacity;
        block->pool = to;
        block_set_size(block, size);
        if (block->state == BLOCK_IDLE)
            block_shelve(block);
    }
    for (size_t i = 0; i < CLASS_COUNT; i++) {
        free(from->shelves[i]);
        from->shelves[i] = NULL;
    }
}

unsigned blocks_forget_context(CUcontext context, uint64_t *lost_bytes)
{
    unsigned lost_count = 0;
    struct block *block;
    struct block *next;
    HASH_ITER (hh, blocks, block, next) {
        if (block->context != context)
            continue;
        if (block->state == BLOCK_LIVE) {
            lost_count++;
            *lost_bytes += block->size;
        }
        lose(block);
    }
    return lost_count;
}

void block_let_go(struct block *block)
{
    if (--block->hold_count > 0 || block->state == BLOCK_LIVE)
        return;
    if (block->state == BLOCK_LOST)
        destroy_block(block);
    else
        block_shelve(block);
}

void blocks_reset_in_child(void)
{
    blocks = NULL;
}
