/* What a repair is, and how dispatch runs them. A new one is a file that defines a struct repair,
 * and a row in config/fix_rows.h. Repairs never call each other. Each that claims a call sees it,
 * in the order of the rows, until one answers it. */
#pragma once

#include "driver/call.h"

enum hook { HOOK_BEFORE = 1, HOOK_FAILURE = 2, HOOK_AFTER = 4 };

/* Any function may be NULL. None is called while all of the repair's fixes are off. Only on_failure
 * runs with cancellation disabled: the others must keep clear of cancellation points. */
struct repair {
    /* The hooks that it wants for FUNCTION. */
    unsigned (*claims)(enum function function);
    /* May change the arguments (call_change_args), or answer the call in the driver's place. */
    void (*before)(struct call *call);
    /* The driver has refused, and no earlier repair has helped. May reissue or answer the call. */
    void (*on_failure)(struct call *call);
    /* Whatever the result, and whoever gave it. */
    void (*after)(struct call *call);
    /* At the first call of each function, for what the repair did before the shim had started. */
    void (*at_first_call)(const struct call *call);
    /* Gives back device memory that it holds idle. True if there was any. */
    bool (*reclaim)(void);
    void (*reset_in_child)(void);
    /* It says why it has answered a call with an error, and that it is off where it was needed. So
     * it is called even then, and explain/ does not look for a cause of such an answer. */
    bool explains_itself;
};

void repairs_start(void);
void repairs_reset_in_child(void);

/* Whether a repair needs to see FUNCTION even when it succeeds. */
bool repairs_watch(enum function function);

/* Whether none does but those of FIXES, which has the FIX_BIT of each one's first row. */
bool repairs_watch_only(enum function function, uint32_t fixes);

void repairs_at_first_call(const struct call *call);
void repairs_before(struct call *call);
void repairs_on_failure(struct call *call);
void repairs_after(struct call *call);
bool repairs_have_explained(const struct call *call);
bool repairs_reclaim(void);
