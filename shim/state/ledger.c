/* The tables of live allocations and of mappings, and the totals for each device. */
#include "state/ledger.h"

#include "util/hash.h"
#include "util/lock.h"

#include <stdatomic.h>
#include <stdlib.h>

/* For the two that every allocation and free goes through. */
#define FLATTENED __attribute__((flatten))

struct entry {
    struct allocation allocation;
    size_t references;      /* that the program holds */
    size_t mapping_count;   /* of physical memory */
    struct entry *physical; /* of a mapping, unless that memory is another process's */
    unsigned handle_types;  /* of physical memory, where they were noted */
    struct charge charge;
    UT_hash_handle hh;
};

static struct entry *entries;
static struct entry *mappings;
static uint64_t held[MOST_DEVICES][MEMORY_KIND_COUNT];
static _Atomic uint64_t allocated;
static _Atomic uint64_t spilled;
static _Atomic uint64_t pinned;
static _Atomic uint64_t stand_in_used[MOST_DEVICES];
static struct reservations reservations;

/* Saves a loop of allocations and frees its malloc. */
static struct entry *spare;

/* uthash frees its table with the last entry, so a loop of one allocation and one free would build
 * it every time. This entry never leaves. */
static struct entry anchor = {.allocation = {.key = HANDLE_KEY(0), .device = -1}};

uint64_t plain_footprint(uint64_t size)
{
    uint64_t step = size > MIB ? 2 * MIB : 512;
    return size > INT64_MAX ? size : (size + step - 1) / step * step;
}

static void add_to(_Atomic uint64_t *total, uint64_t change)
{
    atomic_store_explicit(total, *total + change, memory_order_relaxed);
}

static inline void count(struct entry *entry, int sign)
{
    const struct allocation *allocation = &entry->allocation;
    uint64_t size = allocation->size;
    if (allocation->kind == MEMORY_PLAIN || allocation->kind == MEMORY_STAND_IN)
        size = plain_footprint(size);
    uint64_t change = (uint64_t)sign * size;
    if (allocation->kind == MEMORY_SPILLED || allocation->kind == MEMORY_PINNED) {
        add_to(allocation->kind == MEMORY_PINNED ? &pinned : &spilled, change);
        return;
    }
    if (!is_known_device(allocation->device) || allocation->kind == MEMORY_MAPPED)
        return;
    held[allocation->device][allocation->kind] += change;
    add_to(&allocated, change);
    if (allocation->kind == MEMORY_MANAGED)
        return;
    if (allocation->kind == MEMORY_STAND_IN)
        add_to(&holders_ring()->memory->holders.stand_in_bytes, change);
    if (sign < 0)
        holders_discharge(entry->charge, size);
    else if (entry->charge.holder)
        holders_charge_again(entry->charge, size);
    else
        entry->charge = holders_charge(allocation->device, size);
}

static inline struct entry *find(struct entry *table, uint64_t key)
{
    struct entry *entry;
    HASH_FIND(hh, table, &key, sizeof key, entry);
    return entry == &anchor ? NULL : entry;
}

static inline bool insert(struct entry **table, struct entry *entry)
{
    HASH_ADD(hh, *table, allocation.key, sizeof(uint64_t), entry);
    return HASH_WAS_ADDED(entry);
}

/* The driver gives a mapped handle's value to no other memory, and gives it back when asked, so the
 * entry stays in the table for as long as it lives. */
static void erase_if_unused(struct entry *entry)
{
    if (entry->references > 0 || entry->mapping_count > 0)
        return;
    HASH_DEL(entries, entry); /* NOLINT: the analyzer loses track of the table */
    count(entry, -1);
    if (spare)
        free(entry);
    else
        spare = entry;
}

static void erase_mapping(struct entry *mapping)
{
    if (mapping->physical) {
        mapping->physical->mapping_count--;
        erase_if_unused(mapping->physical);
    }
    HASH_DEL(mappings, mapping); /* NOLINT: likewise */
    free(mapping);
}

/* Whatever refers to it: its context has ended, or the driver has given its key out again. */
static NOT_INLINED void erase(struct entry *stale)
{
    for (struct entry *mapping = mappings; mapping && stale->mapping_count > 0;
         mapping = mapping->hh.next) {
        if (mapping->physical == stale) {
            mapping->physical = NULL;
            stale->mapping_count--;
        }
    }
    stale->references = 0;
    erase_if_unused(stale);
}

static inline struct entry *new_entry(const struct allocation *allocation, struct charge charge)
{
    struct entry *entry = spare ? spare : malloc(sizeof *entry);
    spare = NULL;
    if (entry) {
        entry->allocation = *allocation;
        entry->references = 1;
        entry->mapping_count = 0;
        entry->physical = NULL;
        entry->handle_types = 0;
        entry->charge = charge;
    }
    return entry;
}

/* A CHARGE with no holder is made anew. */
static inline void add(const struct allocation *allocation, struct charge charge)
{
    lock_take(LOCK_LEDGER);
    struct entry *entry = new_entry(allocation, charge);
    struct entry *stale = find(entries, allocation->key);
    if (stale)
        erase(stale);
    if (entry && (entries || insert(&entries, &anchor)) && insert(&entries, entry))
        count(entry, 1);
    else
        free(entry);
    lock_release(LOCK_LEDGER);
}

FLATTENED void ledger_add(const struct allocation *allocation)
{
    add(allocation, (struct charge){0});
}

FLATTENED bool ledger_remove(uint64_t key, struct removal *removed)
{
    lock_take(LOCK_LEDGER);
    struct entry *entry = find(entries, key);
    bool is_known = entry && entry->references > 0;
    if (is_known) {
        if (removed)
            *removed = (struct removal){entry->allocation, entry->charge};
        entry->references--;
        erase_if_unused(entry);
    }
    lock_release(LOCK_LEDGER);
    return is_known;
}

