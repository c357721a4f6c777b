/* The whole path of a call that nothing watches and that succeeds, compiled into its wrapper. It
 * takes no lock, allocates nothing and makes no system call. Anything else goes to dispatch.c. */
#pragma once

#include "hook/dispatch.h"
#include "state/activity.h"
#include "trace/words.h"
#include "trace/writer.h"

/* CALLER is the wrapper's return address. */
static ALWAYS_INLINE CUresult take_shortcut(enum function function, const uint64_t *args,
                                            invoker invoke, struct record_shape shape,
                                            const void *caller)
{
    void *address = atomic_load_explicit(&dispatch_shortcuts[function], memory_order_acquire);
    /* No function with a shortcut has text; its trailer can only be a launch's configuration. */
    const char *config = shape.trailer_param >= 0 ? (const char *)args[shape.trailer_param] : NULL;
    unsigned size =
        shape_args_start(shape) + shape.param_count + (config ? LAUNCH_CONFIG_WORDS : 0);
    ring_word *record;
    if (UNLIKELY(!address))
        return dispatch(function, args, invoke, caller);
    if (LIKELY(writer.used + size <= writer.quick_limit)) {
        words_count_call(function);
        record = words_begin(function, args, shape, size);
        if (config)
            words_put_trailer(record, shape, config, LAUNCH_CONFIG_WORDS * sizeof(uint64_t));
        words_publish(record, shape);
    } else {
        record = record_enter(function, args);
    }
    CUresult result = invoke(address, args);
    if (UNLIKELY(result != CUDA_SUCCESS))
        return dispatch_failure(function, args, invoke, caller, record, result);
    if (LIKELY(record)) {
        union record_status status = {.outputs = words_put_results(record, args, shape, true),
                                      .flags = RECORD_RETURNED};
        PUT(&record[RECORD_STATUS], status.word);
        words_close(record);
    }
    if (shape.flags & FUNCTION_QUEUES_WORK)
        activity_note(stream_among(args, function, shape.stream_param, shape.flags));
    return CUDA_SUCCESS;
}
