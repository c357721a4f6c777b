/* graph-capture: keeps the failures that may have ruined a capture, and names the first. */
#include "explain/capture.h"

#include "api/results.h"
#include "explain/cause.h"
#include "state/graph_contents.h"
#include "util/lock.h"

#define MOST_RUINS 8
#define OTHER_THREAD_ADVICE                                                                        \
    "Have the other threads wait during the capture, or capture in thread-local mode (PyTorch: "   \
    "capture_error_mode=\"thread_local\")."

struct ruin {
    uint64_t capture; /* if its own stream was capturing */
    pthread_t thread;
    unsigned captures_begun; /* by then; 0 in an empty one */
    enum function function;
    CUresult error;
    stack_id stack;
    bool was_only_capture;
};

static struct ruin ruins[MOST_RUINS]; /* oldest first, under LOCK_GRAPHS */

/* Asking whether a stream captures, or failing to begin, ruins nothing. */
static bool may_have_ruined(const struct call *call)
{
    if (call->result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
        call->family == FAMILY_cuStreamIsCapturing ||
        call->family == FAMILY_cuStreamGetCaptureInfo ||
        function_has(call->function, TRAIT_BEGINS_CAPTURE))
        return false;
    return (call->result >= CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED &&
            call->result <= CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD) ||
           (call->capture.id && ask_capture(call).is_ruined);
}

void capture_note_failure(const struct call *call)
{
    if (!may_have_ruined(call))
        return;
    struct ruin ruin = {.capture = call->capture.id,
                        .thread = pthread_self(),
                        .captures_begun = captures_begun,
                        .function = call->function,
                        .error = call->result,
                        .stack = call->stack,
                        .was_only_capture = captures_open == 1};
    if (!ruin.capture && ARG(call, any, stream))
        ruin.capture = ask_capture(call).id;
    lock_take(LOCK_GRAPHS);
    if (ruins[0].captures_begun != ruin.captures_begun) {
        memmove(ruins, ruins + 1, sizeof ruins - sizeof *ruins);
        ruins[MOST_RUINS - 1] = ruin;
    }
    lock_release(LOCK_GRAPHS);
}

/* With several captures at once, only its stream or its thread ties a failure to one. */
static bool belongs_to(const struct ruin *ruin, const struct call *call)
{
    if (ruin->capture > 1 && call->capture.id > 1)
        return ruin->capture == call->capture.id;
    return ruin->captures_begun == captures_begun &&
           (ruin->was_only_capture || pthread_equal(ruin->thread, pthread_self()));
}

/* It was on a joined stream, while other captures were open too. */
static bool is_of_unknown_one(const struct ruin *ruin)
{
    return ruin->capture == 1 && !ruin->was_only_capture;
}

static struct ruin find_ruin(const struct call *call)
{
    struct ruin found = {0};
    lock_take(LOCK_GRAPHS);
    for (const struct ruin *ruin = ruins; ruin < ruins + MOST_RUINS; ruin++)
        if (ruin->captures_begun && belongs_to(ruin, call) &&
            (!found.captures_begun || (is_of_unknown_one(&found) && !is_of_unknown_one(ruin))))
            found = *ruin;
    lock_release(LOCK_GRAPHS);
    return found;
}

static void describe_ruin(struct finding_builder *builder, const struct ruin *ruin)
{
    const char *symbol = function_name(ruin->function);
    bool is_other_thread = !pthread_equal(ruin->thread, pthread_self());
    finding_add_cause(builder, "the capture had been ruined by %.*s", (int)strcspn(symbol, "_"),
                      symbol);
    finding_add_place(builder, " at ", ruin->stack);
    finding_add_cause(builder, "%s, which failed with error %d: %s.",
                      is_other_thread ? ", in another thread" : "", (int)ruin->error,
                      result_meaning((int)ruin->error));
    finding_add_advice(builder, "%s",
                       is_other_thread && ruin->error == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
                           ? OTHER_THREAD_ADVICE
                           : result_advice((int)ruin->error));
    builder->finding->stack = ruin->stack;
    builder->has_place = true;
    json_put_string_member(&builder->evidence, "ruined_by", symbol);
    json_put_unsigned_member(&builder->evidence, "ruining_error", ruin->error);
}

bool explain_capture(struct explanation *explanation)
{
    const struct call *call = explanation->call;
    struct finding_builder *builder = explanation_begin(explanation);
    if (!builder)
        return true;
    bool only_reports = call->result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    struct ruin ruin = call->result <= CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD &&
                               (only_reports || captures_open > 0)
                           ? find_ruin(call)
                           : (struct ruin){0};
    if (ruin.captures_begun && (ruin.function != call->function || ruin.stack != call->stack)) {
        describe_ruin(builder, &ruin);
    } else if (only_reports) {
        finding_add_cause(builder,
                          "an earlier call had ruined the capture, and cudafix did not see "
                          "which.");
        finding_add_advice(builder, "'cudafix show --failed' lists the calls that failed.");
    } else if (call->result == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED && captures_open > 0 &&
               !ruin.capture && !thread_is_capturing()) {
        finding_add_cause(builder, "another thread is capturing a graph, and in global mode that "
                                   "forbids this call in every thread.");
        finding_add_advice(builder, OTHER_THREAD_ADVICE);
    } else {
        explanation_put_meaning(builder);
    }
    return true;
}
