/* Sleeps of growing, jittered length, which Ctrl-C ends on the main thread and no other signal
 * does. It installs no handler. */
#pragma once

#include "util/base.h"

#include <signal.h>

struct backoff {
    uint64_t deadline_ns;
    uint64_t step_ns;
    bool heeds_interrupt;
    bool is_interrupted;
    sigset_t program_mask;
};

void backoff_begin(struct backoff *backoff, uint64_t deadline_ns);

/* False, without a further attempt being due, once the deadline has passed or Ctrl-C has come. */
bool backoff_sleep(struct backoff *backoff);

void backoff_end(struct backoff *backoff);
