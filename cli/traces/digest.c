/* Reads traces at the speed of the disk: a call is searched as text, and parsed only if it is kept.
 */
#include "cli/traces/digest.h"

#include "api/results.h"
#include "cli/traces/call_error.h"
#include "cli/traces/call_opening.h"
#include "cli/traces/capabilities.h"
#include "cli/traces/cause.h"
#include "cli/traces/describe_call.h"
#include "cli/traces/details.h"
#include "cli/traces/kept_calls.h"
#include "cli/traces/line_search.h"
#include "cli/traces/rank_facts.h"
#include "cli/traces/rank_filter.h"
#include "cli/traces/reader.h"
#include "cli/traces/symbols.h"
#include "cli/traces/waits.h"
#include "cli/traces/wall_time.h"
#include "cli/util/json_member.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_IN_FLIGHT 64
#define MOST_WORK 1024
#define MOST_HOLDER_LINES 256
#define MOST_FINDINGS 256
#define SUCCESS_ENDING ",\"result\":\"CUDA_SUCCESS\"}"

static struct call_text stamp(const struct digest *digest, const char *text, size_t length)
{
    return (struct call_text){digest->time_ns, digest->position, length, text};
}

static int read_error(const char *text)
{
    char name[96];
    uint64_t number = 0;
    line_find_word(text, "\"result\":\"", name);
    line_find_number(text, "\"result\":", &number);
    return name[0] ? error_named(name) : (int)number;
}

/* Of a call that ERROR is no failure of, or with 0 of any other. */
static void note_last_call(struct digest *digest, const char *symbol, int error)
{
    struct process *process = digest->process;
    if (digest->time_ns < digest->last_call_ns ||
        (error == CUDA_ERROR_DEINITIALIZED && function_ends_runtime(function_find(symbol))))
        return;
    digest->last_call_ns = digest->time_ns;
    process->error_at_end = error;
    if (error)
        snprintf(process->refused_at_end, sizeof process->refused_at_end, "%s", symbol);
}

/* False for an error that is no failure. */
static bool take_error(struct digest *digest, const char *text, size_t length, const char *symbol)
{
    enum function function = function_find(symbol);
    int error = read_error(text);
    digest->process->has_had_errors = true;
    if (result_is_no_failure(function, error)) {
        note_last_call(digest, symbol, error);
        return false;
    }
    digest->weighs_work = true;
    if (digest->last_failure.length == 0 || !function_tidies_up(function) ||
        process_count_work_after(digest->process, digest->last_failure.time_ns) > 0)
        kept_call_replace(&digest->last_failure, stamp(digest, text, length));
    return true;
}

static void note_getter_output(struct process *process, const char *text, size_t length,
                               const char *symbol)
{
    uint64_t free_bytes;
    uint64_t total;
    if (strcmp(symbol, "cuMemGetInfo_v2") == 0 && !LINE_HAS(text, length, "null") &&
        line_find_number(text, "\"free\":", &free_bytes) &&
        line_find_number(text, "\"total\":", &total) &&
        (process->of_total == 0 || free_bytes < process->lowest_free)) {
        process->lowest_free = free_bytes;
        process->of_total = total;
    }
    if (strcmp(symbol, "cuDeviceGetAttribute") == 0 &&
        (LINE_HAS(text, length, "\"pi\":0") || LINE_HAS(text, length, "\"fix\":"))) {
        json_t *call = json_loadb(text, length, 0, NULL);
        int row = call_refused_capability(call);
        process->refused |= row < 0 ? 0 : 1U << row;
        json_decref(call);
    }
}

/* A collective is taken to be pending until any synchronization returns. */
static void note_collective(struct digest *digest, const char *text, size_t length,
                            const struct symbol *symbol)
{
    if (symbol->launches && LINE_HAS(text, length, "nccl") && strstr(text, "\"kernel\":") &&
        !strstr(text, "\"captured\":"))
        kept_call_replace(&digest->last_collective, stamp(digest, text, length));
    else if (digest->time_ns > digest->last_collective.time_ns && symbol->synchronizes)
        digest->last_collective.length = 0;
}

static void take_success(struct digest *digest, const char *text, size_t length,
                         const struct symbol *symbol)
{
    uint64_t device;
    struct process *process = digest->process;
    waits_note_success(&digest->waits, text, symbol->name);
    if (digest->has_collectives)
        note_collective(digest, text, length, symbol);
    if (symbol->is_reading)
        note_getter_output(process, text, length, symbol->name);
    if (symbol->makes_context && line_find_number(text, "\"dev\":", &device))
        process_note_device(process, device);
    if (symbol->is_work)
        process->last_work_ns = greatest(process->last_work_ns, digest->time_ns);
    if (digest->weighs_work)
        cause_note_success(process, symbol->name, digest->time_ns);
}

