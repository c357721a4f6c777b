/* Two small caches keep this off an allocation's cost: a caller's library, and a stack's holder. */
#include "state/holders.h"

#include "format/stack.h"
#include "machine/call_sites.h"
#include "machine/elf.h"
#include "state/memory_history.h"
#include "util/hash_word.h"
#include "util/lock.h"

#include <errno.h>
#include <stdio.h>

#define SET(word, value) atomic_store_explicit(&(word), value, memory_order_relaxed)

#define CACHED_CALLERS 64
#define CACHED_STACKS 512

static const struct ring *ring;
static struct ring_holders *holders;
static uint64_t lines[MOST_HOLDERS]; /* identify_line of each */
static unsigned library_count;
static atomic_uint loaded_with_runtime;
static atomic_uint loaded_at_shortage;

static _Atomic uint64_t callers[CACHED_CALLERS]; /* a site's hash, but for a byte of library */
static struct {
    uint32_t key;
    uint32_t number; /* of the holder, from 1 */
} stacks[CACHED_STACKS];

static THREAD_LOCAL struct {
    uint64_t ticks;
    stack_id stack;
    uint8_t library;
} origin;

void holders_start(const struct ring *new_ring)
{
    if (ring) {
        memset((void *)callers, 0, sizeof callers);
        memset(stacks, 0, sizeof stacks);
    }
    ring = new_ring;
    holders = &ring->memory->holders;
    /* A page that is read before it is written brings its neighbours into memory too. */
    holders->count = 0;
    ring->memory->history.changed_at = 0;
    library_count = 0;
    loaded_with_runtime = loaded_at_shortage = 0;
    memory_history_start(ring);
}

const struct ring *holders_ring(void)
{
    return ring;
}

/* Libraries */

/* Under LOCK_LEDGER. Past the table's end, one has no name. */
static unsigned number_library(enum framework framework, const char *name)
{
    if (library_count == 0)
        for (; library_count < FRAMEWORK_COUNT; library_count++)
            memcpy(holders->libraries[library_count], framework_name(library_count),
                   strlen(framework_name(library_count)));
    if (framework != FRAMEWORK_NONE)
        return framework;
    for (unsigned i = 0; i < library_count; i++)
        if (strncmp(holders->libraries[i], name, HOLDER_LIBRARY_SIZE - 1) == 0)
            return i;
    if (library_count == MOST_HOLDER_LIBRARIES)
        return FRAMEWORK_NONE;
    memcpy(holders->libraries[library_count], name, strnlen(name, HOLDER_LIBRARY_SIZE - 1));
    return library_count++;
}

/* The bit of FRAMEWORK_NONE says that they have been read. */
static unsigned read_frameworks_once(atomic_uint *loaded)
{
    if (*loaded == 0)
        *loaded = frameworks_read_loaded() | 1U << FRAMEWORK_NONE;
    return *loaded & ~(1U << FRAMEWORK_NONE);
}

unsigned holders_find_frameworks(void)
{
    return read_frameworks_once(&loaded_at_shortage);
}

static NOT_INLINED unsigned add_caller(const void *caller)
{
    int saved_errno = errno;
    struct elf_object object;
    const char *path = !elf_find_holder(caller, &object) ? ""
                       : object.path[0]                  ? object.path
                                                         : program_invocation_name;
    enum framework framework = framework_of_path(path);
    if (framework == FRAMEWORK_RUNTIME)
        read_frameworks_once(&loaded_with_runtime);
    /* The program's own name is in the trace's header, and argv[0] may be a title. */
    const char *name = path == program_invocation_name ? "the program" : basename(path);
    lock_take(LOCK_LEDGER);
    unsigned library = number_library(framework, name);
    lock_release(LOCK_LEDGER);
    errno = saved_errno;
    return library;
}

static inline unsigned find_caller(const void *caller)
{
    uint64_t hash = call_site_hash(caller);
    _Atomic uint64_t *slot = &callers[hash % CACHED_CALLERS];
    uint64_t entry = atomic_load_explicit(slot, memory_order_acquire);
    if (UNLIKELY((entry ^ hash) > UINT8_MAX))
        *slot = entry = hash >> 8 << 8 | add_caller(caller);
    return entry & UINT8_MAX;
}

static enum framework framework_of_frame(const struct ring_frame *frame)
{
    return frame && frame->kind == FRAME_PYTHON
               ? framework_of_path(ring->stacks->text + frame->file)
               : FRAMEWORK_NONE;
}

/* A shared runtime and ctypes call for the innermost Python frame's package. Otherwise the runtime
 * calls for the one framework here that allocates through it. What PyTorch allocates under vLLM's
 * frames is vLLM's. */
