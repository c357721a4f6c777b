/* The order of a call: record its entry, run the fixes around the driver, give a failure to
 * explain, record its result. A function that nothing watches takes fast_path.h for as long as it
 * succeeds, and a healthy pool's allocations take pool_path.c. */
#include "hook/dispatch.h"

#include "config/settings.h"
#include "driver/fast_paths.h"
#include "driver/inject.h"
#include "driver/library.h"
#include "explain/explain.h"
#include "explain/low_start.h"
#include "explain/old_driver.h"
#include "fix/repair.h"
#include "format/record.h"
#include "hook/failure_delay.h"
#include "hook/lifecycle.h"
#include "hook/loader/replaced_driver.h"
#include "hook/loader/wrap_address.h"
#include "machine/nvml.h"
#include "state/card_room.h"
#include "state/findings.h"
#include "state/graph_contents.h"
#include "state/images.h"
#include "state/ipc_handles.h"
#include "state/ledger_calls.h"
#include "state/starter.h"
#include "state/suspects.h"
#include "trace/header.h"
#include "trace/names.h"
#include "trace/pinpoint.h"
#include "trace/stacks.h"
#include "trace/trace_file.h"
#include "trace/writer.h"
#include "trace/writer_inline.h"
#include "util/lock.h"

#include <errno.h>
#include <pthread.h>

/* pool_path.c stands in for these three repairs, for as long as they have nothing to do. */
static bool may_take_pool_path(enum function function)
{
    enum family family = function_table[function].family;
    return (family == FAMILY_cuMemAllocAsync || family == FAMILY_cuMemFreeAsync) &&
           settings.log != LOG_CALLS && settings.inject.count == 0 && !settings.pinpoints &&
           !fix_is_on(FIX_POOL_ALWAYS) &&
           repairs_watch_only(function,
                              FIX_BIT(FIX_POOL) | FIX_BIT(FIX_POOL_RECLAIM) | FIX_BIT(FIX_WAIT));
}

static void decide_fast_path(enum function function)
{
    enum family family = function_table[function].family;
    if (!library_address(function))
        return;
    bool is_watched = settings.log == LOG_CALLS || inject_covers(function) ||
                      repairs_watch(function) || ledger_calls_watch(function) ||
                      names_watch(function) || images_watch(function) ||
                      function_has(function, TRAIT_IPC) || graph_contents_watch(function) ||
                      pinpoint_watches(function) || family == FAMILY_cuGetProcAddress ||
                      family == FAMILY_cuInit || family == FAMILY_cuDeviceGetAttribute ||
                      family == FAMILY_cuDriverGetVersion || family == FAMILY_cuMemGetInfo;
    fast_path_targets[function] =
        is_watched && !may_take_pool_path(function) ? NULL : library_directs[function];
    fast_path_is_decided[function] = true;
}

static void note_start(struct call *call)
{
    starter_record(call);
    suspects_note_start();
    header_record_gpus();
    nvml_load();
}

static void prepare_stacks(struct call *call)
{
    (void)call;
    stacks_prepare();
}

static stack_id record_stack_if_due(enum function function, const void *caller)
{
    return function_table[function].flags & FUNCTION_HAS_STACK ? stack_record(caller) : 0;
}

static uint64_t record_start(const ring_word *record, enum function function)
{
    return function_table[function].flags & FUNCTION_TIMED ? writer_read_start(record) : 0;
}

static void explain_failure(struct call *call)
{
    if (!repairs_have_explained(call))
        explain(call);
}

/* No driver call is a cancellation point, but GL, NVML and libc have many. */
static void run_uncancelled(void (*step)(struct call *call), struct call *call)
{
    int state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    step(call);
    pthread_setcancelstate(state, NULL);
}

/* An allocation or a free costs little more than the steps that would find nothing to do for it. */
static bool concerns_only_memory(const struct call *call)
{
    return function_has(call->function, TRAIT_ALLOCATES | TRAIT_FREES) && !call->capture.id &&
           !settings.pinpoints && captures_open == 0;
}