bool ledger_retain(uint64_t key)
{
    lock_take(LOCK_LEDGER);
    struct entry *entry = find(entries, key);
    if (entry)
        entry->references++;
    lock_release(LOCK_LEDGER);
    return entry != NULL;
}

void ledger_restore(const struct removal *removed)
{
    if (!ledger_retain(removed->allocation.key))
        add(&removed->allocation, removed->charge);
}

void ledger_note_handle_types(uint64_t key, unsigned types)
{
    lock_take(LOCK_LEDGER);
    struct entry *entry = find(entries, key);
    if (entry)
        entry->handle_types = types;
    lock_release(LOCK_LEDGER);
}

bool ledger_find_physical(uint64_t key, struct allocation *found, unsigned *handle_types)
{
    lock_take(LOCK_LEDGER);
    const struct entry *entry = find(entries, key);
    if (entry) {
        *found = entry->allocation;
        *handle_types = entry->handle_types;
    }
    lock_release(LOCK_LEDGER);
    return entry != NULL;
}

void ledger_map(const struct allocation *mapping, uint64_t physical_key)
{
    lock_take(LOCK_LEDGER);
    struct entry *entry = new_entry(mapping, (struct charge){0});
    if (!entry) {
        lock_release(LOCK_LEDGER);
        return;
    }
    struct entry *stale = find(mappings, mapping->key);
    if (stale)
        erase_mapping(stale);
    entry->physical = find(entries, physical_key);
    entry->allocation.device = entry->physical ? entry->physical->allocation.device : -1;
    if (entry->physical && entry->physical->allocation.kind == MEMORY_SPILLED)
        entry->allocation.kind = MEMORY_SPILLED_MAPPED;
    if (!insert(&mappings, entry))
        free(entry);
    else if (entry->physical)
        entry->physical->mapping_count++;
    lock_release(LOCK_LEDGER);
}

/* Only a gap costs a search. */
void ledger_unmap(uint64_t address, uint64_t size)
{
    struct entry *mapping;
    struct entry *next;
    uint64_t done = 0;
    lock_take(LOCK_LEDGER);
    while (done < size && (mapping = find(mappings, address + done))) {
        done += mapping->allocation.size;
        erase_mapping(mapping);
    }
    if (done < size)
        HASH_ITER (hh, mappings, mapping, next)
            if (mapping->allocation.key - address < size)
                erase_mapping(mapping);
    lock_release(LOCK_LEDGER);
}

static struct entry *find_holder(struct entry *table, uint64_t address)
{
    while (table && address - table->allocation.key >= table->allocation.size)
        table = table->hh.next;
    return table;
}

bool ledger_find(uint64_t address, struct allocation *found)
{
    lock_take(LOCK_LEDGER);
    struct entry *entry = find(entries, address);
    if (!entry)
        entry = find_holder(mappings, address);
    if (!entry)
        entry = find_holder(entries, address);
    if (entry)
        *found = entry->allocation;
    lock_release(LOCK_LEDGER);
    return entry != NULL;
}

void ledger_remove_context(CUcontext context)
{
    lock_take(LOCK_LEDGER);
    struct entry *entry;
    struct entry *next;
    HASH_ITER (hh, entries, entry, next)
        if (entry->allocation.context == context)
            erase(entry);
    lock_release(LOCK_LEDGER);
}

uint64_t ledger_held_as(int device, enum memory_kind kind)
{
    if (!is_known_device(device))
        return 0;
    lock_take(LOCK_LEDGER);
    uint64_t bytes = held[device][kind];
    lock_release(LOCK_LEDGER);
    return bytes;
}

uint64_t ledger_held(int device)
{
    uint64_t bytes = 0;
    for (enum memory_kind kind = 0; kind < MEMORY_KIND_COUNT; kind++)
        bytes += kind == MEMORY_MANAGED ? 0 : ledger_held_as(device, kind);
    return bytes;
}

uint64_t ledger_allocated(void)
{
    return atomic_load_explicit(&allocated, memory_order_relaxed);
}

uint64_t ledger_spilled(void)
{
    return spilled;
}

uint64_t ledger_pinned(void)
{
    return pinned;
}

struct reservations ledger_reserved(void)
{
    lock_take(LOCK_LEDGER);
    struct reservations copy = reservations;
    lock_release(LOCK_LEDGER);
    return copy;
}

void ledger_count_reservation(uint64_t size, int sign)
{
    lock_take(LOCK_LEDGER);
    reservations.bytes =
        sign > 0 ? reservations.bytes + size : saturating_sub(reservations.bytes, size);
    reservations.count = sign > 0 ? reservations.count + 1 : saturating_sub(reservations.count, 1);
    lock_release(LOCK_LEDGER);
}

void ledger_change_stand_in_use(int device, uint64_t change)
{
    add_to(&stand_in_used[device], change);
    add_to(&holders_ring()->memory->holders.stand_in_used, change);
}

uint64_t ledger_idle_in_stand_in(int device)
{
    uint64_t blocks = ledger_held_as(device, MEMORY_STAND_IN);
    return blocks > 0 ? saturating_sub(blocks, stand_in_used[device]) : 0;
}

void ledger_reset_in_child(void)
{
    HASH_ABANDON(entries);
    HASH_ABANDON(mappings);
    memset(held, 0, sizeof held);
    for (int device = 0; device < MOST_DEVICES; device++)
        stand_in_used[device] = 0;
    allocated = spilled = pinned = 0;
    reservations = (struct reservations){0};
    LIST_ABANDON(spare);
}
