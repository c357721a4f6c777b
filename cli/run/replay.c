/* Finds what the driver refused, and at which of each function's calls, unless a full card is the
 * reason. */
#include "cli/run/replay.h"

#include "api/cuda_api.h"
#include "api/schema.h"
#include "api/traits.h"
#include "cli/run/replay_card.h"
#include "cli/traces/blame.h"
#include "cli/traces/call_error.h"
#include "cli/traces/capabilities.h"
#include "cli/traces/find.h"
#include "cli/traces/job.h"
#include "cli/traces/job_read.h"
#include "cli/util/containers.h"
#include "cli/util/json_member.h"
#include "cli/util/messages.h"
#include "cli/util/xalloc.h"
#include "config/settings.h"
#include "util/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Consecutive calls of one function that failed with one error. */
struct failure_range {
    enum function function;
    int error;
    uint64_t first; /* calls, from 1 */
    uint64_t last;
    uint64_t time_ns;    /* of the last */
    uint64_t retries;    /* that the wait fix will have made before the first: a rule counts them */
    bool has_passed;     /* the last one worked when a fix tried it again */
    bool was_taken_over; /* by a fix, after which the driver was not seen to succeed */
};

struct replay {
    UT_array ranges;               /* of struct failure_range */
    size_t latest[FUNCTION_COUNT]; /* each function's last range, from 1 */
    uint64_t retries[FUNCTION_COUNT];
    size_t unknown;
    uint64_t latest_work_ns; /* an allocation, a launch or a copy that worked */
    uint32_t fixes;          /* FIX_BITs of those that hid a failure from the program */
    struct replay_card card;
};

static bool worked_when_retried(const json_t *call)
{
    return member_number(call, "attempts") > 1 && call_error(call, "result") == 0 &&
           (member_is(call, "fix", "wait") || member_is(call, "fix", "pool-reclaim") ||
            member_is(call, "fix", "pool"));
}

static uint32_t find_fix_bit(const json_t *call)
{
    for (enum fix fix = FIX_NONE + 1; fix < FIX_COUNT; fix++)
        if (fix_table[fix].selectable && member_is(call, "fix", fix_table[fix].name))
            return FIX_BIT(fix);
    return 0;
}

static void take_call(json_t *call, void *data)
{
    struct replay *replay = data;
    const char *symbol = member_text(call, "fn");
    int error = call_driver_error(call);
    if (!member_is(call, "type", "call") || is_routine_error(symbol, error))
        return;
    enum function function = function_find(symbol);
    uint64_t nth = member_number(call, "nth");
    if (function == FUNCTION_COUNT || error < 0 || (error && (nth == 0 || nth > INT64_MAX))) {
        replay->unknown += error != 0;
        return;
    }
    struct failure_range *range =
        replay->latest[function] ? utarray_eltptr(&replay->ranges, replay->latest[function] - 1)
                                 : NULL;
    if (call_error(call, "result") == 0 &&
        function_has(function, TRAIT_ALLOCATES | TRAIT_LAUNCHES | TRAIT_COPIES))
        replay->latest_work_ns = greatest(replay->latest_work_ns, member_number(call, "t_ns"));
    replay->fixes |= error ? find_fix_bit(call) : 0;
    if (error == CUDA_ERROR_OUT_OF_MEMORY && replay_card_explains(&replay->card, call))
        return;
    if (error == 0) {
        if (range && !json_object_get(call, "fix"))
            range->was_taken_over = false;
        return;
    }
    /* Threads that fail together may all have seen the same count. */
    if (!range || range->error != error || nth > range->last + 1 || nth < range->first ||
        range->retries != replay->retries[function]) {
        utarray_extend_back(&replay->ranges);
        range = utarray_back(&replay->ranges);
        replay->latest[function] = utarray_len(&replay->ranges);
        *range = (struct failure_range){.function = function,
                                        .error = error,
                                        .first = nth,
                                        .retries = replay->retries[function]};
    }
    range->last = greatest(range->last, nth);
    /* A quick getter has no time, and came after the work so far. */
    range->time_ns = json_object_get(call, "t_ns") ? member_number(call, "t_ns")
                                                   : greatest(replay->latest_work_ns, 1);
    range->has_passed = worked_when_retried(call);
    range->was_taken_over = json_object_get(call, "fix") && !range->has_passed;
    replay->retries[function] +=
        member_is(call, "fix", "wait") && fix_is_on(FIX_WAIT) && settings.wait_ns > 0;
}

static bool got_over(const struct replay *replay, const struct failure_range *range,
                     const struct process *process)
{
    /* A fault ends its context, however the program then ends. */
    if (member_is(process->cause, "id", "kernel-fault") &&
        member_number(json_object_get(process->cause, "evidence"), "error") ==
            (uint64_t)range->error)
        return false;
    return (member_is(process->summary, "ended", "exit") && !process_has_failed(process)) ||
           (range->time_ns > 0 && replay->latest_work_ns > range->time_ns);
}

/* Of a function's last failures. What never passed there must not pass for a program that tries
 * once more here, and what the program got over must not stop one that makes more calls. */
