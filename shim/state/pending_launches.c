/* Reads the work back out of the ring, so that a launch pays nothing for being remembered. The
 * calls are taken newest first: a synchronization finishes its stream, a finished wait finishes its
 * event, and a finished event the stream that recorded it. */
#include "state/pending_launches.h"

#include "api/args.h"
#include "api/traits.h"
#include "format/record.h"
#include "state/contexts.h"
#include "util/hash.h"
#include "util/sort.h"

#include <stdlib.h>

#define ORDERS_WORK                                                                                \
    (TRAIT_LAUNCHES | TRAIT_COPIES | TRAIT_SYNCHRONIZES | TRAIT_POLLS | TRAIT_RECORDS_EVENT |      \
     TRAIT_ENDS_CONTEXT)

/* Room for the calls that other threads make between counting and collecting. */
#define SPARE_STEPS 1024

struct step {
    struct pending_work pending;
    uint64_t end;
    uint64_t context; /* the current one, or a number that stands for it where that is not known */
    uint64_t stream;  /* differs for the default streams of each context and thread */
    uint64_t event;
};

/* By a thread, a context, a stream or an event. Their keys are mixed, so they do not meet. */
struct fact {
    uint64_t key;
    uint64_t value;
    UT_hash_handle hh;
};

enum subject { OF_THREAD = 1, OF_OUTER_CONTEXT, OF_CONTEXT, OF_STREAM, OF_EVENT };

struct search {
    const struct ring *ring;
    struct fact *facts;
    uint64_t lost; /* takes the value of a fact for which there is no memory */
    bool has_one_context;
    struct step *steps;
    size_t count;
    size_t capacity;
};

static uint64_t mix(uint64_t a, uint64_t b)
{
    return (a ^ a >> 29) * UINT64_C(0x9e3779b97f4a7c15) + b * UINT64_C(0xbf58476d1ce4e5b9);
}

/* Starts as 0. */
static uint64_t *fact_of(struct search *search, enum subject subject, uint64_t name)
{
    uint64_t key = mix(name, subject);
    struct fact *fact;
    HASH_FIND(hh, search->facts, &key, sizeof key, fact);
    if (!fact && (fact = calloc(1, sizeof *fact))) {
        fact->key = key;
        HASH_ADD(hh, search->facts, key, sizeof key, fact);
        if (!HASH_WAS_ADDED(fact)) {
            free(fact);
            fact = NULL;
        }
    }
    search->lost = 0;
    return fact ? &fact->value : &search->lost;
}

/* A record has the start of a launch's configuration itself, where the call had a pointer. */
static CUstream read_stream(const struct record *record)
{
    const uint64_t *words = record->words + record_args_start(record->info);
    struct arguments call = arguments_copy(record->head.function, words);
    CUlaunchConfig config = {0};
    if (ARG(&call, any, config)) {
        memcpy(&config, words + record->info->param_count, LAUNCH_CONFIG_WORDS * sizeof *words);
        SET_ARG(&call, any, config, &config);
    }
    return args_stream(call.function, call.args);
}

/* Of a thread's stack of contexts, only the top two are followed. */
static void follow_context(struct search *search, const struct record *record,
                           struct call_words call)
{
    enum family family = record->info->family;
    bool creates = function_has(call.function, TRAIT_MAKES_CONTEXT) &&
                   !function_has(call.function, TRAIT_PRIMARY_CONTEXT);
    if (!creates && family != FAMILY_cuCtxSetCurrent && family != FAMILY_cuCtxPushCurrent &&
        family != FAMILY_cuCtxPopCurrent && family != FAMILY_cuCtxDestroy)
        return;
    uint64_t *current = fact_of(search, OF_THREAD, record->head.tid);
    uint64_t *outer = fact_of(search, OF_OUTER_CONTEXT, record->head.tid);
    uint64_t unknown = mix(record->head.tid, record->words[RECORD_START]);
    uint64_t named = creates ? call.args[PARAM_INDEX(call.function, any, result)]
                             : (uintptr_t)ARG(&call, any, context);
    if (family == FAMILY_cuCtxPopCurrent || family == FAMILY_cuCtxDestroy) {
        *current = family == FAMILY_cuCtxPopCurrent ? *outer : unknown;
        *outer = ~unknown;
        return;
    }
    if (family != FAMILY_cuCtxSetCurrent)
        *outer = *current;
    *current = named;
}

