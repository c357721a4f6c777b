/* Names that records refer to, kept once in the ring: kernels, and calling libraries. */
#pragma once

#include "driver/call.h"
#include "format/ring.h"
#include "util/hash_word.h"

#define KERNEL_SLOTS 32768

/* In place of an offset. A library has thousands of kernels, so only those that run get room. */
enum { NAMELESS, ENUMERATED_FUNCTION, ENUMERATED_KERNEL };

/* A handle keeps its slot for good, so launches search the table without a lock. */
struct kernel_slot {
    _Atomic uint64_t handle;
    _Atomic uint32_t counter; /* offsets among the entries */
    uint32_t entry;
};

extern struct kernel_table {
    struct kernel_slot *slots; /* NULL without memory */
    char *entries;             /* the ring's kernels */
} kernel_table __attribute__((visibility("hidden")));

void names_start(const struct ring *ring);

/* Whether FUNCTION gives out kernels, and so names_note_kernels needs to see it succeed. */
bool names_watch(enum function function);
void names_note_kernels(const struct call *call);

ring_word *names_search_counter(uint64_t kernel);

/* Before a kernel is launched or captured: one that was found by enumeration gets its name. Returns
 * where its launches are counted, or NULL. Takes a lock only for that first time. */
static inline ring_word *names_find_counter(uint64_t kernel)
{
    if (UNLIKELY(!kernel_table.slots))
        return NULL;
    const struct kernel_slot *slot = &kernel_table.slots[hash_word(&kernel) % KERNEL_SLOTS];
    uint32_t counter = slot->handle == kernel ? slot->counter : NAMELESS;
    return LIKELY(counter > ENUMERATED_KERNEL) ? (ring_word *)(kernel_table.entries + counter)
                                               : names_search_counter(kernel);
}

uint64_t names_count_launches(uint64_t kernel);

/* The number in the ring of the object that ADDRESS lies in, from 1; or 0. */
uint8_t names_number_library(const void *address);
