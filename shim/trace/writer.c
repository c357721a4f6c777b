/* Each thread's place in the ring, and the words of a record. */
#include "trace/writer.h"

#include "config/settings.h"
#include "format/record.h"
#include "state/ledger.h"
#include "state/memory_history.h"
#include "trace/fold.h"
#include "trace/names.h"
#include "trace/ring_file.h"
#include "trace/trace_file.h"
#include "trace/trailer.h"
#include "util/lock.h"
#include "util/stderr.h"

#include <errno.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MOST_SPARES 64
#define MOST_PINS_PER_FUNCTION 4
#define SHARED_TABLE PRIVATE_CALL_TABLES

/* A thread that found every chunk held does not search them all again at each call. */
#define CALLS_BETWEEN_SEARCHES 256

/* A chunk that fills in some microseconds: only a flood of getters does that. */
#define HURRIED_TICKS 30000

THREAD_LOCAL struct writer writer;

static struct ring *ring;
static pthread_key_t exit_key;
static bool has_exit_key;

/* What ended threads leave to new ones, so that thousands of them fill chunks as one would. */
static uint64_t taken_tables;
static struct chunk_mark spares[MOST_SPARES];
static size_t spare_count;

/* A thread keeps its chunk between calls, and may never make another. So only so many do, and the
 * rest take turns with one. */
static size_t keepers;
static _Atomic(struct ring_chunk *) shared_chunk;

static struct {
    _Atomic uint16_t last_error;
    _Atomic uint16_t pins;
} failures[FUNCTION_COUNT];

static void detach_thread(void *unused)
{
    (void)unused;
    if (!writer.calls)
        return;
    lock_take(LOCK_THREADS);
    taken_tables &= ~(UINT64_C(1) << writer.table);
    keepers -= writer.keeps_chunk;
    if (writer.chunk) {
        if (spare_count < MOST_SPARES)
            spares[spare_count++] = (struct chunk_mark){writer.chunk, writer.chunk->sequence};
        chunk_release(writer.chunk, 0);
    }
    lock_release(LOCK_THREADS);
    /* The tid stays, as the sign that a later destructor's calls are not this thread's first. */
    writer = (struct writer){.tid = writer.tid};
}

static void attach_thread(void)
{
    int saved_errno = errno;
    /* A spare may be older than this thread's own earlier chunks, which would reorder its calls. */
    bool may_inherit = writer.tid == 0;
    writer.tid = (uint32_t)syscall(SYS_gettid);
    lock_take(LOCK_THREADS);
    writer.table = (uint32_t)least((uint64_t)__builtin_ctzll(~taken_tables), SHARED_TABLE);
    taken_tables |= UINT64_C(1) << writer.table;
    ring->used_call_tables = greatest(ring->used_call_tables, writer.table + 1);
    writer.keeps_chunk = keepers < (ring->chunk_count - PINNABLE_CHUNKS) / 4;
    keepers += writer.keeps_chunk;
    while (may_inherit && writer.keeps_chunk && !writer.chunk && spare_count > 0) {
        struct chunk_mark spare = spares[--spare_count];
        if (chunk_retake(spare.chunk, spare.sequence)) {
            writer.chunk = spare.chunk;
            writer.used = (uint32_t)spare.chunk->used;
        }
    }
    lock_release(LOCK_THREADS);
    writer.calls = ring->calls + (size_t)writer.table * FUNCTION_COUNT;
    if (has_exit_key)
        pthread_setspecific(exit_key, &writer);
    errno = saved_errno;
}

bool writer_start(struct ring *new_ring)
{
    ring = new_ring;
    has_exit_key = has_exit_key || pthread_key_create(&exit_key, detach_thread) == 0;
    ring->used_call_tables = taken_tables = 0;
    spare_count = keepers = 0;
    shared_chunk = NULL;
    for (size_t i = 0; i < FUNCTION_COUNT; i++)
        failures[i].last_error = failures[i].pins = 0;
    names_start(ring);
    return chunks_start(ring);
}

void writer_reset_in_child(void)
{
    writer = (struct writer){0};
}

bool writer_has_only_asked(const ring_word *first, const ring_word *end)
{
    for (union record_head head; first < end; first += head.words) {
        head.word = GET(first);
        if (head.function >= FUNCTION_COUNT || !function_table[head.function].fold_slot)
            return false;
    }
    return true;
}