static struct step make_step(struct search *search, const struct record *record,
                             struct call_words call)
{
    CUstream stream = read_stream(record);
    uint64_t context = (uintptr_t)ARG(&call, any, context);
    context = context ? context : *fact_of(search, OF_THREAD, record->head.tid);
    context = search->has_one_context ? 0 : context ? context : record->head.tid;
    bool is_in_flight = !(record->status.flags & RECORD_RETURNED);
    struct work work = {.kernel = record_kernel(record),
                        .stream = (uintptr_t)stream,
                        .start = record->words[RECORD_START],
                        .count = 1,
                        .function = record->head.function,
                        .stack = record->stack};
    return (struct step){.pending = {work, ARG(&call, any, executable), is_in_flight},
                         .end = is_in_flight ? UINT64_MAX : record->words[RECORD_END],
                         .context = context,
                         .stream = stream == CU_STREAM_LEGACY       ? mix(context, 0)
                                   : stream == CU_STREAM_PER_THREAD ? mix(context, record->head.tid)
                                                                    : (uintptr_t)stream,
                         .event = (uintptr_t)ARG(&call, any, event)};
}

static void take_record(struct search *search, const struct record *record)
{
    struct call_words call = {record->head.function,
                              record->words + record_args_start(record->info)};
    bool has_returned = record->status.flags & RECORD_RETURNED;
    if (record->head.function == MARK_FUNCTION || record->status.result != CUDA_SUCCESS ||
        record->status.flags & RECORD_CAPTURED ||
        (!has_returned && !function_has(call.function, TRAIT_LAUNCHES)))
        return;
    bool matters = function_has(call.function, ORDERS_WORK) ||
                   record->info->family == FAMILY_cuStreamWaitEvent ||
                   record->info->family == FAMILY_cuStreamDestroy ||
                   record->info->family == FAMILY_cuEventDestroy;
    if (matters && search->count < search->capacity)
        search->steps[search->count] = make_step(search, record, call);
    search->count += matters;
    if (search->steps)
        follow_context(search, record, call);
}

/* In each thread's order. Returns the start of the newest lap's first timed call if there has been
 * an earlier lap, and otherwise 0. */
static uint64_t take_records(struct search *search, const struct keyed *chunks, size_t count)
{
    uint64_t lap_start = saturating_sub(chunks[count - 1].key, search->ring->chunk_count);
    uint64_t horizon = 0;
    struct record record;
    for (size_t i = 0; i < count; i++) {
        for (struct chunk_walk walk = chunk_walk_begin(chunks[i].item, chunks[i].key);
             chunk_walk_next(&walk, search->ring, &record);) {
            if (lap_start > 0 && chunks[i].key > lap_start && horizon == 0 &&
                record.info->flags & FUNCTION_TIMED)
                horizon = record.words[RECORD_START];
            take_record(search, &record);
        }
    }
    return horizon;
}

static bool has_finished(struct search *search, const struct step *step)
{
    bool has_stream = !function_has(step->pending.work.function, TRAIT_ANY_STREAM);
    /* A copy or a graph may go to a stream of another context than the current one. */
    bool is_in_context = search->has_one_context || step->pending.work.kernel ||
                         step->pending.work.stream <= (uintptr_t)CU_STREAM_PER_THREAD;
    return (is_in_context && step->end <= *fact_of(search, OF_CONTEXT, step->context)) ||
           (has_stream && step->end <= *fact_of(search, OF_STREAM, step->stream));
}

/* All work whose call had returned when STEP began. */
static void finish(struct search *search, const struct step *step, bool is_whole_context)
{
    uint64_t *until = is_whole_context ? fact_of(search, OF_CONTEXT, step->context)
                                       : fact_of(search, OF_STREAM, step->stream);
    *until = greatest(*until, step->pending.work.start);
}

static void learn_from(struct search *search, const struct step *step)
{
    enum function function = step->pending.work.function;
    enum family family = function_table[function].family;
    bool is_whole_context = function_has(function, TRAIT_WHOLE_CONTEXT);
    if (family == FAMILY_cuStreamDestroy) {
        *fact_of(search, OF_STREAM, step->stream) = 0; /* its handle came back for another */
    } else if (family == FAMILY_cuEventDestroy) {
        *fact_of(search, OF_EVENT, step->event) = 0;
    } else if (family == FAMILY_cuCtxDestroy ||
               (family == FAMILY_cuDevicePrimaryCtxReset && search->has_one_context)) {
        finish(search, step, true);
    } else if (function_has(function, TRAIT_RECORDS_EVENT)) {
        uint64_t *complete_at = fact_of(search, OF_EVENT, step->event);
        if (step->end <= *complete_at &&
            (is_whole_context || PARAM_INDEX(function, any, stream) >= 0))
            finish(search, step, is_whole_context);
        *complete_at = 0;
    } else if (step->event) {
        if (family != FAMILY_cuStreamWaitEvent || has_finished(search, step))
            *fact_of(search, OF_EVENT, step->event) = step->pending.work.start;
    } else if (function_has(function, TRAIT_SYNCHRONIZES | TRAIT_POLLS)) {
        finish(search, step, is_whole_context);
    }
}

