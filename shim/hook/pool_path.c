/* Each step here is one that dispatch takes too, in the same order. */
#include "hook/pool_path.h"

#include "config/settings.h"
#include "driver/fast_paths.h"
#include "fix/pool/pool_table.h"
#include "fix/reclaim/pending_frees.h"
#include "fix/retry/wait_policy.h"
#include "hook/dispatch.h"
#include "state/contexts.h"
#include "state/findings.h"
#include "state/graph_contents.h"
#include "state/holders.h"
#include "state/ledger_calls.h"
#include "trace/stacks.h"
#include "trace/writer.h"
#include "trace/writer_inline.h"
#include "util/lock.h"

#include <errno.h>

/* The driver's function, or NULL if this call has more to it. */
static ALWAYS_INLINE void *find_target(enum function function)
{
    bool has_more = pool_is_active | has_waited_in_vain[NEED_MEMORY] | (captures_open > 0) |
                    (awaited_recoveries != 0) | contexts_have_been_several | (locks_held != 0);
    return LIKELY(!has_more && writer.quick_limit) ? fast_path_targets[function] : NULL;
}

/* NULL if the thread needs another chunk, and none is to be had. */
static ALWAYS_INLINE ring_word *enter(enum function function, const uint64_t *args,
                                      struct record_shape shape, stack_id stack)
{
    unsigned size = shape_size(shape) + 1;
    if (UNLIKELY(writer.used + size > writer.quick_limit))
        return record_enter(function, args, stack);
    writer_count_call(function);
    ring_word *record = writer_begin(function, args, shape, size, stack);
    writer_publish(record, shape);
    return record;
}

static ALWAYS_INLINE void leave(ring_word *record, const uint64_t *args, struct record_shape shape)
{
    if (LIKELY(record)) {
        union record_status status = writer_succeed(record, args, shape);
        writer_close_pool_call(record, shape, status, ledger_allocated());
    }
}

CUresult pool_path_allocate(enum function function, const uint64_t *args, invoker invoke,
                            const void *caller)
{
    void *target = find_target(function);
    if (UNLIKELY(!target))
        return dispatch(function, args, invoke, caller);
    stack_id stack = stack_record(caller);
    ring_word *record = enter(function, args, POOL_ALLOCATION, stack);
    holders_begin(writer_read_start(record), stack, caller);
    CUresult result = invoke(target, args);
    if (UNLIKELY(result != CUDA_SUCCESS))
        return dispatch_settle_failure(function, args, invoke, caller, record, result);

    int saved_errno = errno;
    CUdevice device;
    if (UNLIKELY(PROBE(cuCtxGetDevice, &device) != CUDA_SUCCESS))
        device = stream_device(args_stream(function, args));
    ledger_calls_add_to_current_pool(&(struct call_words){function, args}, device);
    leave(record, args, POOL_ALLOCATION);
    errno = saved_errno;
    return CUDA_SUCCESS;
}

CUresult pool_path_free(enum function function, const uint64_t *args, invoker invoke,
                        const void *caller)
{
    void *target = find_target(function);
    if (UNLIKELY(!target))
        return dispatch(function, args, invoke, caller);
    ring_word *record = enter(function, args, POOL_FREE, 0);
    const struct call_words *call = &(struct call_words){function, args};
    CUdeviceptr address = ARG(call, cuMemFreeAsync, dptr);
    CUstream stream = ARG(call, cuMemFreeAsync, hStream);
    struct removal removed;
    holders_begin(writer_read_start(record), 0, NULL);
    bool was_known = ledger_remove(address, &removed);
    CUresult result = invoke(target, args);

    int saved_errno = errno;
    if (LIKELY(result == CUDA_SUCCESS)) {
        if (address && fix_is_on(FIX_POOL_RECLAIM))
            pending_frees_add(stream ? stream : args_stream(function, args));
        leave(record, args, POOL_FREE);
    } else if (was_known) {
        ledger_restore(&removed);
    }
    errno = saved_errno;
    return result ? dispatch_settle_failure(function, args, invoke, caller, record, result)
                  : CUDA_SUCCESS;
}
