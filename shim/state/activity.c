/* Tracks the one stream that has work, if it is only one. */
#include "state/activity.h"

#include "state/contexts.h"

struct activity activity;
static _Atomic uint64_t launches_during_waits;
static THREAD_LOCAL uint64_t launches_before_wait;

uint64_t stream_identity(CUstream stream)
{
    static _Atomic uint64_t threads;
    static THREAD_LOCAL uint64_t own;
    if (stream != CU_STREAM_PER_THREAD)
        return (uintptr_t)stream;
    if (!own)
        own = ++threads | UINT64_C(1) << 62;
    return own;
}

void activity_note_change(CUstream stream)
{
    uint64_t identity = stream_identity(stream);
    uint64_t busy = activity.busy_stream;
    if (busy != identity && busy != SEVERAL_STREAMS &&
        (busy != NO_STREAM ||
         !atomic_compare_exchange_strong(&activity.busy_stream, &busy, identity)))
        activity.busy_stream = SEVERAL_STREAMS;
    if (activity.waiters > 0)
        launches_during_waits++;
}

void activity_begin_wait(void)
{
    activity.waiters++;
    launches_before_wait = launches_during_waits;
}

bool activity_end_wait(CUstream stream, bool has_succeeded)
{
    uint64_t busy = activity.busy_stream;
    bool is_alone = context_count() <= 1;
    bool is_idle =
        has_succeeded && launches_during_waits == launches_before_wait &&
        (!stream || (is_alone && (busy == NO_STREAM || busy == stream_identity(stream))));
    if (is_idle && is_alone) {
        activity.busy_stream = NO_STREAM;
        if (launches_during_waits != launches_before_wait)
            activity.busy_stream = SEVERAL_STREAMS;
    }
    activity.waiters--;
    return is_idle;
}
