/* Finds, as a trace's calls go by, what each thread is waiting in at its end: a call that has not
 * returned, or a query that it repeats and that keeps saying "not ready". */
#pragma once

#include "cli/traces/job.h"
#include "cli/util/number_map.h"

/* All zeros is an empty one. */
struct waits {
    struct poller *pollers;
    struct number_map *ended_ns; /* by thread: when its own work last ended its polling */
};

/* For a query that has returned 600. */
void waits_note_not_ready(struct waits *waits, const char *text, size_t length);

/* For a timed call that has succeeded. */
void waits_note_success(struct waits *waits, const char *text, const char *symbol);

/* Fills the process's waits, longest first, from these and its calls in flight. Each is its call's
 * line with "waited_ns", and for a repeated query "polls". Leaves WAITS empty. */
void waits_finish(struct waits *waits, struct process *process);
