/* Whether waiting could help. Frameworks use out-of-memory as a signal, hundreds of times in a
 * search for a batch size, so a wait that cannot help must not happen. */
#pragma once

#include "driver/call.h"
#include "state/memory_status.h"

/* Whether FUNCTION is ever worth waiting for. */
bool wait_policy_covers(enum function function);

/* Whether ERROR is one that this kind of call can get for a while and then stop getting. */
bool error_may_pass(const struct call *call, CUresult error);

bool waiting_could_help(const struct call *call, CUresult error);

/* After a wait that did not help: no more waits of its kind until something has changed. */
void wait_policy_note_failure(const struct call *call);
void wait_policy_note_success(const struct call *call);

/* What a failing call is short of. */
enum need { NEED_START, NEED_CONTEXT, NEED_MEMORY, NEED_EXPORT, NEED_NOTHING, NEED_COUNT };

/* Until there has been such a wait, a success need not be noted. */
extern atomic_bool has_waited_in_vain[NEED_COUNT] __attribute__((visibility("hidden")));

void wait_policy_reset_in_child(void);

/* Whether the system's services are still starting. */
bool error_is_of_boot(CUresult error);
