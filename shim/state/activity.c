/* Tracks the one stream that has work, if it is only one. A launch normally just reads two words.
 */
#include "state/activity.h"

#include "state/contexts.h"

#include <stdatomic.h>

#define NO_STREAM 0
#define SEVERAL_STREAMS UINT64_MAX

static _Atomic uint64_t busy_stream;
static _Atomic uint64_t launches_during_waits;
static atomic_uint waiters;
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

void activity_note(CUstream stream)
{
    uint64_t identity = stream_identity(stream);
    uint64_t busy = busy_stream;
    if (busy != identity && busy != SEVERAL_STREAMS &&
        (busy != NO_STREAM || !atomic_compare_exchange_strong(&busy_stream, &busy, identity)))
        busy_stream = SEVERAL_STREAMS;
    if (waiters > 0)
        launches_during_waits++;
}

void activity_begin_wait(void)
{
    waiters++;
    launches_before_wait = launches_during_waits;
}

bool activity_end_wait(CUstream stream, bool has_succeeded)
{
    uint64_t busy = busy_stream;
    bool is_alone = context_count() <= 1;
    bool is_idle =
        has_succeeded && launches_during_waits == launches_before_wait &&
        (!stream || (is_alone && (busy == NO_STREAM || busy == stream_identity(stream))));
    if (is_idle && is_alone) {
        busy_stream = NO_STREAM;
        if (launches_during_waits != launches_before_wait)
            busy_stream = SEVERAL_STREAMS;
    }
    waiters--;
    return is_idle;
}
