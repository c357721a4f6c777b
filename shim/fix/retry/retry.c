/* The chain is retry_attempt, at the end: a new step goes there. */
#include "fix/retry/retry.h"

#include "config/settings.h"
#include "fix/reclaim/pending_frees.h"
#include "fix/repair.h"
#include "fix/retry/backoff.h"
#include "fix/retry/wait_budget.h"
#include "fix/retry/wait_policy.h"
#include "fix/spill/spill.h"
#include "state/call_device.h"
#include "state/findings.h"
#include "util/stderr.h"

#include <stdlib.h>

#define MOST_RECLAIMS 16
#define BOOT_WAIT_NS (4500 * MILLISECOND) /* the fabric manager takes about 3 s */
#define FIRST_PROGRESS_NS (5 * SECOND)
#define PROGRESS_EVERY_NS (30 * SECOND)

struct retry {
    struct call *call;
    attempt_function attempt;
    void *data;
    enum fix helper;  /* whose step came last before the attempt that worked */
    unsigned retries; /* after a sleep */
    uint64_t waited_ns;
    bool has_reclaimed; /* pending frees, just before that attempt */
};

static const char *name_awaited(CUresult error)
{
    return error_is_of_boot(error)                  ? "the system to be ready"
           : error == CUDA_ERROR_DEVICE_UNAVAILABLE ? "the device to be free"
                                                    : "device memory";
}

static void report_success(const struct retry *retry, CUresult error)
{
    struct finding_builder builder;
    retry->call->fix = retry->helper;
    if (retry->helper == FIX_POOL ||
        !finding_begin_repair(&builder, retry->helper, retry->call, OUTCOME_REPAIRED))
        return;
    if (retry->helper == FIX_POOL_RECLAIM && !retry->has_reclaimed) {
        finding_add_cause(&builder, "it worked after waiting %s for device memory.",
                          describe_duration(retry->waited_ns).text);
        finding_add_advice(&builder, "The wait was for a busy stream with frees from "
                                     "cuMemFreeAsync, but the room came "
                                     "in another way.");
    } else if (retry->helper == FIX_POOL_RECLAIM) {
        finding_add_cause(&builder, "the driver's pool still held memory from cuMemFreeAsync, "
                                    "which it keeps until the program synchronizes.");
        if (retry->retries > 0)
            finding_add_advice(&builder, "Waited %s for their stream to be idle, and tried again.",
                               describe_duration(retry->waited_ns).text);
        else
            finding_add_advice(&builder, "Synchronized with those frees, and tried again.");
    } else {
        finding_add_cause(&builder, "it worked after waiting %s for %s.",
                          describe_duration(retry->waited_ns).text, name_awaited(error));
        finding_add_advice(&builder,
                           "Retried %u time%s with backoff; CUDAFIX_WAIT sets how long to try.",
                           retry->retries, retry->retries == 1 ? "" : "s");
    }
    json_put_unsigned_member(&builder.evidence, "waited_ns", retry->waited_ns);
    json_put_unsigned_member(&builder.evidence, "retries", retry->retries);
    finding_store(&builder);
}

/* Another thread may take what was reclaimed and leave it idle again, so a failure counts only once
 * there has been nothing more to give back. */
static CUresult reclaim_and_retry(struct retry *retry, CUresult result)
{
    for (int i = 0; i < MOST_RECLAIMS && result == CUDA_ERROR_OUT_OF_MEMORY; i++) {
        if (repairs_reclaim())
            retry->helper = FIX_POOL;
        else if (pending_frees_reclaim(retry->call))
            retry->helper = FIX_POOL_RECLAIM;
        else
            break;
        result = retry->attempt(retry->call, retry->data);
    }
    if (result != CUDA_SUCCESS)
        retry->helper = FIX_NONE;
    retry->has_reclaimed = retry->helper == FIX_POOL_RECLAIM;
    return result;
}

/* For the process's own frees, and for other processes or the system if AWAITS_OTHERS. */
static CUresult wait_and_retry(struct retry *retry, CUresult error, bool awaits_others)
{
    struct call *call = retry->call;
    struct backoff backoff;
    uint64_t next_progress_ns = FIRST_PROGRESS_NS;
    CUresult result = error;

    int device = call_device(call);
    uint64_t now_ns = monotonic_ns();
    uint64_t deadline_ns = wait_budget_draw(device, now_ns);
    if (deadline_ns == now_ns)
        return error;
    const char *chosen_wait = getenv("CUDAFIX_WAIT");
    bool waits_for_boot = error_is_of_boot(error) && !(chosen_wait && *chosen_wait);
    backoff_begin(&backoff, waits_for_boot ? now_ns + BOOT_WAIT_NS : deadline_ns);
    bool goes_on = true;
    while (goes_on && backoff_sleep(&backoff)) {
        result = reclaim_and_retry(retry, retry->attempt(call, retry->data));
        retry->retries++;
        retry->waited_ns = monotonic_ns() - call->waiting_since_ns;
        goes_on = awaits_others ? error_may_pass(call, result)
                                : result == error && pending_frees_could_help(call);
        if (goes_on && retry->waited_ns >= next_progress_ns) {
            stderr_printf("%s is waiting for %s: %s of %s so far.", function_name(call->function),
                          name_awaited(error), describe_duration(retry->waited_ns).text,
                          describe_duration(settings.wait_ns).text);
            next_progress_ns += PROGRESS_EVERY_NS;
        }
    }
    backoff_end(&backoff);

    if (result == CUDA_SUCCESS) {
        wait_budget_refill(device);
        if (!retry->has_reclaimed)
            retry->helper = awaits_others ? FIX_WAIT : FIX_POOL_RECLAIM;
        return result;
    }
    if (is_sticky(result))
        return result;
    call->result = error;
    if (backoff.is_interrupted)
        return error;
    if (awaits_others)
        wait_policy_note_failure(call);
    if (goes_on)
        pending_frees_note_vain_wait(call);
    if (goes_on || awaits_others)
        call->waited_in_vain_ns = retry->waited_ns;
    else
        wait_budget_return(device, now_ns, deadline_ns);
    return error;
}

static CUresult wait_if_it_could_help(struct retry *retry, CUresult error)
{
    const struct call *call = retry->call;
    if (settings.wait_ns == 0)
        return error;
    bool awaits_others =
        fix_is_on(FIX_WAIT) && error_may_pass(call, error) && waiting_could_help(call, error);
    return awaits_others || (error == CUDA_ERROR_OUT_OF_MEMORY && pending_frees_could_help(call))
               ? wait_and_retry(retry, error, awaits_others)
               : error;
}

CUresult retry_attempt(struct call *call, CUresult error, attempt_function attempt, void *data)
{
    if (call->waiting_since_ns != 0 ||
        (error != CUDA_ERROR_OUT_OF_MEMORY && !error_may_pass(call, error)))
        return error;
    call->waiting_since_ns = monotonic_ns();
    struct retry retry = {.call = call, .attempt = attempt, .data = data};
    CUresult result = reclaim_and_retry(&retry, error);
    if (result != CUDA_SUCCESS && !is_sticky(result))
        result = wait_if_it_could_help(&retry, error);
    if (result == CUDA_SUCCESS)
        report_success(&retry, error);
    else if (result == CUDA_ERROR_OUT_OF_MEMORY && spill_serve(call))
        result = CUDA_SUCCESS;
    return result;
}

static CUresult reissue(struct call *call, void *unused)
{
    (void)unused;
    return call_issue(call);
}

void retry_call(struct call *call)
{
    CUresult error = call->result;
    call->result = retry_attempt(call, error, reissue, NULL);
}
