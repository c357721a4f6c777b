/* Deals the ring's chunks out to threads, oldest first, without a lock. A chunk is never recycled
 * while a thread holds it, so an idle thread keeps its last calls. */
#pragma once

#include "common/ring.h"

/* False without memory. */
bool chunks_start(const struct ring *ring);

/* An empty chunk, held by the caller. NULL while every chunk is held. */
struct ring_chunk *chunk_take(void);

/* Holds a released chunk again, unless it has been recycled since it had SEQUENCE. */
bool chunk_retake(struct ring_chunk *chunk, uint64_t sequence);

/* The holder's OPEN_CALLS records in it have yet to return; the chunk is free after the last. */
void chunk_release(struct ring_chunk *chunk, unsigned open_calls);
void chunk_close_call(const ring_word *record);

/* Keeps a held chunk for good, while the pinned area has room. */
void chunk_pin(struct ring_chunk *chunk);

struct ring_chunk *chunk_holding(const ring_word *record);
