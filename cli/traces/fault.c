/* Names one piece of work only where the evidence leaves one. */
#include "cli/traces/fault.h"

#include "api/cuda_api.h"
#include "api/traits.h"
#include "cli/traces/kernel_name.h"
#include "cli/util/json_member.h"

#include <inttypes.h>

static const json_t *evidence_of(const struct process *process)
{
    return json_object_get(process->cause, "evidence");
}

bool fault_is_known(const struct process *process)
{
    return member_is(process->cause, "id", "kernel-fault") &&
           *member_text(evidence_of(process), "basis");
}

static bool is_complete(const struct process *process)
{
    return process->summary && !json_object_get(evidence_of(process), "older_overwritten") &&
           !json_object_get(evidence_of(process), "unknown_graphs") &&
           !json_object_get(evidence_of(process), "suspects_dropped");
}

bool fault_is_named(const struct process *process)
{
    return json_array_size(process->suspects) == 1 && is_complete(process);
}

/* As the CUDA runtime words it, which is what the program has printed. */
static const char *name_fault(uint64_t error)
{
    switch (error) {
    case CUDA_ERROR_ILLEGAL_ADDRESS:
        return "illegal memory access";
    case CUDA_ERROR_LAUNCH_TIMEOUT:
        return "launch timed out";
    case CUDA_ERROR_ASSERT:
        return "device-side assert";
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
        return "hardware stack error";
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
        return "illegal instruction";
    case CUDA_ERROR_MISALIGNED_ADDRESS:
        return "misaligned address";
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
        return "invalid address space";
    case CUDA_ERROR_INVALID_PC:
        return "invalid program counter";
    default:
        return "unspecified launch failure";
    }
}

static char *name_work(const json_t *work)
{
    const char *function = member_text(work, "fn");
    if (*member_text(work, "kernel"))
        return kernel_name_shorten(member_text(work, "kernel"));
    if (function_has(function_find(function), TRAIT_COPIES))
        return xasprintf("%.*s", (int)strcspn(function, "_"), function);
    return xstrdup(strncmp(function, "cuGraphLaunch", strlen("cuGraphLaunch")) == 0
                       ? "a graph"
                       : "a kernel with no name");
}

char *work_describe(const json_t *work)
{
    char *name = name_work(work);
    const char *origin = member_text(work, "origin");
    const char *replay = member_text(work, "replay_origin");
    bool is_captured = json_is_true(json_object_get(work, "captured"));
    char *text = xasprintf("%s%s%s%s%s", name,
                           !*origin      ? ""
                           : is_captured ? ", captured "
                                         : ", launched ",
                           origin,
                           !is_captured ? ""
                           : *replay    ? ", in a graph replayed "
                                        : ", in a graph",
                           replay);
    free(name);
    return text;
}

static uint64_t count_suspects(const struct process *process)
{
    uint64_t count = member_number(evidence_of(process), "suspects_dropped");
    size_t i;
    const json_t *suspect;
    json_array_foreach (process->suspects, i, suspect)
        count += member_number(suspect, "count");
    return count;
}

static char *describe_culprit(const struct process *process)
{
    const json_t *evidence = evidence_of(process);
    uint64_t count = count_suspects(process);
    if (fault_is_named(process)) {
        char *work = work_describe(json_array_get(process->suspects, 0));
        char *text = xasprintf(" in %s.%s", work,
                               member_is(evidence, "basis", "pending")
                                   ? " All other work was known to have finished."
                                   : "");
        free(work);
        return text;
    }
    if (count == 0)
        return xstrdup(", in work of which the trace has no record.");
    if (count == 1)
        return xstrdup(", most likely in the work below.");
    if (member_is(evidence, "basis", "pending"))
        return xasprintf(", in work that was not known to have finished: the suspects are %" PRIu64
                         " launches and copies.",
                         count);
    return xasprintf(", in one of the %" PRIu64 " suspects below, which %s.", count,
                     member_is(evidence, "basis", "blocking") ? "were being launched"
                     : json_object_get(process->summary, "untracked_graphs")
                         ? "were running, or in a graph that was"
                         : "were running");
}