/* Fills ITEMS from their end, and returns how many. */
static size_t find_unfinished(struct search *search, const struct keyed *order, bool launches_block,
                              struct pending_work *items)
{
    size_t count = 0;
    for (size_t i = search->count; i-- > 0;) {
        const struct step *step = order[i].item;
        enum function function = step->pending.work.function;
        bool has_blocked =
            launches_block && step->pending.work.kernel && !step->pending.is_in_flight;
        if (has_blocked)
            finish(search, step, false);
        else if (!function_has(function, TRAIT_LAUNCHES | TRAIT_COPIES) ||
                 function_has(function, TRAIT_SYNCHRONIZES))
            learn_from(search, step);
        else if (!has_finished(search, step))
            items[search->count - ++count] = step->pending;
    }
    return count;
}

static size_t list_chunks(const struct ring *ring, struct keyed *chunks)
{
    size_t count = 0;
    for (size_t i = 0; i < ring->used_chunks; i++)
        if ((chunks[count] = (struct keyed){ring->chunks[i].sequence, &ring->chunks[i]}).key != 0)
            count++;
    sort_keyed(chunks, count);
    return count;
}

static bool search_chunks(struct search *search, const struct keyed *chunks, size_t chunk_count,
                          bool launches_block, struct pending *pending)
{
    take_records(search, chunks, chunk_count);
    size_t capacity = search->count + SPARE_STEPS;
    struct step *steps = malloc(capacity * sizeof *steps);
    struct keyed *order = malloc(capacity * sizeof *order);
    struct pending_work *items = steps && order ? malloc(capacity * sizeof *items) : NULL;
    if (items) {
        search->steps = steps;
        search->capacity = capacity;
        search->count = 0;
        uint64_t horizon = take_records(search, chunks, chunk_count);
        search->count = least(search->count, capacity);
        for (size_t i = 0; i < search->count; i++)
            order[i] = (struct keyed){steps[i].pending.work.start, &steps[i]};
        sort_keyed(order, search->count);
        pending->count = find_unfinished(search, order, launches_block, items);
        pending->items =
            memmove(items, items + search->count - pending->count, pending->count * sizeof *items);
        pending->may_lack_older = !launches_block && horizon > *fact_of(search, OF_CONTEXT, 0);
    }
    free(steps);
    free(order);
    return items != NULL;
}

bool pending_launches_find(const struct ring *ring, bool launches_block, struct pending *pending)
{
    *pending = (struct pending){0};
    struct search search = {.ring = ring, .has_one_context = !contexts_have_been_several};
    struct keyed *chunks = malloc(ring->chunk_count * sizeof *chunks);
    size_t count = chunks ? list_chunks(ring, chunks) : 0;
    bool is_found = count > 0 && search_chunks(&search, chunks, count, launches_block, pending);
    free(chunks);
    struct fact *fact = search.facts;
    HASH_CLEAR(hh, search.facts);
    for (struct fact *next; fact; fact = next) {
        next = fact->hh.next;
        free(fact);
    }
    return is_found;
}

uint64_t pending_launches_count_since(const struct ring *ring, uint64_t ticks)
{
    uint64_t count = 0;
    struct record record;
    for (const struct ring_chunk *chunk = ring->chunks; chunk < ring->chunks + ring->used_chunks;
         chunk++)
        for (struct chunk_walk walk = chunk_walk_begin(chunk, chunk->sequence);
             chunk_walk_next(&walk, ring, &record);)
            count +=
                record.head.function != MARK_FUNCTION &&
                function_has(record.head.function, TRAIT_LAUNCHES) &&
                (record.status.flags & (RECORD_RETURNED | RECORD_CAPTURED)) == RECORD_RETURNED &&
                record.status.result == CUDA_SUCCESS && record.words[RECORD_START] > ticks;
    return count;
}
