/* Weighs findings and notes against each other, and against the work that followed them. */
#include "cli/traces/cause.h"

#include "api/results.h"
#include "cli/traces/call_error.h"
#include "cli/traces/ending.h"
#include "cli/util/json_member.h"

#include <signal.h>
#include <string.h>

/* Between the clock of calls and that of notes. */
#define CLOCK_SLACK_NS 20000

/* From a fatal error to the exit, for a program that has hardly started. */
#define LONGEST_EXIT_NS (3 * SECOND)

static int error_of(const json_t *finding)
{
    return (int)member_number(json_object_get(finding, "evidence"), "error");
}

static uint64_t latest_time(const json_t *finding)
{
    return greatest(member_number(finding, "latest_ns"), member_number(finding, "t_ns"));
}

static bool is_recovered(const json_t *finding)
{
    return json_is_true(json_object_get(finding, "recovered"));
}

/* Whatever fails afterwards follows from it. */
static bool has_ended_context(const json_t *finding)
{
    return member_is(finding, "id", "kernel-fault") ||
           (member_is(finding, "id", "hardware-error") &&
            !function_has(function_find(member_text(finding, "fn")), TRAIT_MAKES_CONTEXT));
}

static bool has_no_evidence(const json_t *finding)
{
    return member_is(finding, "id", "unknown-cause") || member_is(finding, "id", "driver-error") ||
           member_is(finding, "id", "wrong-context");
}

/* The call did what it should. If harm comes of it, that has a finding of its own. */
static bool only_warns(const json_t *finding)
{
    return member_is(finding, "id", "ipc-vmm-unmapped") ||
           member_is(finding, "id", "ipc-vmm-partial") || member_is(finding, "id", "gl-two-copies");
}

static bool tidies_up(const json_t *line)
{
    return function_tidies_up(function_find(member_text(line, "fn")));
}

void cause_note_success(struct process *process, const char *symbol, uint64_t time_ns)
{
    enum function function = time_ns > process->work_ns[0] ? function_find(symbol) : FUNCTION_COUNT;
    if (function_has(function, TRAIT_LOADS_CODE))
        process->last_load_ns = greatest(process->last_load_ns, time_ns);
    if (!function_has(function, WORK_TRAITS))
        return;
    size_t i = 0;
    for (; i + 1 < KEPT_WORK && process->work_ns[i + 1] < time_ns; i++)
        process->work_ns[i] = process->work_ns[i + 1];
    process->work_ns[i] = time_ns;
}

unsigned process_count_work_after(const struct process *process, uint64_t time_ns)
{
    unsigned count = 0;
    for (size_t i = 0; i < KEPT_WORK; i++)
        count += process->work_ns[i] > time_ns;
    return count;
}

/* LINE is a finding or a call. */
static bool has_loaded_other(const struct process *process, const json_t *line, uint64_t time_ns)
{
    return process->last_load_ns > time_ns &&
           function_has(function_find(member_text(line, "fn")), TRAIT_LOADS_CODE);
}

/* A little work is no proof: other threads go on while one fails, and a program saves what it can.
 * Out of memory has a rule of its own, in the shim. */
bool process_got_past_finding(const struct process *process, const json_t *finding)
{
    int error = error_of(finding);
    return is_recovered(finding) ||
           (error != CUDA_ERROR_OUT_OF_MEMORY && !has_ended_context(finding) &&
            has_loaded_other(process, finding, latest_time(finding))) ||
           (error != 0 && error != CUDA_ERROR_OUT_OF_MEMORY && !has_ended_context(finding) &&
            process_count_work_after(process, latest_time(finding)) == KEPT_WORK);
}

static bool is_about(const json_t *note, const json_t *call)
{
    return member_is(note, "fn", member_text(call, "fn")) &&
           error_of(note) == call_error(call, "result");
}

const json_t *process_find_note(const struct process *process, const json_t *call)
{
    size_t i;
    const json_t *note;
    json_array_foreach (process->notes, i, note)
        if (is_about(note, call) &&
            member_number(call, "t_ns") <= latest_time(note) + CLOCK_SLACK_NS)
            return note;
    return NULL;
}

