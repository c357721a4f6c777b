/* Records where a call came from, in the ring's section of stacks. */
#pragma once

#include "format/ring.h"
#include "machine/call_sites.h"

/* At the start of the process, and again in a forked child. */
void stacks_start(const struct ring *ring);

/* Before each cuInit goes to the driver. The first one may call the loader. */
void stacks_prepare(void);

/* A cached stack is one word: a hash, with the stack in place of its lowest bits. */
#define STACK_ID_MASK UINT64_C(0xffff)

#pragma GCC visibility push(hidden)
/* The thread's latest, in a process where a stack is only its call site. The CUDA runtime makes all
 * its launches from one. */
extern THREAD_LOCAL _Atomic uint64_t stacks_latest_site;
#pragma GCC visibility pop

stack_id stack_find(const void *caller, uint64_t site_hash);

/* The stack of the calling thread, whose call to the driver returns to CALLER; or 0. */
static inline stack_id stack_record(const void *caller)
{
    uint64_t hash = call_site_hash(caller);
    uint64_t latest = atomic_load_explicit(&stacks_latest_site, memory_order_relaxed);
    return LIKELY((latest ^ hash) <= STACK_ID_MASK) ? (stack_id)latest : stack_find(caller, hash);
}
