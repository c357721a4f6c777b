/* Chooses which stack a call gets. One that has been seen before is found by its hash, with no
 * lock; only a new one is read in full and added to the ring. */
#include "trace/stacks.h"

#include "config/settings.h"
#include "machine/elf.h"
#include "machine/python.h"
#include "machine/unwind.h"
#include "trace/frames.h"
#include "util/lock.h"
#include "util/stderr.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

#define LONGEST_PATH 1024
#define LONGEST_FUNCTION 256

/* A set is a cache line. Single call sites use only the first few, which keeps a C program small.
 */
#define SET_SIZE 8
#define SETS 4096
#define SETS_FOR_CALL_SITES 256
#define NOT_CACHED (-1)

/* A thread that polls beside a busy interpreter would add a frame to every Python stack. */
#define MOST_BORROWING_FRAMES (MOST_FRAMES / 4)

static struct ring_stacks *stacks;

/* A hash's lowest bits choose its set. */
static _Alignas(64) _Atomic uint64_t cache[SETS][SET_SIZE];

THREAD_LOCAL _Atomic uint64_t stacks_latest_site;

static atomic_bool is_full;
static atomic_bool has_seen_python;
static atomic_uint borrowing_frames;

/* Written at each call, so alone in its cache line. */
static struct {
    _Alignas(64) _Atomic stack_id stack;
} latest_from_python;

/* It has made a call with no Python frames. Any that it has later are a callback's, such as a hook
 * in a backward pass, and not where the program is waiting. */
static THREAD_LOCAL bool is_native_thread;

/* Read at the start, since getenv is not safe beside another thread's setenv. */
static char home[LONGEST_PATH];
static char program[LONGEST_PATH];
static char working_folder[LONGEST_PATH];

/* Under LOCK_FRAMES, and not on the stack, which may be small. */
static char file_buffer[LONGEST_PATH];
static char function_buffer[LONGEST_FUNCTION];
static struct python_frames python_frames;

/* Starting */

static void read_paths(void)
{
    const char *variable = getenv("HOME");
    size_t length = variable ? strlen(variable) : 0;
    while (length > 0 && variable[length - 1] == '/')
        length--;
    struct text text = TEXT_IN(home);
    if (length > 0)
        text_put_bytes(&text, variable, length);
    text_string(&text);

    /* With no loader besides, the executable is the loader itself: ld.so PROGRAM. */
    ssize_t count = getauxval(AT_BASE) ? readlink("/proc/self/exe", program, sizeof program) : 0;
    text = TEXT_IN(program);
    if (count > 0)
        text.length = (size_t)count;
    else
        text_put(&text, program_invocation_name);
    text_string(&text);

    if (!getcwd(working_folder, sizeof working_folder))
        working_folder[0] = '\0';
}

void stacks_start(const struct ring *ring)
{
    if (stacks) {
        memset((void *)cache, 0, sizeof cache);
        is_full = has_seen_python = false;
        latest_from_python.stack = 0;
        borrowing_frames = 0;
        call_sites_generation++;
        unwind_reset();
    } else if (ring->stacks) {
        read_paths();
    }
    stacks = ring->stacks;
    if (!stacks)
        return;
    frames_start(stacks);
    python_start();
}

void stacks_prepare(void)
{
    static atomic_flag has_prepared = ATOMIC_FLAG_INIT;
    if (!stacks || atomic_flag_test_and_set(&has_prepared))
        return;
    python_find();
    call_sites_generation++;
    if (settings.pinpoints && !unwind_load() && !python_is_present())
        stderr_printf(
            "cannot load the unwinder, libgcc_s.so.1: a call's stack is only its caller.");
}

/* The cache */

static inline int find_cached(uint64_t hash, size_t sets)
{
    const _Atomic uint64_t *set = cache[hash % sets];
    for (size_t i = 0; i < SET_SIZE; i++) {
        uint64_t entry = atomic_load_explicit(&set[i], memory_order_acquire);
        if (!entry)
            break;
        if (LIKELY((entry ^ hash) <= STACK_ID_MASK))
            return (int)(entry & STACK_ID_MASK);
    }
    return NOT_CACHED;
}

