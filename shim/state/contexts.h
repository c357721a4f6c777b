/* What the program's own calls have shown about its contexts. The shim never retains a primary
 * context that may not be running: that could start one, or end one with its release. */
#pragma once

#include "driver/call.h"

/* The device's primary context if the program has it running, otherwise NULL. */
CUcontext context_primary(int device);

/* How many contexts are running. */
unsigned context_count(void);

/* Whether the process has ever had more than one at a time. */
extern atomic_bool contexts_have_been_several __attribute__((visibility("hidden")));

/* The context that has CONTEXT's memory, events and work: for a green context its device's primary
 * one, and otherwise itself. */
CUcontext context_owner(CUcontext context);

/* -1 for NULL, or if the driver does not say. */
int context_device(CUcontext context);

/* -1 if the driver does not say. */
int stream_device(CUstream stream);

/* These count green contexts too. */
static inline bool may_end_context(enum function function)
{
    return function_has(function, TRAIT_ENDS_CONTEXT) ||
           function_table[function].family == FAMILY_cuGreenCtxDestroy;
}

static inline bool may_start_or_end_context(enum function function)
{
    return may_end_context(function) || function_has(function, TRAIT_MAKES_CONTEXT) ||
           function_table[function].family == FAMILY_cuGreenCtxCreate;
}

/* The context that CALL may end, or NULL. Destroying a green context may end its owner too. */
CUcontext context_that_may_end(const struct call *call);
CUcontext green_context_that_may_end(const struct call *call);

/* After a call that may start or end a context has succeeded. Sets its ended_context where it
 * destroyed one. */
void contexts_note(struct call *call);

struct context_end {
    CUcontext context; /* NULL if none has ended */
    enum function function;
    stack_id stack;
};
struct context_end context_latest_end(void);

/* Bracket the shim's own driver calls in CONTEXT, or with NULL in the current one. In between they
 * ruin no capture, and the thread is not cancelled. */
struct thread_state {
    int cancel_state;
    CUstreamCaptureMode capture_mode;
    bool has_switched;
};
struct thread_state own_calls_begin(CUcontext context);
void own_calls_end(struct thread_state saved);

void contexts_reset_in_child(void);
