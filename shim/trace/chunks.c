/* Who holds each chunk. None of this is in the ring's file: a reader has no use for it. */
#include "trace/chunks.h"

#include "trace/store.h"

#include <sys/mman.h>

enum { HELD = 1, PINNED = 2 };

struct use {
    atomic_uint state;
    unsigned open_calls;          /* the holder's to change */
    _Atomic uint64_t fresh_until; /* a ticket */
};

static struct ring_chunk *chunks;
static struct use *uses;
static size_t chunk_count;
static _Atomic uint64_t next_ticket;
static atomic_size_t unavailable; /* held or pinned */
static atomic_uint pins;

bool chunks_start(const struct ring *ring)
{
    chunks = ring->chunks;
    chunk_count = ring->chunk_count;
    uses = mmap(NULL, chunk_count * sizeof *uses, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (uses == MAP_FAILED)
        return false;
    /* The pinned area starts as empty chunks, each of which joins the ring for one that is pinned.
     */
    for (size_t i = 1; i <= PINNABLE_CHUNKS; i++)
        uses[chunk_count - i].state = PINNED;
    unavailable = PINNABLE_CHUNKS;
    next_ticket = 0;
    pins = 0;
    return true;
}

static bool hold(struct use *use)
{
    unsigned unheld = 0;
    if (use->state != unheld || !atomic_compare_exchange_strong(&use->state, &unheld, HELD))
        return false;
    unavailable++;
    return true;
}

static void let_go(struct use *use)
{
    if (atomic_fetch_and(&use->state, ~(unsigned)HELD) == HELD)
        unavailable--;
}

struct ring_chunk *chunk_take(void)
{
    for (size_t tries = 0; tries < 3 * chunk_count && unavailable < chunk_count; tries++) {
        uint64_t ticket = next_ticket++;
        size_t index = ticket % chunk_count;
        if (ticket < uses[index].fresh_until || !hold(&uses[index]))
            continue;
        /* A reader checks the sequence after each record, so it must change before any word does.
         */
        struct ring_chunk *chunk = &chunks[index];
        chunk->sequence = 0;
        chunk->used = 0;
        chunk->sequence = ticket + 1;
        return chunk;
    }
    return NULL;
}

bool chunk_retake(struct ring_chunk *chunk, uint64_t sequence)
{
    struct use *use = &uses[chunk - chunks];
    if (!hold(use))
        return false;
    if (chunk->sequence == sequence)
        return true;
    let_go(use);
    return false;
}

void chunk_release(struct ring_chunk *chunk, unsigned open_calls)
{
    struct use *use = &uses[chunk - chunks];
    use->open_calls = open_calls;
    /* A slow thread's chunk may be next in turn as it fills: it still gets nearly a whole lap. */
    use->fresh_until = next_ticket + chunk_count - chunk_count / 32 - 1;
    if (open_calls == 0)
        let_go(use);
}

void chunk_close_call(struct ring_chunk *chunk)
{
    chunk_release(chunk, uses[chunk - chunks].open_calls - 1);
}

void chunk_pin(struct ring_chunk *chunk)
{
    struct use *use = &uses[chunk - chunks];
    if (use->state & PINNED || pins >= PINNABLE_CHUNKS)
        return;
    unsigned pin = pins++;
    if (pin >= PINNABLE_CHUNKS)
        return;
    use->state |= PINNED;
    uses[chunk_count - 1 - pin].state = 0;
    unavailable--;
}

struct ring_chunk *chunk_holding(const ring_word *record)
{
    size_t index = ((uintptr_t)record - (uintptr_t)chunks) / sizeof *chunks;
    return index < chunk_count ? &chunks[index] : NULL;
}
