/* Who holds each chunk. None of this is in the ring's file: a reader has no use for it. */
#include "trace/chunks.h"

#include "trace/ring_file.h"
#include "util/io.h"

#define CHUNKS_PER_BATCH 8
#define SMALLEST_BATCHED_RING 512 /* chunks */

/* The part of the ring that fills before anything is folded. */
#define UNFOLDED_SHARE 16

enum { HELD = 1, PINNED = 2 };

/* A cache line each: neighbouring chunks go to different threads. */
struct use {
    _Alignas(64) atomic_uint state;
    unsigned open_calls;          /* the holder's to change */
    _Atomic uint64_t fresh_until; /* a ticket */
};

_Atomic enum folding chunks_folding;

static struct ring_chunk *chunks;
static struct use *uses;
static size_t chunk_count;
static _Atomic size_t *used_chunks;
static struct {
    _Alignas(64) _Atomic uint64_t next;
} tickets;
static atomic_uint pins;

/* Tickets that this thread has drawn and not used. They hold nothing: others pass them by. */
static THREAD_LOCAL struct {
    uint64_t next;
    uint64_t end;
} drawn;

bool chunks_start(struct ring *ring)
{
    chunks = ring->chunks;
    chunk_count = ring->chunk_count;
    used_chunks = &ring->used_chunks;
    *used_chunks = 0;
    uses = io_map_memory(chunk_count * sizeof *uses);
    if (!uses)
        return false;
    /* The pinned area starts as empty chunks, each of which joins the ring for one that is pinned.
     */
    for (size_t i = 1; i <= PINNABLE_CHUNKS; i++)
        uses[chunk_count - i].state = PINNED;
    tickets.next = drawn.next = drawn.end = 0;
    pins = 0;
    chunks_folding = FOLDING_NOT_YET;
    return true;
}

void chunks_stop_folding(void)
{
    chunks_folding = FOLDING_OVER;
}

static bool hold(struct use *use)
{
    unsigned unheld = 0;
    return atomic_compare_exchange_strong(&use->state, &unheld, HELD);
}

/* Only the holder changes a held chunk's state. */
static void let_go(struct use *use)
{
    atomic_store_explicit(&use->state, use->state & ~(unsigned)HELD, memory_order_release);
}

static uint64_t draw_ticket(bool is_in_a_hurry)
{
    if (drawn.next == drawn.end) {
        uint64_t count =
            is_in_a_hurry && chunk_count >= SMALLEST_BATCHED_RING ? CHUNKS_PER_BATCH : 1;
        drawn.next = atomic_fetch_add(&tickets.next, count);
        drawn.end = drawn.next + count;
    }
    return drawn.next++;
}

struct ring_chunk *chunk_take(bool is_in_a_hurry)
{
    for (size_t tries = 0; tries < 3 * chunk_count; tries++) {
        uint64_t ticket = draw_ticket(is_in_a_hurry);
        size_t index = ticket % chunk_count;
        struct ring_chunk *chunk = &chunks[index];
        for (size_t word = 0; word < PREFETCHED_WORDS; word += 8)
            prefetch_to_write(&chunk->words[word]);
        if (drawn.next < drawn.end)
            prefetch_to_write(&uses[index + 1]);
        if (ticket < uses[index].fresh_until || !hold(&uses[index]))
            continue;
        for (size_t used = *used_chunks; used <= index;)
            atomic_compare_exchange_weak(used_chunks, &used, index + 1);
        /* A reader checks the sequence after each record, so it must change before any word does.
         */
        atomic_store_explicit(&chunk->sequence, 0, memory_order_release);
        atomic_store_explicit(&chunk->used, 0, memory_order_release);
        atomic_store_explicit(&chunk->sequence, ticket + 1, memory_order_release);
        enum folding before = FOLDING_NOT_YET;
        if (chunks_folding == before && ticket >= (chunk_count - PINNABLE_CHUNKS) / UNFOLDED_SHARE)
            atomic_compare_exchange_strong(&chunks_folding, &before, FOLDING_ON);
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
    uint64_t now = drawn.next < drawn.end ? drawn.next : tickets.next;
    atomic_store_explicit(&use->fresh_until, now + chunk_count - chunk_count / 32 - 1,
                          memory_order_relaxed);
    if (open_calls == 0)
        let_go(use);
}

void chunk_close_call(const ring_word *record)
{
    struct ring_chunk *chunk = chunk_holding(record);
    if (chunk)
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
    uses[chunk_count - PINNABLE_CHUNKS + pin].state = 0;
}

struct ring_chunk *chunk_holding(const ring_word *record)
{
    size_t index = ((uintptr_t)record - (uintptr_t)chunks) / sizeof *chunks;
    return index < chunk_count ? &chunks[index] : NULL;
}
