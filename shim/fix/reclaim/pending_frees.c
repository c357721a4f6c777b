/* A free only notes its stream. The event is recorded after a failure, and only once the stream is
 * idle: recording waits while the stream's queue is full, and on the null stream it would make the
 * blocking streams wait for each other. */
#include "fix/reclaim/pending_frees.h"

#include "state/call_device.h"
#include "state/contexts.h"
#include "state/graph_contents.h"
#include "state/ledger.h"
#include "state/memory_status.h"
#include "util/hash.h"
#include "util/lock.h"

#include <stdatomic.h>
#include <stdlib.h>

#define MOST_DESTROYED_STREAMS 64

struct stream_key {
    CUstream handle;
    CUcontext default_of; /* for the null and per-thread streams, which each context has */
};

struct stream {
    struct stream_key key;
    CUcontext context;
    CUcontext owner; /* differs for a green context's stream */
    int device;
    uint64_t epoch;   /* of its latest pending free, or 0 */
    CUevent event;    /* behind its frees, if it has been destroyed */
    bool was_awaited; /* in vain */
    struct stream *prev, *next;
    UT_hash_handle hh;
};

/* The lock is held while asking, so that no stream ends and no capture begins meanwhile. */
static struct stream *streams; /* the living, by key */
static struct stream *pending; /* those with an epoch, oldest first, and the destroyed among them */
static atomic_uint pending_count;
static unsigned destroyed_count;
static unsigned pauses;

/* Goes up before anything that covers the frees so far, so that a later free is noted again. */
static _Atomic uint64_t epoch = 1;
static THREAD_LOCAL struct noted {
    struct stream_key key;
    uint64_t epoch;
} recently_noted[4]; /* newest first */

static struct stream_key key_of(CUstream handle)
{
    struct stream_key key = {.handle = handle};
    if (handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD)
        PROBE(cuCtxGetCurrent, &key.default_of);
    return key;
}

static struct stream *find_stream(struct stream_key key)
{
    struct stream *stream;
    HASH_FIND(hh, streams, &key, sizeof key, stream);
    return stream;
}

static struct stream *create_stream(struct stream_key key)
{
    CUcontext context = key.default_of;
    if (!context && PROBE(cuStreamGetCtx, key.handle, &context) != CUDA_SUCCESS)
        return NULL;
    struct stream *stream = malloc(sizeof *stream);
    if (!stream)
        return NULL;
    CUcontext owner = context_owner(context);
    *stream = (struct stream){
        .key = key, .context = context, .owner = owner, .device = context_device(owner)};
    HASH_ADD(hh, streams, key, sizeof key, stream);
    if (HASH_WAS_ADDED(stream))
        return stream;
    free(stream);
    return NULL;
}

static void set_pending(struct stream *stream, uint64_t new_epoch)
{
    if (new_epoch && !stream->epoch) {
        DL_APPEND(pending, stream);
        pending_count++;
    } else if (!new_epoch && stream->epoch) {
        DL_DELETE(pending, stream);
        pending_count--;
        stream->was_awaited = false;
    }
    stream->epoch = new_epoch;
}

static void note_free(struct stream_key key, uint64_t its_epoch)
{
    struct stream *stream = find_stream(key);
    if (stream || (stream = create_stream(key)))
        set_pending(stream, its_epoch);
}

/* Only its own thread can name a per-thread stream. For the others the null stream is behind it. */
static NOT_INLINED void note_first_free(struct stream_key key)
{
    lock_take(LOCK_PENDING_FREES);
    uint64_t its_epoch = epoch;
    memmove(recently_noted + 1, recently_noted, sizeof recently_noted - sizeof *recently_noted);
    recently_noted[0] = (struct noted){key, its_epoch};
    note_free(key, its_epoch);
    if (key.handle == CU_STREAM_PER_THREAD)
        note_free((struct stream_key){CU_STREAM_LEGACY, key.default_of}, its_epoch);
    lock_release(LOCK_PENDING_FREES);
}

void pending_frees_add(CUstream stream)
{
    struct stream_key key = key_of(stream);
    uint64_t now = epoch;
    for (size_t i = 0; i < COUNT_OF(recently_noted); i++) {
        const struct noted *noted = &recently_noted[i];
        if (noted->epoch == now && noted->key.handle == key.handle &&
            noted->key.default_of == key.default_of)
            return;
    }
    note_first_free(key);
}