static bool is_permanent(const struct replay *replay, const struct failure_range *range,
                         const struct process *process)
{
    const json_t *counts = json_object_get(json_object_get(process->summary, "functions"),
                                           function_name(range->function));
    if (range->has_passed || range->was_taken_over)
        return range->was_taken_over;
    return range->last >= member_number(counts, "calls") &&
           (range->first == 1 || !got_over(replay, range, process));
}

static void put_rule(FILE *rules, const struct replay *replay, size_t index,
                     const struct process *process)
{
    const struct failure_range *range = utarray_eltptr(&replay->ranges, index);
    fprintf(rules, "%s:error=%d:when=%" PRIu64, function_name(range->function), range->error,
            range->first + range->retries);
    if (replay->latest[range->function] == index + 1 && is_permanent(replay, range, process))
        fputc('+', rules);
    else if (range->last > range->first)
        fprintf(rules, "..%" PRIu64, range->last + range->retries);
    fputc(',', rules);
}

/* Where there are too many: the first failure of each function, and then the latest ones. */
static size_t put_rules(FILE *rules, const struct replay *replay, size_t room,
                        const struct process *process)
{
    const struct failure_range *ranges = utarray_front(&replay->ranges);
    size_t count = utarray_len(&replay->ranges);
    bool *is_chosen = xcalloc(count, sizeof *is_chosen);
    bool is_seen[FUNCTION_COUNT] = {0};
    size_t left = room;
    for (size_t i = 0; i < count; i++) {
        is_chosen[i] = !is_seen[ranges[i].function] && left > room / 2;
        is_seen[ranges[i].function] = true;
        left -= is_chosen[i];
    }
    for (size_t i = count; i-- > 0 && left > 0;) {
        left -= !is_chosen[i];
        is_chosen[i] = true;
    }
    for (size_t i = 0; i < count; i++)
        if (is_chosen[i])
            put_rule(rules, replay, i, process);
    free(is_chosen);
    return count - (room - left);
}

/* With those fixes off, the program stops at a failure that it never saw there. */
static void suggest_fixes(const struct replay *replay, const struct process *process)
{
    char buffer[512];
    struct text names = TEXT_IN(buffer);
    if (!(process->cause || process_has_failed(process)) || !(replay->fixes & ~settings.fixes))
        return;
    for (enum fix fix = FIX_NONE + 1; fix < FIX_COUNT; fix++) {
        if (replay->fixes & FIX_BIT(fix)) {
            text_put(&names, ",");
            text_put(&names, fix_table[fix].name);
        }
    }
    cli_warn("fixes got that run past some of its failures. To get as far: --fixes none%s%s",
             text_string(&names), replay->fixes & FIX_BIT(FIX_SPILL) ? " --spill SIZE" : "");
}

static char *derive_from(const struct process *process, size_t room)
{
    static struct replay replay;
    replay = (struct replay){.ranges = ARRAY_OF(struct failure_range, NULL)};
    char *text = NULL;
    size_t size = 0;
    bool is_read =
        replay_card_derive(&replay.card, process) && process_reread(process, take_call, &replay);
    FILE *rules = is_read ? open_memstream(&text, &size) : NULL;
    if (rules) {
        if (replay.card.total > 0 && room > 0) {
            replay_card_put_rule(&replay.card, rules);
            room--;
        }
        for (int i = 0; i < CAPABILITY_COUNT && room > 0; i++) {
            if (process->refused >> i & 1) {
                fprintf(rules, "cuDeviceGetAttribute:attribute=%d:value=0,",
                        capabilities[i].attribute);
                room--;
            }
        }
        size_t left_out = put_rules(rules, &replay, room, process);
        fclose(rules);
        if (left_out > 0)
            cli_warn("warning: %zu failures are left out: there can be %d rules.", left_out,
                     MOST_INJECT_RULES);
        if (replay.unknown > 0)
            cli_warn(
                "warning: %zu failures are left out: this build does not know their function or "
                "code.",
                replay.unknown);
        if (size == 0)
            cli_warn("%s: nothing to replay: the driver refused no call and no capability.",
                     process->path);
        else
            suggest_fixes(&replay, process);
    }
    replay_card_free(&replay.card);
    utarray_done(&replay.ranges);
    if (size == 0) {
        free(text);
        return NULL;
    }
    text[size - 1] = '\0';
    return text;
}

char *replay_derive(char *path, size_t room)
{
    UT_array paths = ARRAY_OF_STRINGS;
    struct job job;
    job_init(&job);
    char *rules = NULL;
    if (traces_find(&paths, &path, 1) && job_read(&job, &paths, false) && job_count(&job) > 0)
        rules = derive_from(job_blame(&job, false), room);
    for (const char *rule = rules; rule; rule = strchr(rule, ',') ? strchr(rule, ',') + 1 : NULL)
        cli_warn("replaying %.*s", (int)strcspn(rule, ","), rule);
    job_free(&job);
    utarray_done(&paths);
    return rules;
}
