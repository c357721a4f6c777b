/* What the program's own calls have shown about its contexts. The shim never retains a primary
 * context to find out: that could start one, or end one with its release. */
#pragma once

#include "driver/call.h"

/* The device's primary context if the program has it running, otherwise NULL. */
CUcontext context_primary(int device);

/* How many contexts are running. */
unsigned context_count(void);

/* The context that CALL may end, or NULL. */
CUcontext context_at_stake(const struct call *call);

/* After CALL has succeeded. Sets its ended_context where it destroyed one. */
void contexts_note(struct call *call);

bool contexts_watch(enum family family);
void contexts_reset_in_child(void);