/* An entry that is lost, to a full set or to a race, is only worked out again. */
static stack_id keep_cached(uint64_t hash, size_t sets, stack_id stack)
{
    static atomic_uint evictions;
    _Atomic uint64_t *set = cache[hash % sets];
    size_t place = 0;
    while (place < SET_SIZE && set[place] && (set[place] ^ hash) > STACK_ID_MASK)
        place++;
    set[place < SET_SIZE ? place : evictions++ % SET_SIZE] = (hash & ~STACK_ID_MASK) | stack;
    return stack;
}

/* Adding frames */

static const char *finish_path(struct text *path)
{
    text_string(path);
    size_t length = strlen(home);
    if (length == 0 || strncmp(path->data, home, length) != 0 || path->data[length] != '/')
        return path->data;
    path->data[length - 1] = '~';
    return path->data + length - 1;
}

/* STACK gets one more frame. False, and it is 0, if there is no room. */
static bool extend(stack_id *stack, enum frame_kind kind, const char *file, const char *function,
                   uint32_t line)
{
    *stack = frames_add(*stack, kind, file, function, line);
    if (*stack == 0)
        is_full = true;
    return *stack != 0;
}

static void add_python_frames(void *stack)
{
    if (python_frames.is_cut && !extend(stack, FRAME_CUT, "", "", 0))
        return;
    for (unsigned i = python_frames.count; i-- > 0;) {
        const struct python_frame *frame = &python_frames.frames[i];
        struct text file = TEXT_IN(file_buffer);
        struct text function = TEXT_IN(function_buffer);
        python_put_string(&file, frame->file);
        python_put_string(&function, frame->function);
        if (!extend(stack, FRAME_PYTHON, finish_path(&file), text_string(&function), frame->line))
            return;
    }
}

static const char *format_object_path(const struct elf_object *object)
{
    const char *path = object->path[0] ? object->path : program;
    struct text text = TEXT_IN(file_buffer);
    if (path[0] != '/' && strchr(path, '/') && working_folder[0]) {
        text_put(&text, working_folder);
        text_put(&text, "/");
        path += strncmp(path, "./", 2) == 0 ? 2 : 0;
    }
    text_put(&text, path);
    return finish_path(&text);
}

static const char *format_build_id(const struct elf_object *object)
{
    static const char digits[] = "0123456789abcdef";
    size_t size;
    const uint8_t *id = elf_find_build_id(object, &size);
    struct text text = TEXT_IN(function_buffer);
    for (size_t i = 0; id && i < size; i++)
        text_put_bytes(&text, (char[]){digits[id[i] >> 4], digits[id[i] & 15]}, 2);
    return text_string(&text);
}

/* As extend. ADDRESS is running on this thread, so its object stays loaded. Code that is in no
 * object, as a JIT compiler's is, has a frame with no library. */
static bool extend_natively(stack_id *stack, enum frame_kind kind, const void *address)
{
    struct elf_object object;
    bool is_known =
        elf_find_holder(address, &object) && (uintptr_t)address - object.base <= UINT32_MAX;
    lock_take(LOCK_FRAMES);
    bool has_room = is_known
                        ? extend(stack, kind, format_object_path(&object), format_build_id(&object),
                                 (uint32_t)((uintptr_t)address - object.base))
                        : extend(stack, kind, "", "", 0);
    lock_release(LOCK_FRAMES);
    return has_room;
}

/* The three kinds of stack */

static NOT_INLINED stack_id add_python_stack(void)
{
    if (is_full)
        return 0;
    stack_id stack = 0;
    lock_take(LOCK_FRAMES);
    if (python_read_stack(&python_frames, add_python_frames, &stack))
        keep_cached(python_frames.hash, SETS, stack);
    lock_release(LOCK_FRAMES);
    return stack;
}

