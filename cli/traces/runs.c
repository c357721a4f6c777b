/* Groups files by their run, and reads one run at a time, so that memory does not grow with the
 * folder. */
#include "cli/traces/runs.h"

#include "cli/traces/find.h"
#include "cli/traces/job_read.h"
#include "cli/traces/reader.h"
#include "cli/traces/same_run.h"
#include "cli/traces/verdict.h"
#include "cli/util/json_member.h"
#include "cli/util/terminal.h"
#include "format/trace_name.h"
#include "util/folder.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Every bundle has this for its run. */
#define REDACTED_RUN "redacted"

static json_t *array_at(json_t *object, const char *key)
{
    if (!json_object_get(object, key))
        json_object_set_new_nocheck(object, key, json_array());
    return json_object_get(object, key);
}

static void add_finding(json_t *sums, const json_t *finding)
{
    const char *id = member_text(finding, "id");
    const char *outcome = member_text(finding, "outcome");
    uint64_t count = member_number(finding, "count");
    size_t i;
    json_t *sum;
    json_array_foreach (sums, i, sum) {
        if (member_is(sum, "id", id) && member_is(sum, "outcome", outcome)) {
            count += member_number(sum, "count");
            json_object_set_new(sum, "count", json_integer((json_int_t)count));
            return;
        }
    }
    json_array_append_new(
        sums, json_pack("{s:s,s:s,s:I}", "id", id, "outcome", outcome, "count", (json_int_t)count));
}

/* JSON cannot hold a name that is not UTF-8. */
static json_t *quote_path(const char *path)
{
    char *escaped = terminal_escape(path);
    json_t *text = json_string(path);
    text = text ? text : json_string(escaped);
    free(escaped);
    return text;
}

static json_t *sum_up(const struct job *job)
{
    struct verdict verdict = verdict_of(job, NULL);
    const struct process *blamed = verdict.process;
    const char *start = member_text(blamed->header, "start");
    json_t *findings = json_array();
    json_t *paths = json_array();
    const char *last_path = NULL;
    ARRAY_FOREACH (const struct process, process, &job->processes) {
        if (strcmp(member_text(process->header, "start"), start) < 0)
            start = member_text(process->header, "start");
        if (process->path != last_path)
            json_array_append_new(paths, quote_path(last_path = process->path));
        size_t i;
        const json_t *finding;
        json_array_foreach (process->findings, i, finding)
            add_finding(findings, finding);
    }
    json_t *run = json_pack(
        "{s:s,s:s,s:s,s:b,s:s?,s:s,s:s,s:s,s:o?,s:I,s:o,s:o}", "run",
        member_text(blamed->header, "run"), "start", start, "outcome", verdict_name(verdict.kind),
        "failed", verdict.kind <= VERDICT_UNEXPLAINED, "cause",
        blamed->cause ? member_text(blamed->cause, "id") : NULL, "program",
        member_text(blamed->header, "program"), "host", member_text(blamed->header, "host"), "job",
        member_text(blamed->header, "job"), "path", quote_path(blamed->path), "processes",
        (json_int_t)job_count(job), "findings", findings, "paths", paths);
    if (member_is(run, "job", ""))
        json_object_del(run, "job");
    verdict_free(&verdict);
    return run;
}

static int compare_process_starts(const void *left, const void *right)
{
    return strcmp(member_text(((const struct process *)left)->header, "start"),
                  member_text(((const struct process *)right)->header, "start"));
}

/* For each of PROCESSES, the index of the last of its run. To be freed. Files have been grouped
 * already, but an archive, or traces that were joined, may hold several runs. */
static size_t *group_processes(const UT_array *processes)
{
    UT_array traces = ARRAY_OF(struct trace_outline, NULL);
    bool is_joined = false;
    ARRAY_FOREACH (const struct process, process, processes) {
        utarray_push_back(&traces, (&(struct trace_outline){process->header, process->summary}));
        is_joined |= process->ordinal > 1;
    }
    size_t *lasts = is_joined ? same_run_group_traces(&traces)
                              : xcalloc(utarray_len(&traces) + 1, sizeof *lasts);
    utarray_done(&traces);
    return lasts;
}

