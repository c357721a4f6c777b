/* Reads one call out of a ring and prints it. Async-signal-safe. */
#pragma once

#include "format/ring.h"
#include "util/text.h"

/* A private copy, which the ring's writer can no longer change. */
struct record {
    const struct function_info *info;
    union record_head head;
    union record_status status;
    stack_id stack;
    uint64_t attempts; /* with RECORD_HAS_DETAIL */
    uint64_t nth;
    uint64_t repeats;
    unsigned word_count;
    uint64_t words[MOST_RECORD_WORDS]; /* with one for each argument */
};

/* The argument INDEX of a stored record, whose ARGS start at that word. */
uint64_t record_read_arg(const struct function_info *info, const ring_word *args, unsigned index);

/* Copies the record at WORDS, of which AVAILABLE may be read. False if that is no valid record. */
bool record_copy(struct record *record, const struct ring *ring, const ring_word *words,
                 uint64_t available);

/* A place among the records that a chunk had when its number was SEQUENCE. */
struct chunk_walk {
    const struct ring_chunk *chunk;
    uint64_t sequence;
    uint64_t used;
    uint64_t at;
};

static inline struct chunk_walk chunk_walk_begin(const struct ring_chunk *chunk, uint64_t sequence)
{
    return (struct chunk_walk){chunk, sequence,
                               sequence ? least((uint32_t)chunk->used, CHUNK_WORDS) : 0, 0};
}

/* False after the last record, or once the chunk has been recycled under the reader. */
bool chunk_walk_next(struct chunk_walk *walk, const struct ring *ring, struct record *record);

/* Copies the whole records of the chunk whose number was SEQUENCE. False, with an empty copy, if it
 * has been recycled. */
bool chunk_copy(struct ring_chunk *copy, const struct ring_chunk *chunk, uint64_t sequence);

/* The handle of the kernel that it launches, or 0. */
uint64_t record_kernel(const struct record *record);

/* Whether KERNEL is what HANDLE was called at that time. */
bool kernel_is_named_by(const struct ring_kernel *kernel, uint64_t handle, uint64_t ticks);

/* The time of TICKS on CLOCK_MONOTONIC. */
uint64_t ring_time_ns(const struct ring *ring, uint64_t ticks, uint64_t ns_per_tick);

/* What a line needs beyond its record. */
struct record_notes {
    uint64_t ns_per_tick;             /* read once, so that one dump's times are in order */
    const struct ring_kernel *kernel; /* or NULL */
};

/* A line of the trace: a call, or a mark. */
void record_put_json(struct text *text, const struct ring *ring, const struct record *record,
                     struct record_notes notes);

/* As C would call it, without a line end: for CUDAFIX_LOG=calls. */
void record_put_call(struct text *text, const struct ring *ring, const struct record *record);