void digest_take_call(const char *text, size_t length, void *data)
{
    struct digest *digest = data;
    struct process *process = digest->process;
    if (!process)
        return;
    digest->position++;
    struct call_opening opening = call_opening_read(text, length);
    digest->time_ns = opening.is_timed ? opening.time_ns : digest->time_ns;
    process->last_ns = greatest(process->last_ns, digest->time_ns);
    size_t ending = strlen(SUCCESS_ENDING);
    bool has_succeeded =
        (length > ending && !memcmp(text + length - ending, SUCCESS_ENDING, ending)) ||
        LINE_HAS(text, length, "\"result\":\"CUDA_SUCCESS\"");
    if (has_succeeded && !opening.is_timed) {
        note_last_call(digest, "", 0);
        return;
    }
    const struct symbol *symbol = symbol_find(opening.symbol, opening.symbol_length);
    if (has_succeeded &&
        !(process->error_at_end && function_tidies_up(function_find(symbol->name))))
        note_last_call(digest, "", 0);
    if (has_succeeded) {
        take_success(digest, text, length, symbol);
        if (symbol->is_noise)
            return;
    } else if (LINE_HAS(text, length, "\"in_flight\":")) {
        if (json_array_size(process->in_flight) < MOST_IN_FLIGHT)
            json_array_append_new(process->in_flight, json_loadb(text, length, 0, NULL));
    } else if (LINE_HAS(text, length, "\"result\":\"CUDA_ERROR_NOT_READY\"") &&
               function_has(function_find(symbol->name), TRAIT_POLLS)) {
        waits_note_not_ready(&digest->waits, text, length);
        line_find_number(text, "\"latest_ns\":", &digest->time_ns);
        process->last_ns = greatest(process->last_ns, digest->time_ns);
        return;
    } else if (!take_error(digest, text, length, symbol->name)) {
        return;
    }
    last_calls_add(&digest->last_calls, stamp(digest, text, length));
}

/* Up to the cause, which may not be the finding that set the cutoff. */
static void list_last_calls(struct digest *digest)
{
    struct process *process = digest->process;
    bool heeds_cutoff =
        process->cause && finding_time(process->cause) == digest->last_calls.cutoff_ns;
    last_calls_take(&digest->last_calls, heeds_cutoff, process->last_calls);
    if (process->last_failure && member_is(process->cause, "type", "note"))
        last_calls_end_at(process->last_calls, process->last_failure);
}

static void add_places(struct frames *frames, const json_t *lines, bool finds_source)
{
    size_t i;
    json_t *line;
    json_array_foreach (lines, i, line)
        frames_add_place(frames, line, finds_source);
}

json_t *process_sum_up_calls(const struct process *process)
{
    json_t *call = json_deep_copy(process->last_call);
    json_object_del(call, "stack");
    return json_pack("{s:o*,s:I,s:I,s:o*}", "last_call", call, "last_ns",
                     (json_int_t)process->last_ns, "last_work_ns",
                     (json_int_t)process->last_work_ns, "device",
                     process->device < 0 ? NULL : json_integer(process->device));
}

/* While the frames of its trace are still at hand. */
static void find_places(struct digest *digest)
{
    struct process *process = digest->process;
    struct frames *frames = digest->frames;
    add_places(frames, process->findings, true);
    add_places(frames, process->suspects, true);
    add_places(frames, process->running, true);
    add_places(frames, process->waits, true);
    add_places(frames, process->notes, false);
    frames_add_place(frames, (json_t *)process->cause, true);
    add_places(frames, process->last_calls, false);
    frames_add_place(frames, process->last_failure, process_has_failed(process));
    frames_add_place(frames, process->last_collective, true);
    frames_add_place(frames, process->last_call, !digest->is_quiet);
    add_places(frames, process->holders, !digest->is_quiet || process->cause);
}

void digest_close_process(struct digest *digest)
{
    struct process *process = digest->process;
    if (!process)
        return;
    process->last_failure = kept_call_parse(&digest->last_failure);
    process->last_collective = kept_call_parse(&digest->last_collective);
    rank_facts_complete(process);
    uint64_t read_at_ns = member_number(process->summary, "read_at_us") * 1000;
    process->end_ns =
        greatest(process->last_ns, member_number(process->header, "start_ns") +
                                       saturating_sub(read_at_ns, header_start(process->header)));
    process->knows_launches = process->summary && !json_object_get(process->summary, "shortened") &&
                              !member_is(process->header, "version", "0.1.0");
    waits_finish(&digest->waits, process);
    cause_choose(process);
    list_last_calls(digest);
    rank_facts_choose_last_call(process);
    find_places(digest);
    details_put_away(digest->details, process);
    digest->process = NULL;
}

