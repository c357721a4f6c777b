/* Charges device memory to the line of the program and the library that asked for it. */
#pragma once

#include "driver/call.h"
#include "format/ring.h"
#include "machine/frameworks.h"

/* What an allocation was charged with, for its free to take back. */
struct charge {
    struct ring_holder *holder;
    uint64_t ticks;
};

void holders_start(const struct ring *ring);
const struct ring *holders_ring(void);

/* With no lock held: until the thread's next call, changes to the ledger are this one's. CALLER
 * is NULL for a call that allocates nothing. */
void holders_begin(uint64_t ticks, stack_id stack, const void *caller);

/* Under LOCK_LEDGER. These keep the totals of the ring's header too. */
struct charge holders_charge(int device, uint64_t bytes);
void holders_discharge(struct charge charge, uint64_t bytes);
void holders_charge_again(struct charge charge, uint64_t bytes);

/* An enum framework, or past those another library's place among the ring's names. */
unsigned holders_find_library(const struct call *call);

/* That of CALL's line and library, or NULL if they have not allocated on DEVICE. */
const struct ring_holder *holders_find(const struct call *call, int device);

/* The frameworks that are loaded, as of the first time that this is asked. */
unsigned holders_find_frameworks(void);
