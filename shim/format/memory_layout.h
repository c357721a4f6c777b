/* The ring's account of device memory: who holds it, and how that changed over the whole run. It is
 * written under the ledger's lock, and never recycled. */
#pragma once

#include "format/stack_layout.h"

#define MOST_HOLDERS 1024
#define MOST_HOLDER_LIBRARIES 64
#define HOLDER_LIBRARY_SIZE 48

/* Keeps a sum of many allocations' times within a word. */
#define AGE_SHIFT 16

/* What one library has allocated on one device for one line of the program. */
struct ring_holder {
    _Atomic uint64_t bytes;
    _Atomic uint64_t count;
    _Atomic uint64_t peak_bytes;
    _Atomic uint64_t time_sum; /* of each live allocation's ticks >> AGE_SHIFT */
    _Atomic uint64_t since;    /* the ticks from which it has held something without a break */
    _Atomic uint64_t latest;   /* and those of its latest allocation */
    stack_id stack;            /* of its first */
    uint8_t device;
    uint8_t library;
    _Atomic uint32_t is_cited; /* by a finding's evidence, so that a trace must list it */
};

struct ring_holders {
    _Atomic uint32_t count; /* publishes a holder, and its library's name */
    _Atomic uint64_t stand_in_bytes;
    _Atomic uint64_t stand_in_used;
    char libraries[MOST_HOLDER_LIBRARIES][HOLDER_LIBRARY_SIZE];
    struct ring_holder items[MOST_HOLDERS];
};

#define MOST_SAMPLES 256
#define SAMPLE_HOLDERS 5
#define SAMPLE_BYTES_BITS 48

/* What was held from its ticks until the next change. */
struct ring_sample {
    _Atomic uint64_t ticks;
    _Atomic uint64_t bytes;
    _Atomic uint64_t peak_bytes; /* since the sample before */
    /* The largest: each one's number, from 1, above SAMPLE_BYTES_BITS of its bytes. */
    _Atomic uint64_t holders[SAMPLE_HOLDERS];
};

static inline uint64_t sample_holder_number(uint64_t word)
{
    return word >> SAMPLE_BYTES_BITS;
}

static inline uint64_t sample_holder_bytes(uint64_t word)
{
    return word & ((UINT64_C(1) << SAMPLE_BYTES_BITS) - 1);
}

#define MOST_KEPT_MARKS 64

struct ring_kept_mark {
    _Atomic uint64_t ticks;
    _Atomic uint64_t label[7];
};

/* A full list is thinned in place, so a reader skips what is not later than the item before. */
struct ring_history {
    _Atomic uint32_t sample_count;
    _Atomic uint32_t mark_count;
    _Atomic uint64_t changed_at; /* the ticks of the latest change */
    _Atomic uint64_t peak_bytes; /* since the last sample */
    struct ring_sample samples[MOST_SAMPLES];
    struct ring_kept_mark marks[MOST_KEPT_MARKS];
};

_Static_assert(sizeof(struct ring_holder) == 56 && sizeof(struct ring_sample) == 64,
               "stored rings have this layout");
