/* Appends to the ring's lists of kernels and libraries. */
#include "trace/names.h"

#include "machine/elf.h"
#include "trace/clock.h"
#include "util/io.h"
#include "util/lock.h"

#define LONGEST_KERNEL_NAME 1024
#define MOST_HANDLES (KERNEL_SLOTS / 4 * 3)

struct kernel_table kernel_table;

static const struct ring *ring;
static size_t handle_count;
static unsigned library_count;

void names_start(const struct ring *new_ring)
{
    ring = new_ring;
    kernel_table.slots = io_map_memory(KERNEL_SLOTS * sizeof *kernel_table.slots);
    kernel_table.entries = ring->kernels;
    handle_count = library_count = 0;
}

/* Its own, or else the empty one where it would go. */
static struct kernel_slot *find_slot(uint64_t handle)
{
    static struct kernel_slot none;
    for (unsigned at = hash_word(&handle); kernel_table.slots; at++) {
        struct kernel_slot *slot = &kernel_table.slots[at % KERNEL_SLOTS];
        uint64_t owner = slot->handle;
        if (owner == handle || owner == 0)
            return slot;
    }
    return &none;
}

static struct ring_kernel *entry_of(const struct kernel_slot *slot)
{
    return slot->counter > ENUMERATED_KERNEL ? (void *)(ring->kernels + slot->entry) : NULL;
}

/* After an unload a handle comes back for another kernel, and earlier launches keep their name. */
static struct kernel_slot *reset_slot(uint64_t handle, uint32_t state)
{
    struct kernel_slot *slot = find_slot(handle);
    if (!kernel_table.slots || handle == 0 || (slot->handle == 0 && handle_count == MOST_HANDLES))
        return NULL;
    handle_count += slot->handle == 0;
    if (entry_of(slot))
        entry_of(slot)->until = clock_ticks();
    slot->counter = state;
    slot->handle = handle;
    return slot;
}

/* Some programs look a kernel up before every launch. */
static void set_name(uint64_t handle, const char *name)
{
    const struct ring_kernel *known = entry_of(find_slot(handle));
    if (known && name && strncmp(known->name, name, LONGEST_KERNEL_NAME) == 0)
        return;
    struct kernel_slot *slot = reset_slot(handle, NAMELESS);
    size_t length = name ? strnlen(name, LONGEST_KERNEL_NAME) : 0;
    size_t name_size = length / 8 * 8 + 8;
    uint32_t used = ring->header->kernels_length;
    size_t size = sizeof(struct ring_kernel) + name_size + sizeof(ring_word);
    if (!slot || !name || size > ring->kernels_capacity - used)
        return;
    struct ring_kernel *entry = (void *)(ring->kernels + used);
    *entry = (struct ring_kernel){handle, clock_ticks(), UINT64_MAX, name_size};
    memcpy(entry->name, name, length);
    ring->header->kernels_length = (uint32_t)(used + size);
    slot->entry = used;
    slot->counter = (uint32_t)(used + size - sizeof(ring_word));
}

static const char *ask_name(uint64_t handle, uint32_t state)
{
    const char *name = NULL;
    CUresult result = state == ENUMERATED_KERNEL ? PROBE(cuKernelGetName, &name, (CUkernel)handle)
                                                 : PROBE(cuFuncGetName, &name, (CUfunction)handle);
    return result == CUDA_SUCCESS ? name : NULL;
}

static void note_enumerated(const void *handles, unsigned count, uint32_t state)
{
    for (unsigned i = 0; i < count; i++) {
        uint64_t handle = word_read((uintptr_t)handles + i * sizeof handle, sizeof handle);
        if (entry_of(find_slot(handle)))
            set_name(handle, ask_name(handle, state));
        else if (handle_count < MOST_HANDLES / 2 || find_slot(handle)->handle)
            reset_slot(handle, state);
    }
}

/* The driver fills no more of the array than it has kernels. */
static void note_enumeration(const struct call *call)
{
    unsigned count = 0;
    if (call->family == FAMILY_cuModuleEnumerateFunctions) {
        PROBE(cuModuleGetFunctionCount, &count, ARG(call, cuModuleEnumerateFunctions, mod));
        note_enumerated(ARG(call, cuModuleEnumerateFunctions, functions),
                        (unsigned)least(count, ARG(call, cuModuleEnumerateFunctions, numFunctions)),
                        ENUMERATED_FUNCTION);
    } else {
        PROBE(cuLibraryGetKernelCount, &count, ARG(call, cuLibraryEnumerateKernels, lib));
        note_enumerated(ARG(call, cuLibraryEnumerateKernels, kernels),
                        (unsigned)least(count, ARG(call, cuLibraryEnumerateKernels, numKernels)),
                        ENUMERATED_KERNEL);
    }
}

static const char *name_kernel(uint64_t handle)
{
    const struct kernel_slot *slot = find_slot(handle);
    return entry_of(slot)              ? entry_of(slot)->name
           : slot->counter == NAMELESS ? NULL
                                       : ask_name(handle, slot->counter);
}

bool names_watch(enum function function)
{
    enum family family = function_table[function].family;
    return function_has(function, TRAIT_FINDS_KERNEL) ||
           family == FAMILY_cuModuleEnumerateFunctions ||
           family == FAMILY_cuLibraryEnumerateKernels;
}

void names_note_kernels(const struct call *call)
{
    lock_take(LOCK_NAMES);
    if (call->family == FAMILY_cuKernelGetFunction)
        set_name(OUTPUT(call, any, result),
                 name_kernel((uintptr_t)ARG(call, cuKernelGetFunction, kernel)));
    else if (function_has(call->function, TRAIT_FINDS_KERNEL))
        set_name(OUTPUT(call, any, result), ARG(call, any, name));
    else
        note_enumeration(call);
    lock_release(LOCK_NAMES);
}

ring_word *names_search_counter(uint64_t kernel)
{
    const struct kernel_slot *slot = find_slot(kernel);
    uint32_t counter = slot->handle == kernel ? slot->counter : NAMELESS;
    if (UNLIKELY(counter != NAMELESS && counter <= ENUMERATED_KERNEL) && !locks_held) {
        lock_take(LOCK_NAMES);
        set_name(kernel, name_kernel(kernel));
        lock_release(LOCK_NAMES);
        counter = slot->counter;
    }
    return counter > ENUMERATED_KERNEL ? (ring_word *)(ring->kernels + counter) : NULL;
}

uint64_t names_count_launches(uint64_t kernel)
{
    const ring_word *counter = names_find_counter(kernel);
    return counter ? *counter : 0;
}

uint8_t names_number_library(const void *address)
{
    char name[LIBRARY_NAME_SIZE];
    elf_name_holder(address, name, sizeof name);
    if (!name[0])
        return 0;
    lock_take(LOCK_NAMES);
    unsigned index = 0;
    while (index < library_count && strcmp(ring->libraries[index], name) != 0)
        index++;
    if (index == library_count && index < ring->library_capacity)
        memcpy(ring->libraries[library_count++], name, strlen(name));
    unsigned number = index < library_count ? index + 1 : 0;
    lock_release(LOCK_NAMES);
    return (uint8_t)number;
}