/* From the first answer on, the driver's or a fix's. */
static CUresult settle(struct call *call, ring_word *record)
{
    if ((call->result != CUDA_SUCCESS || function_has(call->function, TRAIT_ENDS_CONTEXT)) &&
        !(function_table[call->function].flags & FUNCTION_HAS_STACK))
        call->stack = stack_record(call->caller);
    if (call->result != CUDA_SUCCESS && !call->is_answered)
        run_uncancelled(repairs_on_failure, call);
    bool is_only_memory = concerns_only_memory(call);
    if (call->result == CUDA_SUCCESS) {
        ledger_calls_note(call);
        findings_note_success(call);
    }
    if (call->result == CUDA_SUCCESS && !is_only_memory) {
        if (call->family == FAMILY_cuGetProcAddress)
            wrap_proc_address(call);
        else if (call->family == FAMILY_cuInit)
            run_uncancelled(note_start, call);
        else if (call->family == FAMILY_cuDriverGetVersion)
            run_uncancelled(old_driver_explain, call);
        else if (call->family == FAMILY_cuMemGetInfo)
            run_uncancelled(low_start_note, call);
        else if (names_watch(call->function))
            names_note_kernels(call);
        else if (function_has(call->function, TRAIT_IPC))
            ipc_handles_note(call);
        else if (images_watch(call->function))
            images_note(call);
        else if (call->launches && !call->capture.id &&
                 function_has(call->function, TRAIT_LAUNCHES))
            ++*call->launches;
    }
    if (!is_only_memory) {
        graph_contents_after(call);
        pinpoint_after(call);
    }
    repairs_after(call);
    if (UNLIKELY(settings.inject.count > 0))
        card_room_settle(call);
    bool has_failed = call->result != CUDA_SUCCESS && !(call->result == CUDA_ERROR_NOT_READY &&
                                                        function_has(call->function, TRAIT_POLLS));
    if (has_failed) {
        failure_delay_begin();
        run_uncancelled(explain_failure, call);
    }

    enum outcome outcome;
    bool has_news = findings_take_news(&outcome);
    record_leave(record, call, has_news);
    if (has_news)
        trace_file_note_finding(outcome);
    if (has_failed)
        failure_delay_end();
    errno = call->error_number;
    return call->result;
}

/* Zeros that the compiler cannot see, or it would clear a call with a slow string instruction. */
struct call blank_call; /* NOLINT: not static, for that reason */

static inline void begin_call(struct call *call, enum function function, const uint64_t *args,
                              invoker invoke, const void *caller)
{
    *call = blank_call;
    call->function = function;
    call->family = function_table[function].family;
    call->args = call->program_args = args;
    call->invoke = invoke;
    call->caller = caller;
    call->error_number = errno;
}

CUresult dispatch_settle_failure(enum function function, const uint64_t *args, invoker invoke,
                                 const void *caller, ring_word *record, CUresult result)
{
    struct arguments changed;
    struct call call;
    begin_call(&call, function, args, invoke, caller);
    call.changed = &changed;
    call.result = call.driver_result = call.latest_result = result;
    call.attempts = 1;
    call.start_ticks = record_start(record, call.function);
    call.stack = record ? (union record_detail){record[RECORD_DETAIL]}.stack : 0;
    if (LIKELY(!locks_held))
        return settle(&call, record);
    record_leave(record, &call, false);
    return result;
}

static CUresult settle_unwatched(enum function function, const uint64_t *args, invoker invoke,
                                 const void *caller, ring_word *record, CUresult result)
{
    if (result != CUDA_SUCCESS)
        return dispatch_settle_failure(function, args, invoke, caller, record, result);
    record_leave_plainly(record, function, args);
    return CUDA_SUCCESS;
}

