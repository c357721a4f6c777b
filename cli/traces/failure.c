/* Words a process's cause, or without one its last failure and what else it may have given up over.
 */
#include "cli/traces/failure.h"

#include "api/results.h"
#include "cli/traces/call_error.h"
#include "cli/traces/capabilities.h"
#include "cli/traces/cause.h"
#include "cli/traces/fault.h"
#include "cli/traces/kernel_name.h"
#include "cli/traces/memory.h"
#include "cli/util/json_member.h"
#include "cli/util/xalloc.h"
#include "util/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_same_failure(const json_t *finding, const json_t *call)
{
    return (int)member_number(json_object_get(finding, "evidence"), "error") ==
           call_error(call, "result");
}

/* The process itself knows only Python's lines, and a finding only that of its first time. */
static char *describe_line(const struct process *process, const char *message)
{
    const json_t *cause = finding_latest(process->cause);
    bool has_recurred = member_number(cause, "count") > 1 && process_has_loud_cause(process) &&
                        cause == process->cause && is_same_failure(cause, process->last_failure) &&
                        process_count_work_after(process, member_number(cause, "t_ns")) > 0;
    const json_t *call = has_recurred ? process->last_failure : cause;
    if (fault_is_known(process) || !json_object_get(call, "origin") ||
        strstr(message, member_text(call, "place")))
        return xstrdup("");
    return xasprintf(" The %scall was made %s.", has_recurred ? "latest such " : "",
                     member_text(call, "origin"));
}

static char *describe_refused_kernel(const struct process *process)
{
    const json_t *call = process->last_failure;
    if (fault_is_known(process) || member_is(process->cause, "id", "hardware-error") ||
        member_is(process->cause, "id", "graph-capture") || !json_object_get(call, "kernel") ||
        !member_is(call, "fn", member_text(process->cause, "fn")) ||
        !is_same_failure(process->cause, call))
        return xstrdup("");
    char *name = kernel_name_shorten(member_text(call, "kernel"));
    char *text = xasprintf(" The kernel is %s.", name);
    free(name);
    return text;
}

char *failure_describe_cause(const struct process *process)
{
    const char *message = member_text(finding_latest(process->cause), "message");
    /* The rest of a fault's message is the suspects again, by their mangled names. */
    const char *end = fault_is_known(process) ? strstr(message, ". ") : NULL;
    char *line = describe_line(process, message);
    char *holder = memory_describe_native_holder(process);
    char *kernel = describe_refused_kernel(process);
    char *text = xasprintf("[%.32s] %.*s%s%s%s%s", member_text(process->cause, "id"),
                           (int)(end ? (size_t)(end - message) + 1 : strlen(message)), message,
                           line, kernel, holder ? " " : "", holder ? holder : "");
    free(kernel);
    free(line);
    free(holder);
    return text;
}

/* "cuMemAlloc_v2, with CUDA_ERROR_INVALID_VALUE (1), at train.py:41 in step()" */
static char *name_failure(const json_t *call)
{
    int error = call_error(call, "result");
    return xasprintf("%.96s, with %s (%d)%s%s%s", member_text(call, "fn"), result_name(error),
                     error, json_object_get(call, "injected") ? ", injected" : "",
                     json_object_get(call, "origin") ? ", " : "", member_text(call, "origin"));
}

/* Its note is another failure under a finding's id. */
static bool continues_finding(const struct process *process)
{
    size_t i;
    const json_t *finding;
    json_array_foreach (process->findings, i, finding)
        if (member_is(finding, "id", member_text(process->cause, "id")))
            return true;
    return false;
}

char *failure_qualify_cause(const struct process *process)
{
    const json_t *call = process->last_failure;
    if (member_is(process->cause, "type", "note") && continues_finding(process))
        return NULL;
    if (!process_has_loud_cause(process))
        return xstrdup(note_is_of_probe(process->cause)
                           ? "Healthy programs get this error too, and go on, so it may be "
                             "unrelated. It is the cause only if the program's own message agrees."
                           : "A program can get past this error, but this one did no work on the "
                             "GPU after it.");
    if (!process_has_failed(process) || fault_is_known(process) ||
        is_same_failure(process->cause, call) ||
        member_number(call, "t_ns") <= member_number(process->cause, "latest_ns") ||
        function_tidies_up(function_find(member_text(call, "fn"))) ||
        process_got_past_call(process, call))
        return NULL;
    char *name = name_failure(call);
    char *text = xasprintf("The last call to fail came after that, and may follow from it: %s: %s.",
                           name, result_meaning(call_error(call, "result")));
    free(name);
    return text;
}

/* NULL also where that is one of the errors that every healthy run has. */
static const json_t *find_last_failure(const struct process *process)
{
    const json_t *call = process->last_failure;
    return call && is_routine_error(member_text(call, "fn"), call_error(call, "result")) &&
                   process_got_past_call(process, call)
               ? NULL
               : call;
}

