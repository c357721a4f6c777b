/* Keeps the ledger in step with the program's calls. */
#pragma once

#include "driver/call.h"
#include "state/ledger.h"

bool ledger_calls_watch(enum function function);

/* Before any fix sees the call, since a fix may allocate for it. */
void ledger_calls_begin(const struct call *call);

/* Issues the call. An entry leaves the ledger before the driver frees its memory, since after that
 * another thread may be given the same address; it comes back if the driver refuses. */
void ledger_calls_issue(struct call *call);

/* Whether an allocation only became a node of a graph, which takes no memory until it is launched.
 */
bool ledger_calls_is_captured(const struct call *call);

/* After a cuMemAllocAsync that the driver has served. */
void ledger_calls_add_to_current_pool(const struct call_words *call, int device);

/* After the call has succeeded, at whichever attempt. */
void ledger_calls_note(struct call *call);
