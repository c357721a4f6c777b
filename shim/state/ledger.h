/* The device memory that this process holds. A ledger that cannot grow misses an entry, so a reader
 * must never refuse a pointer only because it is not here. */
#pragma once

#include "state/holders.h"

enum memory_kind {
    MEMORY_PLAIN,
    MEMORY_MANAGED,
    MEMORY_POOL,     /* from the driver's own pools */
    MEMORY_STAND_IN, /* a block of the pool fix, in use or idle */
    MEMORY_ARRAY,
    MEMORY_PHYSICAL, /* from cuMemCreate: held until its last handle and its last mapping are gone
                      */
    MEMORY_MAPPED,   /* a range of addresses, which holds nothing itself */
    MEMORY_SPILLED,  /* the host's, in place of its device's: an address or a handle */
    MEMORY_SPILLED_MAPPED, /* a mapping of such a handle */
    MEMORY_PINNED,         /* the host's, under a PINNED_KEY */
    MEMORY_KIND_COUNT,
};

static inline bool memory_is_spilled(enum memory_kind kind)
{
    return kind == MEMORY_SPILLED || kind == MEMORY_SPILLED_MAPPED;
}

/* Keeps the handles of arrays and physical memory apart from addresses. */
#define HANDLE_KEY(handle) ((handle) | UINT64_C(1) << 63)

/* Likewise for pinned host memory, which no look-up of a device's address is to find. */
#define PINNED_KEY(address) ((address) | UINT64_C(1) << 62)

struct allocation {
    uint64_t key; /* an address, or a HANDLE_KEY */
    uint64_t size;
    CUcontext context; /* whose end frees it, or NULL */
    int device;        /* -1 for the host's memory */
    enum memory_kind kind;
    enum function function; /* that made it */
};

/* Replaces an entry with the same key. */
void ledger_add(const struct allocation *allocation);

struct removal {
    struct allocation allocation;
    struct charge charge;
};

/* Drops one reference, which for all but physical memory is the only one. REMOVED may be NULL. */
bool ledger_remove(uint64_t key, struct removal *removed);

/* Takes a removal back. */
void ledger_restore(const struct removal *removed);

/* Takes one more reference. False if the ledger does not know KEY, as for imported memory. */
bool ledger_retain(uint64_t key);

/* The kinds of shareable handle that physical memory was made for. They read 0 until noted. */
void ledger_note_handle_types(uint64_t key, unsigned types);
bool ledger_find_physical(uint64_t key, struct allocation *found, unsigned *handle_types);

/* MAPPING is of the physical memory with that key. */
void ledger_map(const struct allocation *mapping, uint64_t physical_key);

/* Every mapping in the range, which may have gaps. */
void ledger_unmap(uint64_t address, uint64_t size);

/* The allocation or mapping that ADDRESS lies in. An inner address costs a search of them all. */
bool ledger_find(uint64_t address, struct allocation *found);

void ledger_remove_context(CUcontext context);

/* What one kind takes of a card, and what all do that stay resident. */
uint64_t ledger_held_as(int device, enum memory_kind kind);
uint64_t ledger_held(int device);

/* On all devices, with managed memory. Takes no lock. */
uint64_t ledger_allocated(void);

/* Host memory in place of any device's, which is in none of the other totals. Takes no lock. */
uint64_t ledger_spilled(void);

/* Host memory that the program has pinned. Takes no lock. */
uint64_t ledger_pinned(void);

/* Ranges of addresses from cuMemAddressReserve. */
struct reservations {
    uint64_t bytes;
    uint64_t count;
};
struct reservations ledger_reserved(void);
void ledger_count_reservation(uint64_t size, int sign);

/* The pool fix says, under its own lock, by how much the use of its blocks has changed. */
void ledger_change_stand_in_use(int device, uint64_t change);
uint64_t ledger_idle_in_stand_in(int device);

/* What cuMemAlloc takes of the card for SIZE bytes: above 1 MiB, whole 2 MiB pages. */
uint64_t plain_footprint(uint64_t size);

void ledger_reset_in_child(void);
