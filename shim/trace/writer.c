/* Each thread's place in the ring, and the words of a record. */
#include "trace/writer.h"

#include "common/record.h"
#include "common/say.h"
#include "common/settings.h"
#include "trace/chunks.h"
#include "trace/store.h"

#include <errno.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MOST_SPARES 64
#define MOST_PINS_PER_FUNCTION 4
#define SHARED_TABLE PRIVATE_CALL_TABLES

/* Release, so that a reader who sees a word of a recycled chunk also sees its new sequence. On
 * x86-64 it is a plain store. */
#define PUT(word, value) atomic_store_explicit(word, value, memory_order_release)

struct chunk_mark {
    struct ring_chunk *chunk;
    uint64_t sequence;
};

static THREAD_LOCAL struct writer {
    ring_word *calls; /* NULL until the thread's first call */
    struct ring_chunk *chunk;
    uint32_t used; /* CHUNK_WORDS without a chunk, so that one test covers both */
    uint32_t open_calls;
    uint32_t tid;
    uint32_t table;
    struct chunk_mark previous;
} writer = {.used = CHUNK_WORDS};

static struct ring *ring;
static pthread_key_t exit_key;
static bool has_exit_key;

/* What ended threads leave to new ones, so that thousands of them fill chunks as one would. */
static pthread_mutex_t estate_lock;
static uint64_t taken_tables;
static struct chunk_mark spares[MOST_SPARES];
static size_t spare_count;

static struct {
    _Atomic uint16_t last_error;
    _Atomic uint16_t pins;
} failures[FUNCTION_COUNT];

static void detach_thread(void *unused)
{
    (void)unused;
    if (!writer.calls)
        return;
    pthread_mutex_lock(&estate_lock);
    taken_tables &= ~(UINT64_C(1) << writer.table);
    if (writer.chunk) {
        if (spare_count < MOST_SPARES)
            spares[spare_count++] = (struct chunk_mark){writer.chunk, writer.chunk->sequence};
        chunk_release(writer.chunk, 0);
    }
    pthread_mutex_unlock(&estate_lock);
    /* The tid stays, as the sign that a later destructor's calls are not this thread's first. */
    writer = (struct writer){.used = CHUNK_WORDS, .tid = writer.tid};
}

static void attach_thread(void)
{
    int saved_errno = errno;
    /* A spare may be older than this thread's own earlier chunks, which would reorder its calls. */
    bool may_inherit = writer.tid == 0;
    writer.tid = (uint32_t)syscall(SYS_gettid);
    pthread_mutex_lock(&estate_lock);
    writer.table = (uint32_t)least((uint64_t)__builtin_ctzll(~taken_tables), SHARED_TABLE);
    taken_tables |= UINT64_C(1) << writer.table;
    while (may_inherit && !writer.chunk && spare_count > 0) {
        struct chunk_mark spare = spares[--spare_count];
        if (chunk_retake(spare.chunk, spare.sequence)) {
            writer.chunk = spare.chunk;
            writer.used = (uint32_t)spare.chunk->used;
        }
    }
    pthread_mutex_unlock(&estate_lock);
    writer.calls = ring->calls + (size_t)writer.table * FUNCTION_COUNT;
    if (has_exit_key)
        pthread_setspecific(exit_key, &writer);
    errno = saved_errno;
}

bool writer_start(struct ring *new_ring)
{
    ring = new_ring;
    has_exit_key = has_exit_key || pthread_key_create(&exit_key, detach_thread) == 0;
    pthread_mutex_init(&estate_lock, NULL);
    taken_tables = 0;
    spare_count = 0;
    for (size_t i = 0; i < FUNCTION_COUNT; i++)
        failures[i].last_error = failures[i].pins = 0;
    return chunks_start(ring);
}

void writer_reset_in_child(void)
{
    writer = (struct writer){.used = CHUNK_WORDS};
}

static bool move_to_new_chunk(void)
{
    if (writer.chunk) {
        writer.previous = (struct chunk_mark){writer.chunk, writer.chunk->sequence};
        chunk_release(writer.chunk, writer.open_calls);
    }
    writer.open_calls = 0;
    writer.chunk = chunk_take();
    writer.used = writer.chunk ? 0 : CHUNK_WORDS;
    return writer.chunk != NULL;
}

static void put_text(ring_word *words, const char *text, size_t length)
{
    for (size_t at = 0; at < length; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, text + at, least(length - at, sizeof word));
        PUT(words++, word);
    }
}

