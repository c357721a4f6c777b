/* Which streams are capturing, and which kernels and copies each graph has. */
#pragma once

#include "driver/call.h"
#include "format/work_layout.h"

/* While this is not 0, calls that queue work must come through graph_contents_before. */
extern atomic_uint captures_open __attribute__((visibility("hidden")));

/* How many there have been. */
extern atomic_uint captures_begun __attribute__((visibility("hidden")));

/* Whether a capture that this thread has begun is still open. */
bool thread_is_capturing(void);

/* All zeros unless the call's stream, which must be valid, is capturing. Asking ruins no capture.
 */
struct call_capture ask_capture(const struct call *call);

/* Whether the two steps below need to see FUNCTION at other times too. */
bool graph_contents_watch(enum function function);

/* Around the driver's call. The first sets the call's capture. */
void graph_contents_before(struct call *call);
void graph_contents_after(const struct call *call);

/* What CALL launches or copies. */
struct work work_of(const struct call *call);

/* Gives VISIT what EXECUTABLE held when it was launched at TICKS, and is false if that is not
 * known. VISIT takes no lock. */
bool graph_contents_visit(CUgraphExec executable, uint64_t ticks,
                          void (*visit)(struct work member, void *data), void *data);

void graph_contents_reset_in_child(void);
