/* Deals the ring's chunks out to threads, oldest first, without a lock. A chunk is never recycled
 * while a thread holds it, so an idle thread keeps its last calls. */
#pragma once

#include "format/ring.h"

/* False without memory. */
bool chunks_start(struct ring *ring);

/* Repeated getters are folded only once the ring has begun to fill, so that a short run has every
 * call. They no longer are once the exit has begun, since the trace then has their counts. */
enum folding { FOLDING_NOT_YET, FOLDING_ON, FOLDING_OVER };
extern _Atomic enum folding chunks_folding __attribute__((visibility("hidden")));
void chunks_stop_folding(void);

/* An empty chunk, held by the caller. NULL while every chunk is held. A thread that IS_IN_A_HURRY
 * gets runs of neighbours, and so meets the other threads less often. */
struct ring_chunk *chunk_take(bool is_in_a_hurry);

/* A chunk was last written a lap ago, or by another core. A writer asks for it this far ahead. */
#define PREFETCHED_WORDS 64

static inline void prefetch_to_write(const void *address)
{
#ifdef __x86_64__
    /* For a generic processor the builtin only fetches to read. */
    __asm__("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch(address, 1);
#endif
}

/* Holds a released chunk again, unless it has been recycled since it had SEQUENCE. */
bool chunk_retake(struct ring_chunk *chunk, uint64_t sequence);

/* The holder's OPEN_CALLS records in it have yet to return; the chunk is free after the last. */
void chunk_release(struct ring_chunk *chunk, unsigned open_calls);
void chunk_close_call(const ring_word *record);

/* Keeps a held chunk for good, while the pinned area has room. */
void chunk_pin(struct ring_chunk *chunk);

struct ring_chunk *chunk_holding(const ring_word *record);