/* The stream has no pending frees any more. A destroyed one is then forgotten. */
static void settle(struct stream *stream)
{
    set_pending(stream, 0);
    if (!stream->event)
        return;
    if (stream->owner)
        PROBE(cuEventDestroy_v2, stream->event);
    destroyed_count--;
    free(stream);
}

uint64_t pending_frees_mark(void)
{
    return pending_count > 0 ? ++epoch : 0;
}

/* A destroyed stream's event is left for a failure to find while a context may be ending. */
void pending_frees_note_synchronized(CUstream handle, CUcontext context, uint64_t mark)
{
    struct stream_key key = key_of(handle);
    if (!handle && !context)
        PROBE(cuCtxGetCurrent, &context);
    struct stream *stream;
    struct stream *next;
    lock_take(LOCK_PENDING_FREES);
    if (handle && (stream = find_stream(key)) && stream->epoch < mark)
        settle(stream);
    DL_FOREACH_SAFE (handle ? NULL : pending, stream, next)
        if (stream->context == context && stream->epoch < mark && (!stream->event || pauses == 0))
            settle(stream);
    lock_release(LOCK_PENDING_FREES);
}

static bool is_capturing(CUstream handle)
{
    CUstreamCaptureStatus status;
    return PROBE(cuStreamIsCapturing, handle, &status) != CUDA_SUCCESS ||
           status != CU_STREAM_CAPTURE_STATUS_NONE;
}

