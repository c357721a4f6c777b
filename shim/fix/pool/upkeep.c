/* Learns from the program's synchronizations, follows the end of streams and contexts, and gives
 * idle blocks back when that costs nothing or nothing else is left. */
#include "fix/pool/calls.h"
#include "fix/pool/graphs.h"
#include "fix/pool/notices.h"
#include "state/activity.h"
#include "state/contexts.h"

/* From a call's first hook to its last. */
static THREAD_LOCAL struct {
    bool is_waiting;
    uint64_t last_free;
    CUcontext closing;
} pending;

/* With the lock held, which giving back lets go of: so each pool is held, and the walk starts again
 * when its place in the list is lost. Returns how many blocks went back. */
static unsigned give_back_everywhere(int device, bool heeds_threshold)
{
    unsigned count = 0;
    graphs_collect();
    for (struct pool *pool = all_pools; pool;) {
        pool->users++;
        if (device < 0 || pool->device == device)
            count += blocks_give_back(pool, heeds_threshold ? pool->release_threshold : 0);
        struct pool *next = pool->is_destroyed ? all_pools : pool->next;
        pool_drop(pool);
        pool = next;
    }
    return count;
}

bool upkeep_reclaim(void)
{
    if (!pool_is_active)
        return false;
    pthread_mutex_lock(&pool_lock);
    unsigned count = give_back_everywhere(-1, false);
    pthread_mutex_unlock(&pool_lock);
    return count > 0;
}

static void retire_stream(const struct call *call)
{
    struct target target;
    if (!call->args[0])
        return;
    CUresult result = target_describe(&target, (CUstream)call->args[0]);
    pthread_mutex_lock(&pool_lock);
    struct lane *lane = target.key.default_of ? NULL : lane_find(&target);
    if (lane)
        lane_retire(lane, target.is_capturing || result != CUDA_SUCCESS);
    if (target.is_capturing)
        graphs_forget_order(target.key.identity);
    pthread_mutex_unlock(&pool_lock);
}

static bool is_synchronization(enum family family)
{
    return family == FAMILY_cuStreamSynchronize || family == FAMILY_cuCtxSynchronize;
}

void upkeep_before(struct call *call)
{
    if (!pool_is_active)
        return;
    if (call->family == FAMILY_cuStreamDestroy) {
        retire_stream(call);
        return;
    }
    pthread_mutex_lock(&pool_lock);
    if (is_synchronization(call->family)) {
        pending.is_waiting = true;
        pending.last_free = lanes_last_free();
        activity_begin_wait();
    } else if ((pending.closing = context_at_stake(call))) {
        lanes_begin_closing(pending.closing);
    }
    pthread_mutex_unlock(&pool_lock);
}

static void end_synchronization(const struct call *call)
{
    bool is_whole_context = call->family == FAMILY_cuCtxSynchronize;
    CUstream stream = is_whole_context ? NULL : function_stream(call->function, call->args);
    bool is_idle = activity_end_wait(stream, call->result == CUDA_SUCCESS);
    struct target target;
    if (call->result != CUDA_SUCCESS ||
        (stream && target_describe(&target, stream) != CUDA_SUCCESS))
        return;
    CUcontext context = NULL;
    PROBE(cuCtxGetCurrent, &context);
    if (is_whole_context && function_table[call->function].param_count > 0 && call->args[0]) {
        is_idle &= context == (CUcontext)call->args[0];
        context = (CUcontext)call->args[0];
    }
    int device = is_idle ? current_device() : -1;

    pthread_mutex_lock(&pool_lock);
    struct lane *lane = stream ? lane_find(&target) : NULL;
    if (lane)
        lane_note_passed(lane, pending.last_free);
    if (is_whole_context)
        lanes_note_context_passed(context, pending.last_free);
    if (device >= 0)
        give_back_everywhere(device, true);
    pthread_mutex_unlock(&pool_lock);
}

static void end_closing(const struct call *call, CUcontext context)
{
    uint64_t lost_bytes = 0;
    unsigned lost_count = 0;
    pthread_mutex_lock(&pool_lock);
    lanes_end_closing(context, call->ended_context != NULL);
    if (call->ended_context)
        lost_count = blocks_forget_context(context, &lost_bytes);
    pthread_mutex_unlock(&pool_lock);
    if (lost_count > 0)
        notice_lost_blocks(call, lost_count, lost_bytes);
}

void upkeep_after(struct call *call)
{
    if (pending.is_waiting && is_synchronization(call->family)) {
        pending.is_waiting = false;
        end_synchronization(call);
    } else if (pending.closing && context_at_stake(call) == pending.closing) {
        CUcontext context = pending.closing;
        pending.closing = NULL;
        end_closing(call, context);
    }
}
