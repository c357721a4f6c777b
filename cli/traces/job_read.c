/* Reads a job's files, several at a time. */
#include "cli/traces/job_read.h"

#include "cli/traces/details.h"
#include "cli/traces/digest.h"
#include "cli/traces/process_tree.h"
#include "cli/util/json_member.h"
#include "cli/util/parallel.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BATCH_FILES 16
#define FEW_NAMES 4096 /* of frames and kernels: about a megabyte */

/* A file that some thread has read into a job of its own, up to where its process would be closed.
 * Closing starts programs and fills caches that have limits, so it is left for the file's turn. */
struct ahead {
    struct digest digest; /* first, since digest_take_call gets this too */
    struct job job;
    struct frames frames;
    struct rank_filter filter;
    bool has_more_traces;
    bool is_usable; /* otherwise the file is read again in its turn */
};

static bool take_line_ahead(const char *type, json_t *line, void *data)
{
    struct ahead *ahead = data;
    struct process *process = ahead->digest.process;
    ahead->has_more_traces |= process && strcmp(type, "header") == 0;
    if (process && strcmp(type, "summary") == 0) {
        json_decref(process->summary);
        process->summary = json_incref(line);
    } else if (!ahead->has_more_traces) {
        digest_take_line(type, line, &ahead->digest);
    }
    return !ahead->has_more_traces;
}

struct batch {
    char *const *paths;
    struct ahead *files[BATCH_FILES];
};

/* A batch ends before a pipe, since the later files may change while that is waited for. */
static size_t measure_batch(char *const *paths, size_t count)
{
    size_t size = 0;
    while (size < least(count, BATCH_FILES) && trace_can_be_reread(paths[size]))
        size++;
    return size;
}

/* False if the file holds so much memory that no more should be read before its turn. */
static bool read_ahead(size_t index, void *data)
{
    struct batch *batch = data;
    struct ahead *ahead = batch->files[index] = xcalloc(1, sizeof *ahead);
    struct digest *digest = &ahead->digest;
    job_init(&ahead->job);
    ahead->job.kernels = json_object();
    ahead->filter = rank_filter_of(EVERY_RANK);
    *digest = (struct digest){.frames = &ahead->frames,
                              .filter = &ahead->filter,
                              .job = &ahead->job,
                              .path = batch->paths[index]};
    struct trace_handlers handlers = {take_line_ahead, digest_take_call, ahead,
                                      .frames = digest->frames};
    ahead->is_usable = read_trace_ahead(digest->path, handlers) && !ahead->has_more_traces &&
                       json_object_size(ahead->job.kernels) < MOST_KERNELS;
    return frames_count(&ahead->frames) + json_object_size(ahead->job.kernels) <= FEW_NAMES;
}

/* Moves its process to the job that WHOLE reads into, where kernels have other numbers. */
static void adopt_process(struct ahead *ahead, const struct digest *whole)
{
    struct digest *digest = &ahead->digest;
    struct number_map *launches = digest->process->launches;
    digest->process->launches = NULL;
    utarray_push_back(&whole->job->processes, digest->process);
    *digest->process = (struct process){0};
    digest->process = utarray_back(&whole->job->processes);
    digest->job = whole->job;
    digest->details = whole->details;
    digest->is_quiet = whole->is_quiet;
    const char *name;
    const json_t *number;
    json_object_foreach (ahead->job.kernels, name, number)
        digest_count_launches(digest, name,
                              number_map_get(launches, (uint64_t)json_integer_value(number)));
    number_map_free(&launches);
    digest_close_process(digest);
}

/* Frees AHEAD. False if its file has yet to be read. */
static bool finish_ahead(struct ahead *ahead, const struct digest *whole)
{
    struct process *process = ahead->digest.process;
    bool is_usable = process && ahead->is_usable;
    if (is_usable)
        adopt_process(ahead, whole);
    else if (process)
        waits_finish(&ahead->digest.waits, process);
    frames_reset(&ahead->frames, NULL);
    job_free(&ahead->job);
    free(ahead);
    return is_usable;
}

/* WHOLE has what the job's files share. */
static bool read_in_turn(const char *path, const struct digest *whole)
{
    if (!rank_filter_admits_file(whole->filter, path))
        return true;
    struct digest digest = *whole;
    digest.path = path;
    bool is_read =
        read_trace(path, (struct trace_handlers){digest_take_line, digest_take_call, &digest,
                                                 digest.is_quiet, digest.frames});
    digest_close_process(&digest);
    return is_read;
}

/* Threads read a batch of files ahead, and end. Whatever shows, or depends on the files' order,
 * happens here, so the result is that of reading them one by one. */
static bool read_files(const UT_array *paths, const struct digest *whole)
{
    char *const *path = utarray_front(paths);
    size_t count = utarray_len(paths);
    /* For one rank, most files are read no further than their headers. */
    size_t threads = count > 1 && !whole->job->is_one_rank ? parallel_count_threads() : 1;
    bool shows_progress = !whole->is_quiet && count > 1 && isatty(STDERR_FILENO);
    bool is_whole = true;
    struct batch batch = {0};
    for (size_t i = 0, start = 0, end = 0; i < count; i++) {
        /* The cursor goes back, so that a warning or the next count overwrites it. */
        if (shows_progress)
            fprintf(stderr, "cudafix: reading %zu of %zu\r", i + 1, count);
        if (threads > 1 && i >= end) {
            start = end = i;
            batch.paths = path + start;
            end += parallel_for(measure_batch(batch.paths, count - start), threads, read_ahead,
                                &batch);
        }
        if (i >= end || !finish_ahead(batch.files[i - start], whole))
            is_whole &= read_in_turn(path[i], whole);
    }
    if (shows_progress)
        fprintf(stderr, "%40s\r", "");
    return is_whole;
}

bool job_read_rank(struct job *job, const UT_array *paths, int64_t rank, bool is_quiet)
{
    struct frames frames = {0};
    struct rank_filter filter = rank_filter_of(rank);
    json_t *details = json_array();
    job_init(job);
    job->kernels = json_object();
    job->is_one_rank = rank != EVERY_RANK;
    struct digest whole = {
        .frames = &frames, .filter = &filter, .details = details, .job = job, .is_quiet = is_quiet};
    bool is_whole = read_files(paths, &whole);
    frames_reset(&frames, NULL);
    process_tree_link(job);
    details_give_to_blamed(details, job);
    json_decref(details);
    return rank_filter_finish(&filter) && is_whole;
}

bool job_read(struct job *job, const UT_array *paths, bool is_quiet)
{
    return job_read_rank(job, paths, EVERY_RANK, is_quiet);
}
