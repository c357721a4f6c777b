/* The steps of writing a record. They are inline so that a wrapper, which knows its function's
 * shape, compiles them to a few stores; writer.c uses the same with the shape from the table. */
#pragma once

#include "api/arg_word.h"
#include "trace/chunks.h"
#include "trace/clock.h"

#define ALWAYS_INLINE inline __attribute__((always_inline))

/* Release, so that a reader who sees a word of a recycled chunk also sees its new sequence. On
 * x86-64 it is a plain store. */
#define PUT(word, value) atomic_store_explicit(word, value, memory_order_release)

struct record_shape {
    uint8_t param_count;
    uint8_t flags;
    uint16_t outputs;
    uint16_t wide_outputs; /* of 8 bytes; the rest have 4 */
    int8_t trailer_param;
    int8_t kernel_param;
    uint8_t fold_slot;
    uint16_t paired;
    uint8_t trailer; /* enum trailer_kind */
};

/* A stream-ordered allocation or free takes well under a microsecond, so its record is worth being
 * compiled for its shape. All its arguments are whole words, and an allocation's first is its
 * output.
 */
#define POOL_CALL_SHAPE(count, output)                                                             \
    ((struct record_shape){count, FUNCTION_TIMED, output, output, -1, -1, 0, 0, TRAILER_PLAIN})
#define POOL_ALLOCATION POOL_CALL_SHAPE(3, 1)
#define POOL_FREE POOL_CALL_SHAPE(2, 0)

#define SHARED_FOLD_SLOT_BITS 6

struct chunk_mark {
    struct ring_chunk *chunk;
    uint64_t sequence;
};

extern THREAD_LOCAL struct writer {
    ring_word *calls; /* NULL until the thread's first call */
    struct ring_chunk *chunk;
    uint32_t used;
    uint32_t quick_limit; /* CHUNK_WORDS with a chunk and a table of its own; otherwise 0 */
    uint32_t open_calls;
    uint32_t tid;
    uint32_t table;
    uint32_t calls_to_drop; /* before it looks for a chunk again */
    bool keeps_chunk;       /* between calls */
    bool is_changing_chunk;
    struct chunk_mark borrowed; /* last, by a thread that does not */
    struct chunk_mark previous;
    uint64_t changed_at;   /* ticks */
    uint64_t polled;       /* a stream or event that has been found not ready, */
    uint64_t polled_since; /* ever since these ticks; 0 once the thread has queued work */
    uint32_t other_polls;  /* that were not ready, since that one's latest */
    /* Where a record was in some chunk; it counts only if an equal one is there in this one. */
    uint16_t foldable[SHARED_FOLD_SLOT + (1 << SHARED_FOLD_SLOT_BITS)];
} writer __attribute__((visibility("hidden")));

static ALWAYS_INLINE unsigned shape_args_start(struct record_shape shape)
{
    return record_args_start(&(struct function_info){.flags = shape.flags});
}

static ALWAYS_INLINE unsigned shape_args_end(struct record_shape shape)
{
    return shape_args_start(shape) + record_arg_place(shape.paired, shape.param_count);
}

/* Without a trailer, other than a poll's. */
static ALWAYS_INLINE unsigned shape_size(struct record_shape shape)
{
    return shape_args_end(shape) + (shape.flags & FUNCTION_POLLS ? POLL_WORDS : 0);
}

static ALWAYS_INLINE void writer_count_call(enum function function)
{
    ring_word *calls = &writer.calls[function];
    PUT(calls, atomic_load_explicit(calls, memory_order_relaxed) + 1);
}

static ALWAYS_INLINE uint64_t writer_make_head(unsigned function, unsigned size)
{
    return function | size << 16 | (uint64_t)writer.tid << 32;
}

