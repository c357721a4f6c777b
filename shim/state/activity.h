/* Whether the device may still be working, as far as the program's calls show. */
#pragma once

#include "driver/call.h"

/* After a call that may have left work on STREAM. */
void activity_note(CUstream stream);

/* Bracket a synchronization of STREAM, or of the whole context with NULL. The second is true if it
 * succeeded and has left nothing running: no other stream had work, and none came meanwhile. */
void activity_begin_wait(void);
bool activity_end_wait(CUstream stream, bool has_succeeded);

/* Differs for each thread's own stream, which all go by one handle. Never 0. */
uint64_t stream_identity(CUstream stream);