bool note_is_of_probe(const json_t *note)
{
    int error = error_of(note);
    const char *function = member_text(note, "fn");
    return error == CUDA_ERROR_NO_DEVICE || error == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED ||
           error == CUDA_ERROR_PRIMARY_CONTEXT_ACTIVE ||
           error == CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE ||
           member_is(note, "id", "host-memory-handle") ||
           (member_is(note, "id", "fabric") && strcmp(function, "cuMemCreate") == 0) ||
           (error == CUDA_ERROR_NO_BINARY_FOR_GPU && strcmp(function, "cuLibraryGetKernel") == 0);
}

/* A probe is made before any work, so the lack of that shows little. */
static bool has_outlived(const struct process *process, const json_t *note)
{
    int signal = process_signal(process);
    return note_is_of_probe(note) &&
           (signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGKILL ||
            (member_is(process->summary, "ended", "exit") &&
             process->end_ns > latest_time(note) + LONGEST_EXIT_NS));
}

bool process_got_past_call(const struct process *process, const json_t *call)
{
    const json_t *note = process_find_note(process, call);
    uint64_t time_ns = member_number(call, "t_ns");
    return (time_ns > 0 && (process_count_work_after(process, time_ns) > 0 ||
                            has_loaded_other(process, call, time_ns))) ||
           (note && (is_recovered(note) || has_outlived(process, note)));
}

/* A request for more than the card has, or one on another GPU, says nothing about LATER. */
static bool is_other_shortage(const json_t *later, const json_t *earlier)
{
    const json_t *first = json_object_get(finding_latest(earlier), "evidence");
    const json_t *gpu =
        json_object_get(json_object_get(finding_latest(later), "evidence"), "device");
    return error_of(later) == CUDA_ERROR_OUT_OF_MEMORY && gpu && json_object_get(first, "device") &&
           (member_is(first, "reason", "too-large") ||
            !json_equal(json_object_get(first, "device"), gpu));
}

/* Whether LATER only shows that the program ignored EARLIER, or was on its way out because of it.
 */
static bool follows_from(const struct process *process, const json_t *later, const json_t *earlier)
{
    if (has_ended_context(earlier) ||
        (member_is(earlier, "type", "finding") &&
         member_is(earlier, "message", member_text(later, "message"))))
        return true;
    if (process_count_work_after(process, latest_time(earlier)) > 0 &&
        error_of(earlier) != CUDA_ERROR_OUT_OF_MEMORY)
        return false;
    if (tidies_up(later) && !tidies_up(earlier))
        return true;
    if (!has_no_evidence(later) || is_other_shortage(later, earlier))
        return false;
    return error_of(later) == CUDA_ERROR_NOT_INITIALIZED ||
           (!has_no_evidence(earlier) &&
            (member_is(earlier, "type", "finding") || error_of(later) == error_of(earlier)));
}

static const json_t *choose_between(const struct process *process, const json_t *a, const json_t *b)
{
    if (!a || has_ended_context(a) != has_ended_context(b))
        return a && has_ended_context(a) ? a : b;
    const json_t *earlier = latest_time(a) <= latest_time(b) ? a : b;
    const json_t *later = earlier == a ? b : a;
    return follows_from(process, later, earlier) ? earlier : later;
}

const json_t *cause_among_findings(const struct process *process)
{
    const json_t *cause = NULL;
    size_t i;
    const json_t *finding;
    json_array_foreach (process->findings, i, finding)
        if (member_is(finding, "outcome", "unrepaired") && !is_recovered(finding) &&
            !only_warns(finding) &&
            !(process_has_failed(process) && process_got_past_finding(process, finding)))
            cause = choose_between(process, cause, finding);
    return cause;
}

/* A later failure that has no note of its own is still the last one. The time of the note's own
 * call is on another clock, and so is not compared. */
static bool is_overtaken(const struct process *process, const json_t *note)
{
    const json_t *failure = process->last_failure;
    if (is_about(note, failure) || member_number(failure, "t_ns") <= latest_time(note))
        return false;
    size_t i;
    const json_t *other;
    json_array_foreach (process->notes, i, other)
        if (is_about(other, failure))
            return false;
    return true;
}

void cause_choose(struct process *process)
{
    process->cause = cause_among_findings(process);
    if (!process_has_failed(process))
        return;
    size_t i;
    const json_t *note;
    json_array_foreach (process->notes, i, note)
        if (!is_recovered(note) && !has_outlived(process, note) && !is_overtaken(process, note))
            process->cause = choose_between(process, process->cause, note);
}
