/* Streams, and the events that say how far each has come. */
#include "fix/pool/lanes.h"

#include "state/activity.h"

#include <stdlib.h>

pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;

static struct lane *lanes_by_key;
static struct lane *all_lanes; /* retired ones too */
static unsigned sweep_at;
static uint64_t last_free;

static struct {
    struct lane_key first;
    bool has_several;
} company[MOST_DEVICES];

CUresult target_describe(struct target *target, CUstream stream)
{
    *target = (struct target){.key.identity = stream_identity(stream), .stream = stream};
    CUstreamCaptureStatus status;
    CUresult result = PROBE(cuStreamIsCapturing, stream, &status);
    if (result != CUDA_SUCCESS)
        return result;
    target->is_capturing = status != CU_STREAM_CAPTURE_STATUS_NONE;
    if (stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD) {
        PROBE(cuCtxGetCurrent, &target->key.default_of);
        if (!target->key.default_of)
            return CUDA_ERROR_INVALID_CONTEXT;
    }
    return status == CU_STREAM_CAPTURE_STATUS_INVALIDATED ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
                                                          : CUDA_SUCCESS;
}

struct lane *lane_find(const struct target *target)
{
    struct lane *lane;
    HASH_FIND(hh, lanes_by_key, &target->key, sizeof target->key, lane);
    return lane;
}

static void unlist(struct lane *lane)
{
    if (!lane->is_retired)
        HASH_DEL(lanes_by_key, lane);
    lane->is_retired = true;
}

static void destroy_lane(struct lane *lane)
{
    unlist(lane);
    if (!lane->closing) {
        for (unsigned i = 0; i < lane->fence_count; i++)
            PROBE(cuEventDestroy_v2, lane->fences[i].event);
        for (unsigned i = 0; i < lane->spare_count; i++)
            PROBE(cuEventDestroy_v2, lane->spare_events[i]);
    }
    DL_DELETE2(all_lanes, lane, previous, next);
    free(lane);
}

/* Nothing tells us when a thread's own stream ends. A lane that no block waits on knows nothing. */
static void sweep_unused(void)
{
    if (HASH_COUNT(lanes_by_key) < sweep_at)
        return;
    struct lane *lane;
    struct lane *next;
    DL_FOREACH_SAFE (all_lanes, lane, next)
        if (lane->users == 0)
            destroy_lane(lane);
    sweep_at = 2 * HASH_COUNT(lanes_by_key) + 64;
}

