/* Reads traces into a job, keeping of each only what a report needs. */
#pragma once

#include "cli/traces/job.h"
#include "cli/util/containers.h"
#include "util/base.h"

/* Shows its progress on a terminal. False if a file could not be read; the others still are. */
bool job_read(struct job *job, const UT_array *paths, bool is_quiet);

/* The same for only the processes of RANK, which may be EVERY_RANK. */
bool job_read_rank(struct job *job, const UT_array *paths, int64_t rank, bool is_quiet);