static stack_id record_python_stack(uint64_t hash)
{
    int cached = find_cached(hash, SETS);
    stack_id stack = LIKELY(cached != NOT_CACHED) ? (stack_id)cached : add_python_stack();
    if (LIKELY(!is_native_thread) || python_is_main_thread())
        atomic_store_explicit(&latest_from_python.stack, stack, memory_order_release);
    if (UNLIKELY(!has_seen_python))
        has_seen_python = true;
    return stack;
}

static NOT_INLINED stack_id add_call_site(enum frame_kind kind, stack_id stack, const void *caller)
{
    int saved_errno = errno;
    if (stack && (borrowing_frames >= MOST_BORROWING_FRAMES || is_full))
        stack = 0;
    stack_id newest = (stack_id)stacks->frame_count;
    bool is_borrowing = stack != 0;
    extend_natively(&stack, kind, (const char *)caller - 1);
    borrowing_frames += is_borrowing && stack > newest;
    errno = saved_errno;
    return stack;
}

/* One frame, on top of OUTER. */
static stack_id record_call_site(enum frame_kind kind, stack_id outer, const void *caller)
{
    uint64_t hash = hash_mix(hash_mix(0, call_sites_generation << 24 | (uint64_t)outer << 8 | kind),
                             (uintptr_t)caller);
    size_t sets = outer ? SETS : SETS_FOR_CALL_SITES;
    int cached = find_cached(hash, sets);
    return LIKELY(cached != NOT_CACHED)
               ? (stack_id)cached
               : keep_cached(hash, sets, add_call_site(kind, outer, caller));
}

static void record_native_frames(const struct native_frames *frames, void *result)
{
    stack_id *stack = result;
    uint64_t hash = hash_mix(0, ~(call_sites_generation << 1 | frames->is_cut));
    for (unsigned i = 0; i < frames->count; i++)
        hash = hash_mix(hash, (uintptr_t)frames->addresses[i]);
    int cached = find_cached(hash, SETS);
    if (cached != NOT_CACHED) {
        *stack = (stack_id)cached;
        return;
    }
    bool has_room = true;
    if (frames->is_cut) {
        lock_take(LOCK_FRAMES);
        has_room = extend(stack, FRAME_CUT, "", "", 0);
        lock_release(LOCK_FRAMES);
    }
    for (unsigned i = frames->count; has_room && i-- > 0;)
        has_room = extend_natively(stack, FRAME_NATIVE, frames->addresses[i]);
    keep_cached(hash, SETS, *stack);
}

/* Unwinding is slow, and through an interpreter it shows nothing of the program. But one that has
 * made no call may be only a small part of a native program. */
static stack_id record_without_python(enum python_stack python, const void *caller)
{
    bool has_no_frames = python == PYTHON_NO_FRAMES;
    is_native_thread |= has_no_frames;
    stack_id stack = 0;
    if (settings.pinpoints && (has_no_frames ? !has_seen_python : !python_is_present()) &&
        unwind_stack(record_native_frames, &stack) && stack)
        return stack;
    return has_no_frames ? record_call_site(FRAME_NO_PYTHON, latest_from_python.stack, caller)
                         : record_call_site(FRAME_NATIVE, 0, caller);
}

stack_id stack_find(const void *caller, uint64_t site_hash)
{
    /* With a lock held, this is a signal handler that has interrupted the shim. */
    if (!stacks || UNLIKELY(locks_held))
        return 0;
    uint64_t hash;
    enum python_stack python = python_hash_stack(&hash);
    stack_id stack = python == PYTHON_HAS_FRAMES ? record_python_stack(hash)
                                                 : record_without_python(python, caller);
    if (UNLIKELY(stack == 0) && is_full)
        atomic_fetch_add_explicit(&stacks->dropped, 1, memory_order_relaxed);
    if (stack && !python_is_present() && !settings.pinpoints)
        atomic_store_explicit(&stacks_latest_site, (site_hash & ~STACK_ID_MASK) | stack,
                              memory_order_relaxed);
    return stack;
}