static char *describe_report(const struct process *process)
{
    const json_t *evidence = evidence_of(process);
    const char *function = member_text(process->cause, "fn");
    const char *origin = member_text(process->cause, "origin");
    uint64_t later = member_number(evidence, "launches_later");
    if (member_is(evidence, "basis", "blocking") && fault_is_named(process))
        return xstrdup("That launch itself returned the error.");
    char delay[48] = "";
    if (fault_is_named(process) && later > 0 &&
        member_number(json_array_get(process->suspects, 0), "count") == 1)
        snprintf(delay, sizeof delay, "%" PRIu64 " launch%s later, ", later,
                 later == 1 ? "" : "es");
    return xasprintf("It was reported %sby %.*s%s%s.", delay, (int)strcspn(function, "_"), function,
                     *origin ? " " : "", origin);
}

char *fault_describe(const struct process *process)
{
    const json_t *evidence = evidence_of(process);
    char *culprit = describe_culprit(process);
    char *report = describe_report(process);
    char *text =
        xasprintf("%s (%" PRIu64 "%s)%s %s", name_fault(member_number(evidence, "error")),
                  member_number(evidence, "error"),
                  json_object_get(evidence, "injected") ? ", injected" : "", culprit, report);
    free(culprit);
    free(report);
    return text;
}

char *fault_advise(const struct process *process, const char *pinpoint_command)
{
    const json_t *evidence = evidence_of(process);
    if (fault_is_named(process))
        return xstrdup(
            member_number(evidence, "error") == CUDA_ERROR_ASSERT
                ? "Check the values that the kernel was launched with. The assertion's own "
                  "text is in the program's output."
                : "Check the values that the kernel was launched with. compute-sanitizer "
                  "finds the line inside it.");
    if (json_object_get(process->summary, "pinpoint") || !member_is(evidence, "basis", "pending"))
        return xstrdup("To run one kernel at a time, set CUDA_LAUNCH_BLOCKING=1; compute-sanitizer "
                       "also looks inside them.");
    if (pinpoint_command)
        return xasprintf("To name the kernel, run: %s", pinpoint_command);
    return xasprintf("To name the kernel, run the same command as 'cudafix run --pinpoint %.64s "
                     "...', or with CUDAFIX_PINPOINT=on.",
                     member_text(process->header, "program"));
}

static bool has_several_streams(const json_t *suspects)
{
    size_t i;
    const json_t *suspect;
    json_array_foreach (suspects, i, suspect)
        if (!member_is(suspect, "stream", member_text(json_array_get(suspects, 0), "stream")))
            return true;
    return false;
}

static json_t *describe_suspect(const json_t *suspect, bool with_stream)
{
    char *name = name_work(suspect);
    const char *place = member_text(suspect, "place");
    const char *stream = member_text(suspect, "stream");
    stream = strcmp(stream, "0x1") == 0 ? "0" : strcmp(stream, "0x2") == 0 ? "per-thread" : stream;
    char count[32] = "";
    if (member_number(suspect, "count") > 1)
        snprintf(count, sizeof count, " (%" PRIu64 " times)", member_number(suspect, "count"));
    json_t *line = json_sprintf("%s%s%s%s%s%s%s", place, *place ? ": " : "", name, count,
                                json_object_get(suspect, "captured") ? ", in a graph" : "",
                                with_stream ? ", on stream " : "", with_stream ? stream : "");
    free(name);
    return line;
}

json_t *fault_list_suspects(const struct process *process, size_t most)
{
    json_t *lines = json_array();
    size_t count = fault_is_known(process) && !fault_is_named(process)
                       ? json_array_size(process->suspects)
                       : 0;
    bool with_stream = has_several_streams(process->suspects);
    if (count == 0)
        return lines;
    for (size_t i = 0; i < least(count, most); i++)
        json_array_append_new(lines,
                              describe_suspect(json_array_get(process->suspects, i), with_stream));
    if (count > most)
        json_array_append_new(
            lines, json_sprintf("... and %zu more, which the report lists.", count - most));
    uint64_t dropped = member_number(evidence_of(process), "suspects_dropped");
    if (dropped > 0)
        json_array_append_new(
            lines, json_sprintf("%" PRIu64 " later ones were dropped for lack of room.", dropped));
    uint64_t unknown = member_number(evidence_of(process), "unknown_graphs");
    if (unknown > 0)
        json_array_append_new(
            lines,
            json_sprintf("The kernels of %" PRIu64 " of these graphs are not known.", unknown));
    if (json_object_get(evidence_of(process), "older_overwritten"))
        json_array_append_new(
            lines, json_string("Any that are older than the ring were dropped (CUDAFIX_RING)."));
    return lines;
}
