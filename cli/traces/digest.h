/* Turns the lines of a trace into a process, keeping only what a report needs. */
#pragma once

#include "cli/traces/job.h"
#include "cli/traces/kept_calls.h"
#include "cli/traces/rank_filter.h"
#include "cli/traces/reader.h"
#include "cli/traces/waits.h"

#define MOST_KERNELS 100000

struct digest {
    struct frames *frames;
    struct rank_filter *filter;
    json_t *details; /* see details.h */
    struct job *job;
    const char *path;
    size_t ordinal;
    bool is_quiet;
    struct process *process; /* NULL between traces */
    uint64_t position;
    uint64_t time_ns; /* an untimed call takes that of the line before */
    struct last_calls last_calls;
    bool weighs_work; /* there is a failure that it may get past */
    uint64_t last_call_ns;
    struct kept_call last_failure;
    bool has_collectives;
    struct kept_call last_collective;
    struct waits waits;
};

/* The handlers of reader.h, whose DATA is a struct digest. */
bool digest_take_line(const char *type, json_t *line, void *data);
void digest_take_call(const char *text, size_t length, void *data);

/* Adds to the open process's launches of the kernel with that NAME. */
void digest_count_launches(struct digest *digest, const char *name, uint64_t count);

/* After a trace's last line. It does nothing if no process is open. */
void digest_close_process(struct digest *digest);

/* A new object with the members by which a summary stands in for the calls of its process. */
json_t *process_sum_up_calls(const struct process *process);