static char *describe_lack_of_failures(const struct process *process)
{
    if (process->error_at_end)
        return xasprintf("Its last driver call, %s, returned %s (%d): %s. Healthy programs get "
                         "that all the time, so it may be unrelated.",
                         process->refused_at_end, result_name(process->error_at_end),
                         process->error_at_end, result_meaning(process->error_at_end));
    return xasprintf("%s%s.",
                     process->has_had_errors
                         ? "Its only errors from the driver are ones that healthy programs get"
                         : "No driver call returned an error to it",
                     member_number(process->summary, "dropped") >
                             member_number(process->summary, "folded")
                         ? ", among those in the trace"
                         : "");
}

char *failure_describe_last(const struct process *process)
{
    const json_t *call = find_last_failure(process);
    if (!call)
        return describe_lack_of_failures(process);
    char *name = name_failure(call);
    bool got_past = process_got_past_call(process, call);
    uint64_t age_ns = saturating_sub(process->last_ns, member_number(call, "t_ns"));
    char *age = json_object_get(call, "t_ns")
                    ? xasprintf(", %s before the last call", describe_duration(age_ns).text)
                    : xstrdup("");
    char *text =
        xasprintf("No finding explains that. The last driver call to fail was %s%s%s%s.", name, age,
                  got_past ? "" : ": ", got_past ? "" : result_meaning(call_error(call, "result")));
    free(age);
    free(name);
    return text;
}

/* A program may not look at a result until later, or other threads may work on while it fails. */
static const json_t *find_possible_note(const struct process *process)
{
    const json_t *call = find_last_failure(process);
    const json_t *note = call ? process_find_note(process, call) : NULL;
    unsigned work = process_count_work_after(process, member_number(call, "t_ns"));
    return note && !note_is_of_probe(note) && work > 0 && work < KEPT_WORK ? note : NULL;
}

char *failure_advise_last(const struct process *process)
{
    const json_t *call = find_last_failure(process);
    if (!call)
        return process->error_at_end ? xstrdup(result_advice(process->error_at_end)) : NULL;
    if (!process_got_past_call(process, call))
        return xstrdup(result_advice(call_error(call, "result")));
    const json_t *note = find_possible_note(process);
    if (note)
        return xasprintf("Little work followed, so that may still be the cause: %s %s",
                         member_text(note, "message"), member_text(note, "advice"));
    return xstrdup("The process went on after that, so it is probably not the cause.");
}

/* The runtime refuses an ordinal by itself, so no driver call shows it. */
static void put_lack_of_gpus(FILE *causes, const struct process *process)
{
    const json_t *env = json_object_get(process->header, "env");
    size_t gpus = json_array_size(json_object_get(process->header, "gpus"));
    uint64_t rank = strtoull(member_text(env, "LOCAL_RANK"), NULL, 10);
    if (gpus == 0 || rank < gpus || member_number(process->summary, "peak_bytes") > 0)
        return;
    fprintf(causes, "%sIts LOCAL_RANK is %" PRIu64 ", and it sees only %zu GPU%s",
            ftell(causes) > 0 ? " " : "", rank, gpus, gpus == 1 ? "" : "s");
    if (json_object_get(env, "CUDA_VISIBLE_DEVICES"))
        fprintf(causes, ", with CUDA_VISIBLE_DEVICES=%.200s",
                member_text(env, "CUDA_VISIBLE_DEVICES"));
    fputs(". If it said \"invalid device ordinal\", start no more ranks than that on a host.",
          causes);
}

static void put_refusals(FILE *causes, const struct process *process, bool has_low_start)
{
    const char *separator = "The driver had told it that ";
    if (!has_low_start && is_low_on_memory(process->lowest_free, process->of_total)) {
        fprintf(causes, "%sonly %s of %s was free", separator,
                describe_size(process->lowest_free).text, describe_size(process->of_total).text);
        separator = ", and that ";
    }
    bool is_first = true;
    for (int i = 0; i < CAPABILITY_COUNT; i++) {
        if (process->refused >> i & 1) {
            fprintf(causes, "%s%s%s", is_first ? separator : ", ",
                    is_first ? "the device lacks " : "", capabilities[i].name);
            is_first = false;
        }
    }
    fputs(ftell(causes) > 0 ? "." : "", causes);
}

char *failure_describe_possible_causes(const struct process *process, bool has_low_start)
{
    char *text = NULL;
    size_t size;
    FILE *causes = open_memstream(&text, &size);
    if (!causes)
        return NULL;
    put_refusals(causes, process, has_low_start);
    put_lack_of_gpus(causes, process);
    const json_t *call = process->last_failure;
    bool ends_in_error =
        process->error_at_end ||
        (call && (!process_got_past_call(process, call) || find_possible_note(process)));
    if (ftell(causes) == 0 && !has_low_start && !ends_in_error)
        fputs("The cause may lie outside the driver: see the program's own output.", causes);
    fclose(causes);
    if (*text)
        return text;
    free(text);
    return NULL;
}