CUresult dispatch_late(enum function function, const uint64_t *args, invoker invoke,
                       const void *caller, CUresult result)
{
    ring_word *record = record_enter_late(function, args);
    return settle_unwatched(function, args, invoke, caller, record, result);
}

/* The fast path's steps, for a thread that needs a new chunk. */
static CUresult pass_unwatched(enum function function, const uint64_t *args, invoker invoke,
                               const void *caller, void *address)
{
    int8_t kernel_param = function_table[function].kernel_param;
    ring_word *launches = kernel_param >= 0 ? names_find_counter(args[kernel_param]) : NULL;
    ring_word *record = record_enter(function, args, record_stack_if_due(function, caller));
    CUresult result = invoke(address, args);
    if (launches && result == CUDA_SUCCESS)
        ++*launches;
    return settle_unwatched(function, args, invoke, caller, record, result);
}

/* The thread is inside the shim already: a signal handler has called exit, say, and an exit handler
 * the driver. Any lock might be its own, and the driver must not see a stand-in's handle. */
static CUresult pass_unrecorded(enum function function, const uint64_t *args, invoker invoke)
{
    if (function_has(function, TRAIT_TAKES_POOL) || locks_held & 1U << LOCK_LIBRARY)
        return CUDA_ERROR_DEINITIALIZED;
    return driver_probe(function, args, invoke);
}

CUresult dispatch(enum function function, const uint64_t *args, invoker invoke, const void *caller)
{
    void *target = fast_path_targets[function];
    unsigned flags = function_table[function].flags;
    bool may_be_captured = flags & FUNCTION_QUEUES_WORK && captures_open;
    if (target && flags & FUNCTION_HAS_FAST_PATH && !may_be_captured && LIKELY(!locks_held))
        return pass_unwatched(function, args, invoke, caller, target);
    if (UNLIKELY(driver_is_forwarding(function))) {
        void *address = library_address(function);
        return address ? invoke(address, args) : CUDA_ERROR_NOT_FOUND;
    }
    if (UNLIKELY(locks_held))
        return pass_unrecorded(function, args, invoke);
    struct arguments changed;
    struct call call;
    begin_call(&call, function, args, invoke, caller);
    call.changed = &changed;
    if (UNLIKELY(!fast_path_is_decided[function])) {
        /* A weak reference reaches us even in a process that has no driver. */
        if (!library_bind() && !library_next(function))
            return CUDA_ERROR_NOT_FOUND;
        replaced_driver_decide(caller, IN_DRIVER_CALL);
        if (!lifecycle_start()) {
            errno = call.error_number;
            return driver_probe(function, args, invoke);
        }
        header_record_driver();
        repairs_at_first_call(&call);
        decide_fast_path(function);
    }
    if (call.family == FAMILY_cuInit)
        run_uncancelled(prepare_stacks, &call);
    call.stack = record_stack_if_due(function, caller);
    bool is_only_memory = concerns_only_memory(&call);
    uint64_t kernel = is_only_memory ? 0 : call_kernel(&call);
    call.launches = kernel ? names_find_counter(kernel) : NULL;
    ring_word *record = record_enter(function, args, call.stack);
    call.start_ticks = record_start(record, function);
    ledger_calls_begin(&call);
    if (!is_only_memory) {
        graph_contents_before(&call);
        pinpoint_before(&call);
    }
    repairs_before(&call);
    if (!call.is_answered)
        ledger_calls_issue(&call);
    return settle(&call, record);
}

CUresult dispatch_failure(enum function function, invoker invoke, const void *caller,
                          ring_word *record, CUresult result)
{
    const struct function_info *info = &function_table[function];
    uint64_t args[MOST_PARAMS];
    for (unsigned i = 0; i < info->param_count; i++)
        args[i] = record_read_arg(info, record + record_args_start(info), i);
    return dispatch_settle_failure(function, args, invoke, caller, record, result);
}