/* NULL if it cannot. The stream's context is current. */
static CUevent record_event(const struct stream *stream)
{
    CUevent event;
    bool has_switched = context_enter(stream->owner);
    CUresult result = PROBE(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
    context_leave(has_switched);
    if (result != CUDA_SUCCESS)
        return NULL;
    if (PROBE(cuEventRecord, event, stream->key.handle) == CUDA_SUCCESS)
        return event;
    PROBE(cuEventDestroy_v2, event);
    return NULL;
}

static void keep_destroyed(struct stream *stream)
{
    lock_take(LOCK_PENDING_FREES);
    struct stream *oldest = pending;
    if (destroyed_count++ >= MOST_DESTROYED_STREAMS && pauses == 0) {
        while (!oldest->event)
            oldest = oldest->next;
        settle(oldest);
    }
    set_pending(stream, epoch);
    lock_release(LOCK_PENDING_FREES);
}

void pending_frees_remove_stream(CUstream handle)
{
    lock_take(LOCK_PENDING_FREES);
    struct stream *stream = find_stream((struct stream_key){.handle = handle});
    bool was_pending = stream && stream->epoch;
    if (stream) {
        epoch++; /* The handle may come back for another stream. */
        HASH_DEL(streams, stream);
        set_pending(stream, 0);
    }
    lock_release(LOCK_PENDING_FREES);

    if (was_pending) {
        struct thread_state saved = own_calls_begin(stream->context);
        stream->event = is_capturing(handle) ? NULL : record_event(stream);
        own_calls_end(saved);
    }
    if (was_pending && stream->event)
        keep_destroyed(stream);
    else
        free(stream);
}

void pending_frees_pause(void)
{
    lock_take(LOCK_PENDING_FREES);
    pauses++;
    lock_release(LOCK_PENDING_FREES);
}

void pending_frees_resume(void)
{
    lock_take(LOCK_PENDING_FREES);
    pauses -= pauses > 0;
    lock_release(LOCK_PENDING_FREES);
}

void pending_frees_forget_context(CUcontext context)
{
    struct stream *stream;
    struct stream *next;
    lock_take(LOCK_PENDING_FREES);
    epoch++;
    HASH_ITER (hh, streams, stream, next) {
        if (stream->context == context || stream->owner == context) {
            set_pending(stream, 0);
            HASH_DEL(streams, stream); /* NOLINT: the analyzer loses track of the table */
            free(stream);
        }
    }
    DL_FOREACH_SAFE (pending, stream, next) {
        if (stream->owner == context) {
            stream->owner = NULL; /* Its event has gone with it. */
            settle(stream);
        }
    }
    lock_release(LOCK_PENDING_FREES);
}

/* An event on an idle stream still takes a moment, unless another thread has just given it work. */
static bool completes_soon(CUevent event)
{
    uint64_t deadline_ns = monotonic_ns() + MILLISECOND;
    CUresult result;
    do
        result = PROBE(cuEventQuery, event);
    while (result == CUDA_ERROR_NOT_READY && monotonic_ns() <= deadline_ns);
    return result == CUDA_SUCCESS;
}

/* A query would ruin a capture, which any stream can join at any moment by waiting for an event. A
 * driver that is too old for captures_open to count them is asked about the stream itself. */
static bool may_be_queried(const struct stream *stream)
{
    return captures_open == 0 && !is_capturing(stream->key.handle);
}

/* Only synchronizing makes the pool let go. */
static bool synchronize_if_idle(const struct stream *stream)
{
    if (stream->event)
        return PROBE(cuEventQuery, stream->event) == CUDA_SUCCESS &&
               PROBE(cuEventSynchronize, stream->event) == CUDA_SUCCESS;
    if (!may_be_queried(stream) || PROBE(cuStreamQuery, stream->key.handle) != CUDA_SUCCESS)
        return false;
    CUevent event = record_event(stream);
    if (!event)
        return false;
    bool is_done = completes_soon(event) && PROBE(cuEventSynchronize, event) == CUDA_SUCCESS;
    PROBE(cuEventDestroy_v2, event);
    return is_done;
}

/* Frees that another thread has reclaimed since this one last asked count too. */
bool pending_frees_reclaim(const struct call *call)
{
    static _Atomic uint64_t reclaims;
    static THREAD_LOCAL uint64_t last_seen;
    if ((pending_count == 0 && reclaims == last_seen) || call_memory_device(call) < 0)
        return false;
    struct stream *stream;
    struct stream *next;
    lock_take(LOCK_PENDING_FREES);
    epoch++;
    DL_FOREACH_SAFE (pauses == 0 ? pending : NULL, stream, next) {
        struct thread_state saved =
            own_calls_begin(stream->event ? stream->owner : stream->context);
        if (synchronize_if_idle(stream)) {
            reclaims++;
            settle(stream);
        }
        own_calls_end(saved);
    }
    bool has_reclaimed = reclaims != last_seen;
    last_seen = reclaims;
    lock_release(LOCK_PENDING_FREES);
    return has_reclaimed;
}

/* A capture does not end while its own thread waits. */
static bool may_be_awaited(const struct stream *stream)
{
    if (stream->was_awaited || stream->event || pauses > 0)
        return !stream->was_awaited;
    bool has_switched = context_enter(stream->context);
    bool is_running = may_be_queried(stream);
    context_leave(has_switched);
    return is_running;
}

/* All that the frees can give is what the driver's pools keep beyond their live allocations. */
static bool pools_keep_enough(const struct call *call)
{
    struct card card;
    return !card_read(call, &card) ||
           call_request_size(call) <=
               saturating_sub(card.free + card.own, ledger_held(card.device));
}

static bool would_fit_after_frees(const struct call *call, int device)
{
    size_t total;
    struct address_shortage shortage;
    return PROBE(cuDeviceTotalMem_v2, &total, device) == CUDA_SUCCESS &&
           call_request_size(call) < saturating_sub(total, ledger_held(device)) &&
           pools_keep_enough(call) && !address_shortage_find(call, &shortage);
}

bool pending_frees_could_help(const struct call *call)
{
    int device = pending_count > 0 ? call_memory_device(call) : -1;
    if (device < 0)
        return false;
    lock_take(LOCK_PENDING_FREES);
    const struct stream *stream = pending;
    while (stream && (stream->device != device || !may_be_awaited(stream)))
        stream = stream->next;
    lock_release(LOCK_PENDING_FREES);
    return stream && would_fit_after_frees(call, device);
}

void pending_frees_note_vain_wait(const struct call *call)
{
    int device = call_device(call);
    lock_take(LOCK_PENDING_FREES);
    for (struct stream *stream = pending; stream; stream = stream->next)
        stream->was_awaited |= stream->device == device;
    lock_release(LOCK_PENDING_FREES);
}

void pending_frees_reset_in_child(void)
{
    HASH_ABANDON(streams);
    LIST_ABANDON(pending);
    pending_count = 0;
    destroyed_count = pauses = 0;
    epoch++;
}
