/* Whether the device may still be working, as far as the program's calls show. */
#pragma once

#include "driver/call.h"

#include <stdatomic.h>

#define NO_STREAM 0
#define SEVERAL_STREAMS UINT64_MAX

/* Here so that a launch's usual case, which reads one cache line, is part of its wrapper. */
extern struct activity {
    _Alignas(16) _Atomic uint64_t busy_stream;
    atomic_uint waiters;
} activity __attribute__((visibility("hidden")));

void activity_note_change(CUstream stream);

/* After a call that may have left work on STREAM. */
static inline void activity_note(CUstream stream)
{
    uint64_t busy = activity.busy_stream;
    if (UNLIKELY((busy != (uintptr_t)stream && busy != SEVERAL_STREAMS) || activity.waiters > 0))
        activity_note_change(stream);
}

/* Bracket a synchronization of STREAM, or of the whole context with NULL. The second is true if it
 * succeeded and has left nothing running: no other stream had work, and none came meanwhile. */
void activity_begin_wait(void);
bool activity_end_wait(CUstream stream, bool has_succeeded);

/* Differs for each thread's own stream, which all go by one handle. Never 0. */
uint64_t stream_identity(CUstream stream);