static struct ring_chunk *find_chunk(void)
{
    struct ring_chunk *chunk = writer.calls_to_drop > 0 ? NULL : chunk_take(false);
    if (!chunk)
        writer.calls_to_drop = (writer.calls_to_drop + 1) % CALLS_BETWEEN_SEARCHES;
    return chunk;
}

/* Returns the full chunk if the caller is to release it. That must wait until the next record is
 * published: a thread that stalled in between would hold none of its calls, and be lapped. */
static struct ring_chunk *change_chunk(void)
{
    trace_file_note_full_chunk();
    /* A signal handler that exits may call the driver, and must not find the chunk half changed. */
    writer.quick_limit = 0;
    writer.is_changing_chunk = true;
    atomic_signal_fence(memory_order_seq_cst);
    struct ring_chunk *full = writer.chunk;
    uint64_t now = clock_ticks();
    writer.chunk = NULL;
    if (full) {
        writer.previous = (struct chunk_mark){full, full->sequence};
        writer.chunk = chunk_take(now - writer.changed_at < HURRIED_TICKS);
    }
    if (full && !writer.chunk) {
        chunk_release(full, writer.open_calls);
        full = NULL;
    }
    if (!writer.chunk)
        writer.chunk = find_chunk();
    writer.open_calls = writer.used = 0;
    writer.changed_at = now;
    atomic_signal_fence(memory_order_seq_cst);
    writer.is_changing_chunk = false;
    clock_refine(now);
    return full;
}

/* Never one older than its last, which would reorder the thread's calls. */
static void borrow_chunk(void)
{
    struct ring_chunk *chunk = shared_chunk;
    struct chunk_mark marks[] = {{chunk, chunk ? chunk->sequence : 0}, writer.borrowed};
    for (size_t i = 0; i < COUNT_OF(marks) && !writer.chunk; i++) {
        if (marks[i].sequence != 0 && marks[i].sequence >= writer.borrowed.sequence &&
            chunk_retake(marks[i].chunk, marks[i].sequence)) {
            writer.chunk = marks[i].chunk;
            writer.used = (uint32_t)writer.chunk->used;
        }
    }
}

static void return_borrowed_chunk(void)
{
    struct ring_chunk *chunk = writer.chunk;
    if (LIKELY(writer.keeps_chunk) || !chunk || writer.open_calls > 0)
        return;
    writer.borrowed = (struct chunk_mark){chunk, chunk->sequence};
    writer.chunk = NULL;
    chunk_release(chunk, 0);
    shared_chunk = chunk;
}

/* Inline, since a shape that is returned is stored in bytes and read in words, which stalls. */
static ALWAYS_INLINE struct record_shape shape_of(enum function function)
{
    const struct function_info *info = &function_table[function];
    return (struct record_shape){
        info->param_count,  info->flags,         info->outputs,
        info->wide_outputs, info->trailer_param, info->kernel_param,
        info->fold_slot,    info->paired,        function_trailer(param_table, info)};
}

/* ROOM is for words after the TRAILER, which are left for later. */
static ALWAYS_INLINE ring_word *put_record(unsigned function, const uint64_t *args,
                                           struct record_shape shape, stack_id stack,
                                           const char *trailer, size_t trailer_size, unsigned room)
{
    unsigned size = shape_size(shape) + (unsigned)(trailer_size + 7) / 8 + room;
    if (UNLIKELY(writer.is_changing_chunk))
        return NULL;
    if (UNLIKELY(!writer.keeps_chunk && !writer.chunk))
        borrow_chunk();
    unsigned open_calls = writer.open_calls;
    struct ring_chunk *full =
        UNLIKELY(!writer.chunk || writer.used + size > CHUNK_WORDS) ? change_chunk() : NULL;
    writer.quick_limit =
        writer.chunk && writer.keeps_chunk && writer.table != SHARED_TABLE ? CHUNK_WORDS : 0;
    if (UNLIKELY(!writer.chunk))
        return NULL;
    ring_word *record = writer_begin(function, args, shape, size, stack);
    if (trailer)
        writer_put_trailer(record, shape, trailer, trailer_size);
    writer_publish(record, shape);
    if (UNLIKELY(full))
        chunk_release(full, open_calls);
    return record;
}

static size_t measure_text(const char *text)
{
    return strnlen(text, RECORD_TEXT_WORDS * sizeof(uint64_t));
}