static void add_runs_of(UT_array *runs, const struct job *job)
{
    UT_array sorted = ARRAY_OF(struct process, NULL);
    utarray_concat(&sorted, &job->processes);
    array_sort(&sorted, compare_process_starts);
    const struct process *processes = utarray_front(&sorted);
    size_t *lasts = group_processes(&sorted);
    json_t *members = json_object();
    for (size_t i = 0; i < job_count(job); i++) {
        char last[24];
        snprintf(last, sizeof last, "%zu", lasts[i]);
        json_array_append_new(array_at(members, last), json_integer((json_int_t)i));
    }
    const char *name;
    const json_t *indexes;
    json_object_foreach (members, name, indexes) {
        struct job part = *job;
        part.processes = ARRAY_OF(struct process, NULL);
        size_t i;
        const json_t *index;
        json_array_foreach (indexes, i, index)
            utarray_push_back(&part.processes, &processes[json_integer_value(index)]);
        json_t *run = sum_up(json_object_size(members) == 1 ? job : &part);
        utarray_push_back(runs, &run);
        utarray_done(&part.processes);
    }
    json_decref(members);
    free(lasts);
    utarray_done(&sorted);
}

/* While a folder is read, processes exit and leave a trace in place of their ring, and old files
 * are pruned. Returns the path to read now, to be freed; or NULL. */
static char *follow_path(const char *path)
{
    if (!trace_name_is_ours(basename(path)) || access(path, F_OK) == 0)
        return xstrdup(path);
    return name_ends_with(path, ".ring") ? traces_find_sibling(path, ".ring", ".jsonl") : NULL;
}

static bool has_lost_file(const UT_array *paths)
{
    bool has_lost = false;
    ARRAY_FOREACH (char *, path, paths) {
        char *current = follow_path(*path);
        has_lost |= !current;
        free(current);
    }
    return has_lost;
}

/* For each run, the array of its paths. A pipe can be read only once, and is a group by itself. */
static json_t *group_paths(const UT_array *paths)
{
    json_t *groups = json_object();
    UT_array with_runs = ARRAY_OF_STRINGS;
    ARRAY_FOREACH (char *, found, paths) {
        char *path = follow_path(*found);
        if (!path)
            continue;
        struct stat status;
        bool is_file =
            strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISREG(status.st_mode);
        json_t *header = is_file ? read_header(path) : NULL;
        if (header && !member_is(header, "run", REDACTED_RUN)) {
            utarray_push_back(&with_runs, &path);
        } else {
            json_array_append_new(array_at(groups, path), json_string_nocheck(path));
            free(path);
        }
        json_decref(header);
    }
    size_t *lasts = same_run_group(&with_runs);
    char **names = utarray_front(&with_runs);
    for (size_t i = 0; i < utarray_len(&with_runs); i++)
        json_array_append_new(array_at(groups, names[lasts[i]]), json_string_nocheck(names[i]));
    free(lasts);
    utarray_done(&with_runs);
    return groups;
}

static int compare_starts(const void *left, const void *right)
{
    const json_t *a = *(json_t *const *)left;
    const json_t *b = *(json_t *const *)right;
    int order = strcmp(member_text(a, "start"), member_text(b, "start"));
    return order ? order : strcmp(member_text(a, "path"), member_text(b, "path"));
}

json_t *runs_read(const UT_array *paths, bool *is_whole)
{
    UT_array runs = ARRAY_OF(json_t *, NULL);
    json_t *groups = group_paths(paths);
    const char *name;
    const json_t *group;
    json_object_foreach (groups, name, group) {
        UT_array own = ARRAY_OF_STRINGS;
        size_t i;
        const json_t *path;
        json_array_foreach (group, i, path) {
            char *current = follow_path(json_string_value(path));
            if (current)
                utarray_push_back(&own, &current);
        }
        struct job job;
        *is_whole &= job_read(&job, &own, false) || has_lost_file(&own);
        add_runs_of(&runs, &job);
        job_free(&job);
        utarray_done(&own);
    }
    json_decref(groups);

    json_t *sorted = json_array();
    array_sort(&runs, compare_starts);
    ARRAY_FOREACH (json_t *, run, &runs)
        json_array_append_new(sorted, *run);
    utarray_done(&runs);
    return sorted;
}