/* Takes SIZE words of the thread's chunk, which has room, and fills in the arguments. */
static ALWAYS_INLINE ring_word *writer_begin(unsigned function, const uint64_t *args,
                                             struct record_shape shape, unsigned size,
                                             stack_id stack)
{
    ring_word *record = &writer.chunk->words[writer.used];
    writer.used += size;
    writer.open_calls++;
    prefetch_to_write(record + PREFETCHED_WORDS);
    if (size > 8)
        prefetch_to_write(record + PREFETCHED_WORDS + 8);
    PUT(&record[RECORD_HEAD], writer_make_head(function, size));
    PUT(&record[RECORD_STATUS], 0);
    PUT(&record[RECORD_DETAIL], stack);
    ring_word *word = record + shape_args_start(shape);
#pragma GCC unroll 16
    for (unsigned i = 0; i < shape.param_count; i++) {
        if (shape.paired >> i & 1)
            PUT(word++, args[i] << 32 | args[i - 1]);
        else if (!(shape.paired >> i & 2))
            PUT(word++, args[i]);
    }
    return record;
}

static ALWAYS_INLINE void writer_put_trailer(ring_word *record, struct record_shape shape,
                                             const char *bytes, size_t count)
{
    ring_word *words = record + shape_args_end(shape);
    for (size_t at = 0; at < count; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        if (count - at >= sizeof word)
            memcpy(&word, bytes + at, sizeof word);
        else
            memcpy(&word, bytes + at, count - at);
        PUT(words++, word);
    }
}

static ALWAYS_INLINE void writer_publish(ring_word *record, struct record_shape shape)
{
    if (shape.flags & FUNCTION_TIMED)
        PUT(&record[RECORD_START], clock_ticks());
    if (shape.flags & FUNCTION_QUEUES_WORK)
        writer.polled_since = 0;
    PUT(&writer.chunk->used, writer.used);
}

/* Ends the clock and, after success, replaces each output's address with its value. */
static ALWAYS_INLINE uint16_t writer_put_results(ring_word *record, const uint64_t *args,
                                                 struct record_shape shape, bool has_succeeded)
{
    if (shape.flags & FUNCTION_TIMED)
        PUT(&record[RECORD_END], clock_ticks());
    unsigned written = 0;
#pragma GCC unroll 16
    for (unsigned i = 0; i < shape.param_count; i++) {
        if (shape.outputs >> i & 1 && has_succeeded && args[i]) {
            PUT(&record[shape_args_start(shape) + record_arg_place(shape.paired, i)],
                word_read(args[i], shape.wide_outputs >> i & 1 ? 8 : 4));
            written |= 1U << i;
        }
    }
    return (uint16_t)written;
}

/* A call whose callback made calls of its own may have been left behind in an earlier chunk. */
static ALWAYS_INLINE void writer_close(const ring_word *record)
{
    if (LIKELY((uintptr_t)record - (uintptr_t)writer.chunk < sizeof *writer.chunk))
        writer.open_calls--;
    else if (writer.calls)
        chunk_close_call(record);
}

/* RECORD is of a timed call, or NULL. */
static ALWAYS_INLINE uint64_t writer_read_start(const ring_word *record)
{
    return record ? atomic_load_explicit(&record[RECORD_START], memory_order_relaxed) : 0;
}

/* After a success. TOTAL is the device memory that is allocated now. */
static ALWAYS_INLINE void writer_close_pool_call(ring_word *record, struct record_shape shape,
                                                 union record_status status, uint64_t total)
{
    status.flags |= RECORD_HAS_TOTAL;
    PUT(&record[shape_args_end(shape)], total);
    PUT(&record[RECORD_STATUS], status.word);
    writer_close(record);
}

/* For a call that has succeeded at its one attempt, untouched. */
static ALWAYS_INLINE union record_status writer_succeed(ring_word *record, const uint64_t *args,
                                                        struct record_shape shape)
{
    return (union record_status){.outputs = writer_put_results(record, args, shape, true),
                                 .flags = RECORD_RETURNED};
}