ring_word *record_enter(enum function function, const uint64_t *args, stack_id stack)
{
    if (UNLIKELY(!writer.calls))
        attach_thread();
    if (LIKELY(writer.table != SHARED_TABLE))
        writer_count_call(function);
    else
        writer.calls[function]++;

    if (function_table[function].family == FAMILY_cuMemAllocAsync)
        return put_record(function, args, POOL_ALLOCATION, stack, NULL, 0, 1);
    if (function_table[function].family == FAMILY_cuMemFreeAsync)
        return put_record(function, args, POOL_FREE, stack, NULL, 0, 1);
    struct record_shape shape = shape_of(function);
    const char *trailer = shape.trailer_param >= 0 ? (const char *)args[shape.trailer_param] : NULL;
    size_t trailer_size = 0;
    unsigned room = function_has(function, CHANGES_MEMORY_TOTAL);
    uint64_t digest;
    if (UNLIKELY(trailer)) {
        enum param_kind kind =
            param_table[function_table[function].first_param + shape.trailer_param].kind;
        if (trailer_is_filled_later(shape.trailer))
            room += trailer_measure(function, args);
        if (kind == PARAM_TEXT) {
            trailer_size = measure_text(trailer);
        } else if (kind == PARAM_LAUNCH_CONFIG) {
            trailer_size = LAUNCH_CONFIG_WORDS * sizeof(uint64_t);
        } else if (shape.trailer == TRAILER_HANDLE) {
            digest = trailer_digest(trailer);
            trailer = (const char *)&digest;
            trailer_size = sizeof digest;
        }
    }
    return put_record(function, args, shape, stack, trailer, trailer_size, room);
}

ring_word *record_enter_late(enum function function, const uint64_t *args)
{
    return writer.calls ? put_record(function, args, shape_of(function), 0, NULL, 0, 0) : NULL;
}

void record_mark(const char *label)
{
    if (!writer.calls)
        attach_thread();
    const ring_word *record =
        put_record(MARK_FUNCTION, NULL, (struct record_shape){.flags = FUNCTION_TIMED}, 0, label,
                   measure_text(label), 0);
    if (record)
        writer_close(record);
    return_borrowed_chunk();
    memory_history_note_mark(clock_ticks(), label);
}

static bool is_first_failure(const struct call *call)
{
    CUresult error = call->result != CUDA_SUCCESS ? call->result : call->driver_result;
    return error != CUDA_SUCCESS && error != CUDA_ERROR_NOT_READY &&
           failures[call->function].pins < MOST_PINS_PER_FUNCTION &&
           atomic_exchange(&failures[call->function].last_error, (uint16_t)error) != error &&
           ++failures[call->function].pins > 0;
}

static bool is_first_answer(const struct call *call)
{
    static atomic_bool is_answered[MOST_DEVICES][256];
    if (call->function != FN_cuDeviceGetAttribute || call->result != CUDA_SUCCESS)
        return false;
    uint64_t attribute = ARG(call, cuDeviceGetAttribute, attrib);
    int device = ARG(call, cuDeviceGetAttribute, dev);
    return is_known_device(device) && attribute < COUNT_OF(is_answered[0]) &&
           !is_answered[device][attribute] && !atomic_exchange(&is_answered[device][attribute], 1);
}

/* A program may give up on reading this, with no call failing. */
static bool is_first_low_reading(const struct call *call)
{
    static atomic_flag has_been_low = ATOMIC_FLAG_INIT;
    return call->family == FAMILY_cuMemGetInfo && call->result == CUDA_SUCCESS &&
           is_low_on_memory(OUTPUT(call, cuMemGetInfo, free), OUTPUT(call, cuMemGetInfo, total)) &&
           !atomic_flag_test_and_set(&has_been_low);
}

static void pin(const ring_word *record, bool with_earlier_calls)
{
    struct ring_chunk *chunk = chunk_holding(record);
    if (chunk)
        chunk_pin(chunk);
    struct chunk_mark previous = writer.previous;
    if (with_earlier_calls && previous.chunk && chunk_retake(previous.chunk, previous.sequence)) {
        chunk_pin(previous.chunk);
        chunk_release(previous.chunk, 0);
    }
}

/* Apart, so that only a logged call needs its buffers on the stack. */
static NOT_INLINED void log_call(const ring_word *words)
{
    struct record record;
    char buffer[1024];
    struct text line = TEXT_IN(buffer);
    if (record_copy(&record, ring, words, MOST_RECORD_WORDS)) {
        record_put_call(&line, ring, &record);
        stderr_put_log_line(text_string(&line));
    }
}

