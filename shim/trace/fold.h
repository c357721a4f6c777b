/* Counts a repeated getter or poll in an earlier record of its chunk, so that it takes no room. */
#pragma once

#include "trace/writer_inline.h"

/* Whether the records from FIRST up to END are only getters and polls. */
bool writer_has_only_asked(const ring_word *first, const ring_word *end);

#define GET(word) atomic_load_explicit(word, memory_order_relaxed)

static ALWAYS_INLINE unsigned writer_find_fold_slot(const ring_word *record,
                                                    struct record_shape shape)
{
    if (shape.fold_slot < SHARED_FOLD_SLOT)
        return shape.fold_slot;
    uint64_t hash = GET(&record[RECORD_HEAD]);
    for (unsigned i = shape_args_start(shape); i < shape_args_end(shape); i++)
        hash = (hash ^ GET(&record[i])) * UINT64_C(0x9e3779b97f4a7c15);
    return SHARED_FOLD_SLOT + (unsigned)(hash >> (64 - SHARED_FOLD_SLOT_BITS));
}

/* A loop may poll this many streams or events in turn. The first is followed for all. */
#define MOST_POLLED_IN_TURN 64

static ALWAYS_INLINE void writer_note_poll(ring_word *record, struct record_shape shape,
                                           CUresult result)
{
    uint64_t polled = GET(&record[shape_args_start(shape)]);
    bool is_waiting = result == CUDA_ERROR_NOT_READY;
    if (is_waiting && (writer.polled_since == 0 || ++writer.other_polls > MOST_POLLED_IN_TURN)) {
        writer.polled = polled;
        writer.polled_since = GET(&record[RECORD_START]);
    }
    bool is_followed = polled == writer.polled;
    if (is_followed) {
        writer.other_polls = 0;
        writer.polled_since = is_waiting ? writer.polled_since : 0;
    }
    PUT(&record[shape_args_end(shape) + POLL_SINCE], is_followed ? writer.polled_since : 0);
}

/* Counts a call that is about to get STATUS in an equal record of the same chunk, and takes its own
 * back. False if there is none. A poll is not folded across other calls, which it may be about. */
static ALWAYS_INLINE bool writer_fold(const ring_word *record, struct record_shape shape,
                                      union record_status status)
{
    if (!shape.fold_slot || GET(&chunks_folding) != FOLDING_ON)
        return false;
    uint32_t at = writer.used - shape_size(shape);
    if (UNLIKELY((uintptr_t)record - (uintptr_t)writer.chunk !=
                 offsetof(struct ring_chunk, words) + at * sizeof *record))
        return false;
    uint16_t *slot = &writer.foldable[writer_find_fold_slot(record, shape)];
    ring_word *earlier = &writer.chunk->words[least(*slot, at)];
    union record_detail detail = {GET(&earlier[RECORD_DETAIL])};
    uint64_t difference = (GET(&earlier[RECORD_HEAD]) ^ GET(&record[RECORD_HEAD])) |
                          (GET(&earlier[RECORD_STATUS]) ^ status.word) |
                          (uint32_t)(detail.word ^ GET(&record[RECORD_DETAIL]));
#pragma GCC unroll 16
    for (unsigned i = shape_args_start(shape); i < shape_args_end(shape); i++)
        difference |= GET(&earlier[i]) ^ GET(&record[i]);
    if (UNLIKELY(difference || ++detail.number == 0) ||
        (shape.flags & FUNCTION_POLLS && !writer_has_only_asked(earlier, record))) {
        *slot = (uint16_t)at;
        return false;
    }
    if (shape.flags & FUNCTION_POLLS)
        PUT(&earlier[shape_args_end(shape) + POLL_LATEST], GET(&record[RECORD_END]));
    PUT(&writer.chunk->used, writer.used = at);
    PUT(&earlier[RECORD_DETAIL], detail.word);
    writer.open_calls--;
    return true;
}

/* An untimed getter is too quick to write a record only to take it back. This finds a plain success
 * with the same inputs beforehand, and marks it as being repeated. NULL if there is none. */
static ALWAYS_INLINE ring_word *writer_begin_repeat(enum function function, const uint64_t *args,
                                                    struct record_shape shape)
{
    uint64_t at = writer.foldable[shape.fold_slot];
    if (at + shape_size(shape) > writer.used || GET(&chunks_folding) != FOLDING_ON)
        return NULL;
    ring_word *earlier = &writer.chunk->words[at];
    union record_status plain = {.outputs = shape.outputs, .flags = RECORD_RETURNED};
    uint64_t difference =
        (GET(&earlier[RECORD_HEAD]) ^ writer_make_head(function, shape_size(shape))) |
        (GET(&earlier[RECORD_STATUS]) ^ plain.word);
#pragma GCC unroll 16
    for (unsigned i = 0; i < shape.param_count; i++)
        difference |= shape.outputs >> i & 1 ? !args[i] : GET(&earlier[RECORD_START + i]) ^ args[i];
    if (UNLIKELY(difference))
        return NULL;
    PUT(&writer.chunk->used, (at + 1) << 32 | writer.used);
    return earlier;
}

/* False if the call has another answer, or a signal handler has changed the chunk meanwhile. It
 * then needs a record. */
static ALWAYS_INLINE bool writer_end_repeat(ring_word *earlier, const uint64_t *args,
                                            struct record_shape shape, CUresult result)
{
    if (UNLIKELY((uintptr_t)earlier - (uintptr_t)writer.chunk >= sizeof *writer.chunk))
        return false;
    PUT(&writer.chunk->used, writer.used);
    if (UNLIKELY(result != CUDA_SUCCESS))
        return false;
    uint64_t difference = 0;
#pragma GCC unroll 16
    for (unsigned i = 0; i < shape.param_count; i++)
        if (shape.outputs >> i & 1)
            difference |= GET(&earlier[RECORD_START + i]) ^
                          word_read(args[i], shape.wide_outputs >> i & 1 ? 8 : 4);
    uint64_t detail;
    if (UNLIKELY(difference) ||
        __builtin_add_overflow(GET(&earlier[RECORD_DETAIL]),
                               (union record_detail){.number = 1}.word, &detail))
        return false;
    PUT(&earlier[RECORD_DETAIL], detail);
    return true;
}

static ALWAYS_INLINE void writer_fold_or_close(ring_word *record, struct record_shape shape,
                                               union record_status status)
{
    if (shape.flags & FUNCTION_POLLS)
        writer_note_poll(record, shape, CUDA_SUCCESS);
    if (writer_fold(record, shape, status))
        return;
    PUT(&record[RECORD_STATUS], status.word);
    writer_close(record);
}
