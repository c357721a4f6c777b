/* Writes a ring as a JSON Lines trace: the shim does at exit, the command does for a ring file. */
#pragma once

#include "common/ring.h"

/* How every trace starts. "true" or "false" follows. */
#define TRACE_OPENING "{\"type\":\"header\",\"format\":1,\"problem\":"

/* Whether the process has a finding, died, or exited with a failing status. */
bool ring_shows_problem(const struct ring *ring, bool is_live);

/* The ring may be written meanwhile. IS_LIVE says whether its process exists. Async-signal-safe.
 * Returns 0 or an errno. */
int ring_dump(const struct ring *ring, bool is_live, int fd);
