/* The device memory that this process holds. A ledger that cannot grow misses an entry, so a reader
 * must never refuse a pointer only because it is not here. */
#pragma once

#include "common/cuda_api.h"
#include "common/ring.h"

enum memory_kind {
    MEMORY_PLAIN,
    MEMORY_MANAGED,
    MEMORY_POOL,     /* from the driver's own pools */
    MEMORY_STAND_IN, /* a block of the pool fix, in use or idle */
    MEMORY_MAPPED,   /* by cuMemMap */
    MEMORY_UNMAPPED, /* known by a handle: an array, or from cuMemCreate */
    MEMORY_KIND_COUNT,
};

/* Keeps handles apart from addresses. */
#define HANDLE_KEY(handle) ((handle) | UINT64_C(1) << 63)

struct allocation {
    uint64_t key; /* an address, or a HANDLE_KEY */
    uint64_t size;
    CUcontext context; /* whose end frees it, or NULL */
    int device;
    enum memory_kind kind;
    enum function function; /* that made it */
};

/* Keeps what all devices hold in HEADER from now on. */
void ledger_start(struct ring_header *header);

/* Replaces an entry with the same key. */
void ledger_add(const struct allocation *allocation);

/* REMOVED may be NULL. */
bool ledger_remove(uint64_t key, struct allocation *removed);

/* The allocation that ADDRESS lies in. An inner address costs a search of the whole ledger. */
bool ledger_find(uint64_t address, struct allocation *found);

void ledger_remove_context(CUcontext context);

/* What one kind takes of a card, and what all do that stay resident. */
uint64_t ledger_held_as(int device, enum memory_kind kind);
uint64_t ledger_held(int device);

/* What cuMemAlloc takes of the card for SIZE bytes: above 1 MiB, whole 2 MiB pages. */
uint64_t plain_footprint(uint64_t size);

void ledger_reset_in_child(void);