static void open_process(struct digest *digest, json_t *header)
{
    struct job *job = digest->job;
    digest_close_process(digest);
    digest->ordinal++;
    if (!rank_filter_admits(digest->filter, header))
        return;
    utarray_extend_back(&job->processes);
    *digest = (struct digest){.frames = digest->frames,
                              .filter = digest->filter,
                              .details = digest->details,
                              .job = job,
                              .path = digest->path,
                              .ordinal = digest->ordinal,
                              .is_quiet = digest->is_quiet,
                              .process = utarray_back(&job->processes),
                              .last_calls.cutoff_ns = UINT64_MAX};
    *digest->process = (struct process){.path = digest->path,
                                        .ordinal = digest->ordinal,
                                        .header = json_incref(header),
                                        .device = -1,
                                        .findings = json_array(),
                                        .notes = json_array(),
                                        .last_calls = json_array(),
                                        .in_flight = json_array(),
                                        .suspects = json_array(),
                                        .running = json_array(),
                                        .holders = json_array(),
                                        .waits = json_array()};
}

static void take_finding(struct digest *digest, json_t *finding)
{
    struct process *process = digest->process;
    if (json_array_size(process->findings) == MOST_FINDINGS)
        return;
    json_array_append(process->findings, finding);
    const json_t *cause = cause_among_findings(process);
    digest->weighs_work |= cause != NULL;
    digest->last_calls.cutoff_ns = cause && finding_time(cause) ? finding_time(cause) : UINT64_MAX;
}

static void replace(json_t **kept, json_t *line)
{
    json_decref(*kept);
    *kept = json_incref(line);
}

static void take_shortage(struct digest *digest, json_t *shortage)
{
    struct process *process = digest->process;
    if (member_is(shortage, "id", "low-start"))
        replace(&process->low_start, shortage);
    frames_add_place(digest->frames, shortage, false);
    json_object_del(shortage, "stack");
    size_t i;
    json_t *finding;
    json_array_foreach (process->findings, i, finding)
        if (member_is(finding, "id", member_text(shortage, "id")) &&
            member_is(finding, "outcome", "unrepaired"))
            json_object_set(finding, "latest", shortage);
}

void digest_count_launches(struct digest *digest, const char *name, uint64_t count)
{
    json_t *kernels = digest->job->kernels;
    if (!json_object_get(kernels, name) && json_object_size(kernels) < MOST_KERNELS)
        json_object_set_new(kernels, name, json_integer((json_int_t)json_object_size(kernels) + 1));
    if (json_object_get(kernels, name))
        *number_map_at(&digest->process->launches, member_number(kernels, name)) += count;
}

static void take_kernel(struct digest *digest, const json_t *line)
{
    const char *name = member_text(line, "name");
    digest->has_collectives |= strstr(name, "nccl") != NULL;
    digest_count_launches(digest, name, member_number(line, "launches"));
}

static void append_within(json_t *lines, json_t *line, size_t most)
{
    if (json_array_size(lines) < most)
        json_array_append(lines, line);
}

bool digest_take_line(const char *type, json_t *line, void *data)
{
    struct digest *digest = data;
    if (strcmp(type, "header") == 0) {
        open_process(digest, line);
    } else if (digest->process && strcmp(type, "finding") == 0) {
        take_finding(digest, line);
    } else if (digest->process && strcmp(type, "note") == 0) {
        append_within(digest->process->notes, line, MOST_FINDINGS);
    } else if (digest->process && strcmp(type, "kernel") == 0) {
        take_kernel(digest, line);
    } else if (digest->process && strcmp(type, "suspect") == 0) {
        append_within(digest->process->suspects, line, MOST_WORK);
    } else if (digest->process && strcmp(type, "running") == 0) {
        append_within(digest->process->running, line, MOST_WORK);
    } else if (digest->process && strcmp(type, "shortage") == 0) {
        take_shortage(digest, line);
    } else if (digest->process && strcmp(type, "holder") == 0) {
        append_within(digest->process->holders, line, MOST_HOLDER_LINES);
    } else if (digest->process && strcmp(type, "memory") == 0) {
        replace(&digest->process->memory, line);
    } else if (digest->process && strcmp(type, "summary") == 0) {
        digest->process->summary = json_incref(line);
        digest_close_process(digest);
    }
    return true;
}
