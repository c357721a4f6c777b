/* The whole path of a call that nothing watches and that succeeds, compiled into its wrapper. It
 * takes no lock, allocates nothing and makes no system call. Anything else goes to dispatch.c. */
#pragma once

#include "driver/fast_paths.h"
#include "hook/dispatch.h"
#include "state/graph_contents.h"
#include "trace/fold.h"
#include "trace/names.h"
#include "trace/stacks.h"
#include "trace/trailer.h"

static ALWAYS_INLINE const uint64_t *copy_args(uint64_t *copy, const uint64_t *args,
                                               struct record_shape shape)
{
#pragma GCC unroll 16
    for (unsigned i = 0; i < shape.param_count; i++)
        copy[i] = args[i];
    return shape.param_count ? copy : NULL;
}

/* ARGS never leaves this function, so the compiler moves each argument straight into the record.
 * That halves a launch's wrapper, which the driver has pushed out of the caches by the next one.
 * CALLER is the wrapper's return address. */
static ALWAYS_INLINE CUresult take_fast_path(enum function function, const uint64_t *args,
                                             invoker invoke, struct record_shape shape,
                                             const void *caller)
{
    uint64_t copy[MOST_PARAMS];
    void *address = atomic_load_explicit(&fast_path_targets[function], memory_order_acquire);
    if (shape.flags & FUNCTION_QUEUES_WORK && UNLIKELY(GET(&captures_open)))
        address = NULL;
    /* No function with a fast path has text or a handle; its trailer is a launch's configuration,
     * fields, or both. */
    const char *pointer = shape.trailer_param >= 0 ? (const char *)args[shape.trailer_param] : NULL;
    const char *config =
        shape.trailer == TRAILER_PLAIN || shape.trailer == TRAILER_ATTRIBUTES ? pointer : NULL;
    bool has_fields = shape.trailer != TRAILER_PLAIN && pointer &&
                      (!config || UNLIKELY(((const CUlaunchConfig *)config)->numAttrs > 0));
    unsigned size = shape_size(shape) + (config ? LAUNCH_CONFIG_WORDS : 0) +
                    (has_fields ? trailer_measure(function, copy_args(copy, args, shape)) : 0);
    /* Before the room is looked at: a signal handler may use some of it meanwhile. */
    stack_id stack = shape.flags & FUNCTION_HAS_STACK && address ? stack_record(caller) : 0;
    ring_word *launches =
        shape.kernel_param >= 0 && address ? names_find_counter(args[shape.kernel_param]) : NULL;
    if (UNLIKELY(!address || writer.used + size > writer.quick_limit)) {
        return dispatch(function, copy_args(copy, args, shape), invoke, caller);
    }

    writer_count_call(function);
    bool has_own_slot = shape.fold_slot && shape.fold_slot < SHARED_FOLD_SLOT;
    ring_word *earlier = has_own_slot ? writer_begin_repeat(function, args, shape) : NULL;
    if (LIKELY(earlier)) {
        CUresult result = invoke(address, args);
        if (LIKELY(writer_end_repeat(earlier, args, shape, result)))
            return CUDA_SUCCESS;
        return dispatch_late(function, copy_args(copy, args, shape), invoke, caller, result);
    }
    ring_word *record = writer_begin(function, args, shape, size, stack);
    if (config)
        writer_put_trailer(record, shape, config, LAUNCH_CONFIG_WORDS * sizeof(uint64_t));
    writer_publish(record, shape);
    CUresult result = invoke(address, args);
    if (UNLIKELY(result != CUDA_SUCCESS))
        return dispatch_failure(function, invoke, caller, record, result);
    if (has_fields)
        trailer_fill(record, function, copy, true);
    writer_fold_or_close(record, shape, writer_succeed(record, args, shape));
    /* Last, or the clock would wait for this locked instruction. */
    if (launches)
        atomic_fetch_add_explicit(launches, 1, memory_order_relaxed);
    return CUDA_SUCCESS;
}