void record_leave_plainly(ring_word *record, enum function function, const uint64_t *args)
{
    struct record_shape shape = shape_of(function);
    if (record) {
        if (trailer_is_filled_later(shape.trailer))
            trailer_fill(record, function, args, true);
        writer_fold_or_close(record, shape, writer_succeed(record, args, shape));
    }
    return_borrowed_chunk();
}

static NOT_INLINED void leave_any_call(ring_word *record, const struct call *call, bool is_evidence)
{
    bool has_failed = call->result != CUDA_SUCCESS;
    if (has_failed)
        ring->errors[call->function]++;
    if (!record)
        return;
    /* "Not ready" is an answer, which a polling loop gets too often to look into. */
    uint64_t nth = 0;
    if (UNLIKELY(has_failed || call->driver_result != CUDA_SUCCESS) &&
        call->result != CUDA_ERROR_NOT_READY) {
        nth = ring_count_calls(ring, call->function);
        union record_head head = {.word = record[RECORD_HEAD]};
        head.library = locks_held ? 0 : names_number_library(call->caller);
        PUT(&record[RECORD_HEAD], head.word);
    }
    union record_detail detail = {.stack = call->stack,
                                  .attempts = (uint16_t)least(call->attempts, UINT16_MAX),
                                  .number = nth <= UINT32_MAX ? (uint32_t)nth : 0};
    PUT(&record[RECORD_DETAIL], detail.word);
    union record_status status = {
        .result = (uint16_t)call->result,
        .driver_result = (uint16_t)call->driver_result,
        .outputs =
            writer_put_results(record, call->program_args, shape_of(call->function), !has_failed),
        .fix = (uint8_t)call->fix,
        .flags =
            RECORD_RETURNED | RECORD_HAS_DETAIL | (call->is_injected ? RECORD_INJECTED : 0) |
            (nth ? RECORD_HAS_NTH : 0) |
            (call->capture.id && call->family != FAMILY_cuStreamEndCapture ? RECORD_CAPTURED : 0)};
    if (trailer_is_filled_later(shape_of(call->function).trailer))
        trailer_fill(record, call->function, call->program_args, !has_failed);
    if (function_has(call->function, TRAIT_POLLS))
        writer_note_poll(record, shape_of(call->function), call->result);
    if (!nth && !is_evidence && settings.log != LOG_CALLS &&
        writer_fold(record, shape_of(call->function), status)) {
        return_borrowed_chunk();
        return;
    }
    if (function_has(call->function, CHANGES_MEMORY_TOTAL) && !has_failed) {
        PUT(&record[(union record_head){record[RECORD_HEAD]}.words - 1], ledger_allocated());
        status.flags |= RECORD_HAS_TOTAL;
    }
    PUT(&record[RECORD_STATUS], status.word);

    if (is_first_failure(call) || is_evidence)
        pin(record, true);
    else if (is_first_answer(call) || is_first_low_reading(call))
        pin(record, false);
    if (settings.log == LOG_CALLS)
        log_call(record);
    writer_close(record);
    return_borrowed_chunk();
}

static ALWAYS_INLINE void leave_pool_call(ring_word *record, const struct call *call,
                                          struct record_shape shape)
{
    union record_status status = writer_succeed(record, call->program_args, shape);
    status.fix = (uint8_t)call->fix;
    status.flags |= RECORD_HAS_DETAIL;
    union record_detail detail = {.stack = call->stack, .attempts = (uint16_t)call->attempts};
    PUT(&record[RECORD_DETAIL], detail.word);
    writer_close_pool_call(record, shape, status, ledger_allocated());
    return_borrowed_chunk();
}

void record_leave(ring_word *record, const struct call *call, bool is_evidence)
{
    bool is_plain = record && call->result == CUDA_SUCCESS && call->driver_result == CUDA_SUCCESS &&
                    !is_evidence && !call->is_injected && !call->capture.id &&
                    settings.log != LOG_CALLS;
    if (is_plain && call->family == FAMILY_cuMemAllocAsync)
        leave_pool_call(record, call, POOL_ALLOCATION);
    else if (is_plain && call->family == FAMILY_cuMemFreeAsync)
        leave_pool_call(record, call, POOL_FREE);
    else
        leave_any_call(record, call, is_evidence);
}