static CUresult create_lane(const struct target *target, struct lane **created)
{
    CUcontext context = target->key.default_of;
    CUresult result = context ? CUDA_SUCCESS : PROBE(cuStreamGetCtx, target->stream, &context);
    if (result != CUDA_SUCCESS)
        return result;
    bool has_switched = context_enter(context);
    int device = current_device();
    context_leave(has_switched);
    if (!is_known_device(device))
        return CUDA_ERROR_INVALID_CONTEXT;

    sweep_unused();
    struct lane *lane = malloc(sizeof *lane);
    if (!lane)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *lane = (struct lane){
        .key = target->key, .stream = target->stream, .context = context, .device = device};
    HASH_ADD(hh, lanes_by_key, key, sizeof lane->key, lane);
    if (!HASH_WAS_ADDED(lane)) {
        free(lane);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    DL_APPEND2(all_lanes, lane, previous, next);
    if (company[device].first.identity == 0)
        company[device].first = lane->key;
    company[device].has_several |=
        memcmp(&company[device].first, &lane->key, sizeof lane->key) != 0;
    *created = lane;
    return CUDA_SUCCESS;
}

CUresult lane_open(const struct target *target, struct lane **lane)
{
    *lane = lane_find(target);
    CUresult result = LIKELY(*lane) ? CUDA_SUCCESS : create_lane(target, lane);
    if (result == CUDA_SUCCESS)
        (*lane)->users++;
    return result;
}

void lane_drop(struct lane *lane)
{
    if (lane && --lane->users == 0 && lane->is_retired)
        destroy_lane(lane);
}

uint64_t lanes_last_free(void)
{
    return last_free;
}

uint64_t lane_number_free(struct lane *lane)
{
    return lane->last_free = ++last_free;
}

bool lane_has_company(const struct lane *lane)
{
    return company[lane->device].has_several;
}

/* One too many is left to its context: a thread that is giving a block back may be waiting on it.
 */
static void keep_spare(struct lane *lane, CUevent event)
{
    if (lane->spare_count < COUNT_OF(lane->spare_events))
        lane->spare_events[lane->spare_count++] = event;
}

static CUresult create_event(CUcontext context, CUevent *event)
{
    bool has_switched = context_enter(context);
    CUresult result = DRIVER(cuEventCreate, event, CU_EVENT_DISABLE_TIMING);
    context_leave(has_switched);
    return result;
}

CUresult lane_fence(struct lane *lane)
{
    struct fence fence = {lane->last_free,
                          lane->spare_count > 0 ? lane->spare_events[--lane->spare_count] : NULL};
    CUcontext context = lane->context;
    /* Recording waits when the stream's queue is full, perhaps for a thread that needs the pool. */
    pthread_mutex_unlock(&pool_lock);
    CUresult result = fence.event ? CUDA_SUCCESS : create_event(context, &fence.event);
    if (result == CUDA_SUCCESS)
        result = DRIVER(cuEventRecord, fence.event, lane->stream);
    pthread_mutex_lock(&pool_lock);

    if (!fence.event || !lane->context)
        return result;
    if (result != CUDA_SUCCESS || fence.number <= lane->last_fenced) {
        keep_spare(lane, fence.event);
        return result;
    }
    /* When full, the newest makes way: the old ones are what lets a stream that is far behind the
     * host show progress. */
    if (lane->fence_count == MOST_FENCES)
        keep_spare(lane, lane->fences[--lane->fence_count].event);
    lane->fences[lane->fence_count++] = fence;
    lane->last_fenced = fence.number;
    return CUDA_SUCCESS;
}

void lane_note_passed(struct lane *lane, uint64_t number)
{
    lane->passed = greatest(lane->passed, number);
    unsigned done = 0;
    while (done < lane->fence_count && lane->fences[done].number <= lane->passed)
        keep_spare(lane, lane->fences[done++].event);
    lane->fence_count -= done;
    memmove(lane->fences, lane->fences + done, lane->fence_count * sizeof *lane->fences);
}

static const struct fence *find_fence(const struct lane *lane, uint64_t number)
{
    for (unsigned i = 0; i < lane->fence_count && !lane->closing; i++)
        if (lane->fences[i].number >= number)
            return &lane->fences[i];
    return NULL;
}

static bool ask_fence(struct lane *lane, const struct fence *fence)
{
    CUstreamCaptureMode mode = capture_mode_relax();
    bool is_complete = PROBE(cuEventQuery, fence->event) == CUDA_SUCCESS;
    capture_mode_restore(mode);
    if (is_complete)
        lane_note_passed(lane, fence->number);
    return is_complete;
}

bool lane_has_passed(struct lane *lane, uint64_t number, bool may_query)
{
    if (!lane || number <= lane->passed)
        return true;
    const struct fence *fence = may_query ? find_fence(lane, number) : NULL;
    if (!fence || ask_fence(lane, fence))
        return fence != NULL;
    /* Clear out an old one, so that there is room to mark later frees. */
    if (lane->fence_count == MOST_FENCES && fence != lane->fences)
        ask_fence(lane, lane->fences);
    return false;
}

CUevent lane_event_behind(const struct lane *lane, uint64_t number)
{
    const struct fence *fence = find_fence(lane, number);
    return fence ? fence->event : NULL;
}

void lanes_note_context_passed(CUcontext context, uint64_t number)
{
    struct lane *lane;
    DL_FOREACH (all_lanes, lane)
        if (lane->context == context)
            lane_note_passed(lane, number);
}

void lane_retire(struct lane *lane, bool is_capturing)
{
    lane->users++;
    if (!is_capturing && lane->last_free > greatest(lane->last_fenced, lane->passed))
        lane_fence(lane);
    unlist(lane);
    lane_drop(lane);
}

void lanes_begin_closing(CUcontext context)
{
    struct lane *lane;
    DL_FOREACH (all_lanes, lane)
        lane->closing += lane->context == context;
}

/* A context's work has ended with it, and its events and streams are gone. */
void lanes_end_closing(CUcontext context, bool has_ended)
{
    struct lane *lane;
    struct lane *next;
    DL_FOREACH_SAFE (all_lanes, lane, next) {
        if (lane->context != context)
            continue;
        lane->closing -= lane->closing > 0;
        if (!has_ended)
            continue;
        lane->context = NULL;
        lane->fence_count = lane->spare_count = 0;
        lane->passed = UINT64_MAX;
        unlist(lane);
        if (lane->users == 0)
            destroy_lane(lane);
    }
}

void lanes_reset_in_child(void)
{
    pthread_mutex_init(&pool_lock, NULL);
    lanes_by_key = all_lanes = NULL;
    memset(company, 0, sizeof company);
}