ring_word *record_enter(enum function function, const uint64_t *args)
{
    if (UNLIKELY(!writer.calls))
        attach_thread();
    ring_word *calls = &writer.calls[function];
    if (LIKELY(writer.table != SHARED_TABLE))
        PUT(calls, atomic_load_explicit(calls, memory_order_relaxed) + 1);
    else
        ++*calls;

    const struct function_info *info = &function_table[function];
    unsigned args_start = record_args_start(info);
    unsigned param_count = info->param_count;
    const char *text =
        UNLIKELY(info->text_param >= 0) ? (const char *)args[info->text_param] : NULL;
    size_t text_length = text ? strnlen(text, RECORD_TEXT_WORDS * sizeof(uint64_t)) : 0;
    unsigned size = args_start + param_count + (unsigned)(text_length + 7) / 8;
    if (UNLIKELY(writer.used + size > CHUNK_WORDS) && !move_to_new_chunk())
        return NULL;

    struct ring_chunk *chunk = writer.chunk;
    ring_word *record = &chunk->words[writer.used];
    uint32_t used = writer.used += size;
    writer.open_calls++;
    union record_head head = {.function = function, .words = (uint8_t)size, .tid = writer.tid};
    PUT(&record[RECORD_HEAD], head.word);
    PUT(&record[RECORD_STATUS], 0);
    for (unsigned i = 0; i < param_count; i++)
        PUT(&record[args_start + i], args[i]);
    if (UNLIKELY(text))
        put_text(&record[args_start + param_count], text, text_length);
    if (info->flags & FUNCTION_TIMED)
        PUT(&record[RECORD_START], monotonic_ns());
    PUT(&chunk->used, used);
    return record;
}

/* Ends the clock and, after success, replaces each output's address with its value. */
static inline uint16_t put_results(ring_word *record, enum function function, const uint64_t *args,
                                   bool has_succeeded)
{
    const struct function_info *info = &function_table[function];
    if (info->flags & FUNCTION_TIMED)
        PUT(&record[RECORD_DURATION],
            monotonic_ns() - atomic_load_explicit(&record[RECORD_START], memory_order_relaxed));
    ring_word *words = record + record_args_start(info);
    unsigned written = 0;
    for (unsigned rest = has_succeeded ? info->outputs : 0; rest; rest &= rest - 1) {
        unsigned i = (unsigned)__builtin_ctz(rest);
        if (args[i]) {
            PUT(&words[i], word_read(args[i], param_table[info->first_param + i].output_size));
            written |= 1U << i;
        }
    }
    return (uint16_t)written;
}

/* A call whose callback made calls of its own may have been left behind in an earlier chunk. */
static inline void close_call(const ring_word *record)
{
    if (LIKELY((uintptr_t)record - (uintptr_t)writer.chunk < sizeof *writer.chunk))
        writer.open_calls--;
    else if (writer.calls && chunk_holding(record))
        chunk_close_call(chunk_holding(record));
}

void record_leave_plain(ring_word *record, enum function function, const uint64_t *args)
{
    if (UNLIKELY(!record))
        return;
    union record_status status = {.outputs = put_results(record, function, args, true),
                                  .flags = RECORD_RETURNED};
    PUT(&record[RECORD_STATUS], status.word);
    close_call(record);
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
    uint64_t attribute = call->args[1];
    int device = (int)call->args[2];
    return is_known_device(device) && attribute < COUNT_OF(is_answered[0]) &&
           !is_answered[device][attribute] && !atomic_exchange(&is_answered[device][attribute], 1);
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

static void log_call(const ring_word *words)
{
    struct record record;
    char buffer[1024];
    struct text line = TEXT_IN(buffer);
    if (record_copy(&record, ring, words, MOST_RECORD_WORDS)) {
        record_put_call(&line, ring, &record);
        say_lines(text_string(&line), NULL);
    }
}

void record_leave(ring_word *record, const struct call *call, bool is_evidence)
{
    bool has_failed = call->result != CUDA_SUCCESS;
    if (has_failed)
        ring->errors[call->function]++;
    if (!record)
        return;
    bool is_numbered = has_failed || call->driver_result != CUDA_SUCCESS;
    uint64_t nth = is_numbered ? ring_count_calls(ring, call->function) : 0;
    PUT(&record[RECORD_DETAIL],
        nth << ATTEMPT_BITS | least(call->attempts, (1U << ATTEMPT_BITS) - 1));
    union record_status status = {
        .result = (uint16_t)call->result,
        .driver_result = (uint16_t)call->driver_result,
        .outputs = put_results(record, call->function, call->args, !has_failed),
        .fix = (uint8_t)call->fix,
        .flags = RECORD_RETURNED | RECORD_HAS_DETAIL | (call->is_injected ? RECORD_INJECTED : 0)};
    PUT(&record[RECORD_STATUS], status.word);

    if (is_first_failure(call) || is_evidence)
        pin(record, true);
    else if (is_first_answer(call))
        pin(record, false);
    if (settings.log == LOG_CALLS)
        log_call(record);
    close_call(record);
}
