/* uthash and utlist, set up for a guest: running out of memory is never fatal. After HASH_ADD,
 * HASH_WAS_ADDED says whether the item went in. A key is hashed by its first 64-bit word. */
#pragma once

#include "util/hash_word.h"

#define HASH_NONFATAL_OOM 1
#define HASH_FUNCTION(key, length, hash) ((hash) = hash_word(key))
#define HASH_WAS_ADDED(item) ((item)->hh.tbl != NULL)

/* utlist asserts, and a guest never aborts. */
#ifndef NDEBUG
#define NDEBUG
#endif

#include <uthash.h>
#include <utlist.h>

/* A forked child cannot free its parent's table, which another thread may have been changing. It
 * keeps a pointer, or LeakSanitizer would fail the program for it. */
#define HASH_ABANDON(head)                                                                         \
    do {                                                                                           \
        static void *volatile abandoned;                                                           \
        abandoned = (head) ? (head)->hh.tbl : abandoned;                                           \
        (head) = NULL;                                                                             \
    } while (0)

/* Likewise for a list, and for an array of lists or tables. */
#define LIST_ABANDON(head)                                                                         \
    do {                                                                                           \
        static void *volatile abandoned;                                                           \
        abandoned = (head) ? (head) : abandoned;                                                   \
        (head) = NULL;                                                                             \
    } while (0)

#define LIST_ABANDON_EACH(heads)                                                                   \
    do {                                                                                           \
        static void *volatile abandoned[COUNT_OF(heads)];                                          \
        for (size_t each = 0; each < COUNT_OF(heads); each++) {                                    \
            abandoned[each] = (heads)[each] ? (heads)[each] : abandoned[each];                     \
            (heads)[each] = NULL;                                                                  \
        }                                                                                          \
    } while (0)

/* uthash lets a chain reach ten entries, each a cache miss in a large table. After an add, this
 * keeps the buckets ahead of the entries; without memory the table stays as it is. */
#define HASH_KEEP_SPARSE(head)                                                                     \
    do {                                                                                           \
        int is_out_of_memory = 0;                                                                  \
        if (HASH_COUNT(head) > (head)->hh.tbl->num_buckets / 2)                                    \
            HASH_EXPAND_BUCKETS(hh, (head)->hh.tbl, is_out_of_memory);                             \
        (void)is_out_of_memory;                                                                    \
    } while (0)
