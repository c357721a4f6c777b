/* Where a wrapper sends a call that cannot take the fast path. */
#pragma once

#include "api/arg_word.h"
#include "format/ring.h"

/* CALLER is an address in the code that made the call. */
CUresult dispatch(enum function function, const uint64_t *args, invoker invoke, const void *caller);

/* For a call that took the fast path, and has failed with RESULT. RECORD has its arguments. */
CUresult dispatch_failure(enum function function, invoker invoke, const void *caller,
                          ring_word *record, CUresult result);

/* The same for one whose arguments are still at hand. RECORD may be NULL. */
CUresult dispatch_settle_failure(enum function function, const uint64_t *args, invoker invoke,
                                 const void *caller, ring_word *record, CUresult result);

/* For a getter that has been made without a record, in the hope of its last answer. */
CUresult dispatch_late(enum function function, const uint64_t *args, invoker invoke,
                       const void *caller, CUresult result);