static unsigned find_client(unsigned library, stack_id stack)
{
    const struct ring_frame *frame = stack_frame(ring, stack);
    unsigned clients = loaded_with_runtime &
                       (1U << FRAMEWORK_PYTORCH | 1U << FRAMEWORK_CUPY | 1U << FRAMEWORK_LLAMA_CPP);
    bool is_agent = library == FRAMEWORK_RUNTIME || strstr(holders->libraries[library], "libffi");
    if (is_agent && is_framework(framework_of_frame(frame)))
        library = framework_of_frame(frame);
    else if (library == FRAMEWORK_RUNTIME && __builtin_popcount(clients) == 1)
        library = (unsigned)__builtin_ctz(clients);
    for (; library == FRAMEWORK_PYTORCH && frame; frame = stack_frame(ring, frame->caller))
        if (framework_of_frame(frame) == FRAMEWORK_VLLM)
            return FRAMEWORK_VLLM;
    return library;
}

unsigned holders_find_library(const struct call *call)
{
    return find_client(find_caller(call->caller), call->stack);
}

void holders_begin(uint64_t ticks, stack_id stack, const void *caller)
{
    origin.ticks = ticks;
    origin.stack = stack;
    origin.library = caller ? (uint8_t)find_caller(caller) : FRAMEWORK_NONE;
}

/* Holders */

/* Equal for the stacks of one line of the user's, since a ring has each text once. A thread with no
 * Python frames counts apart from the line whose stack it borrows. */
static uint64_t identify_line(stack_id stack)
{
    const struct ring_frame *innermost = stack_frame(ring, stack);
    if (!innermost || innermost->kind == FRAME_NATIVE)
        return stack;
    const struct ring_frame *frame = stack_frame(ring, stack_find_user_frame(ring, stack));
    return (uint64_t)frame->line << 32 | (uint64_t)frame->file << 2 |
           (innermost->kind == FRAME_PYTHON) | UINT64_C(1) << 31;
}

static uint32_t find_number(uint64_t line, unsigned library, int device)
{
    for (uint32_t i = 0, count = holders->count; i < count; i++)
        if (lines[i] == line && holders->items[i].library == library &&
            holders->items[i].device == device)
            return i + 1;
    return 0;
}

const struct ring_holder *holders_find(const struct call *call, int device)
{
    uint32_t number = find_number(identify_line(call->stack), holders_find_library(call), device);
    return number ? &holders->items[number - 1] : NULL;
}

/* The last holders are one for each device, for all the lines that found no room. */
static NOT_INLINED uint32_t number_holder(int device)
{
    stack_id stack = origin.stack;
    unsigned library = find_client(origin.library, stack);
    uint64_t line = identify_line(stack);
    uint32_t count = holders->count;
    uint32_t number = find_number(line, library, device);
    if (!number && count >= MOST_HOLDERS - MOST_DEVICES)
        number = find_number(line = stack = 0, library = FRAMEWORK_NONE, device);
    if (number)
        return number;
    lines[count] = line;
    holders->items[count].stack = stack;
    holders->items[count].device = (uint8_t)device;
    holders->items[count].library = (uint8_t)library;
    holders->count = count + 1;
    return count + 1;
}

static inline void change_total(uint64_t change)
{
    struct ring_header *header = ring->header;
    uint64_t total = header->held_bytes + change;
    memory_history_note_change(origin.ticks, total);
    SET(header->held_bytes, total);
    if (total > header->peak_bytes)
        SET(header->peak_bytes, total);
}

static inline void add_to_holder(struct charge charge, uint64_t bytes)
{
    struct ring_holder *holder = charge.holder;
    uint64_t held = holder->bytes + bytes;
    if (held > holder->peak_bytes)
        SET(holder->peak_bytes, held);
    SET(holder->time_sum, holder->time_sum + (charge.ticks >> AGE_SHIFT));
    SET(holder->count, holder->count + 1);
    SET(holder->bytes, held);
}

struct charge holders_charge(int device, uint64_t bytes)
{
    uint32_t key = (uint32_t)origin.stack << 16 | (uint32_t)origin.library << 8 | (uint32_t)device;
    __typeof__(&stacks[0]) cached = &stacks[hash_mix(0, key) % CACHED_STACKS];
    if (UNLIKELY(cached->key != key || cached->number == 0)) {
        cached->number = number_holder(device);
        cached->key = key;
    }
    struct ring_holder *holder = &holders->items[cached->number - 1];
    change_total(bytes);
    struct charge charge = {holder, ring->memory->history.changed_at};
    if (holder->count == 0)
        SET(holder->since, charge.ticks);
    SET(holder->latest, charge.ticks);
    add_to_holder(charge, bytes);
    return charge;
}

void holders_charge_again(struct charge charge, uint64_t bytes)
{
    change_total(bytes);
    add_to_holder(charge, bytes);
}

void holders_discharge(struct charge charge, uint64_t bytes)
{
    struct ring_holder *holder = charge.holder;
    change_total(-bytes);
    SET(holder->bytes, holder->bytes - bytes);
    SET(holder->count, holder->count - 1);
    SET(holder->time_sum, holder->time_sum - (charge.ticks >> AGE_SHIFT));
}
