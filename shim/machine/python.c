/* Finds the interpreter and walks its frames. */
#include "machine/python.h"

#include "machine/python_exit.h"
#include "machine/python_layout.h"
#include "machine/python_lines.h"
#include "util/fork_guard.h"
#include "util/hash.h"
#include "util/lock.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define INLINED static inline __attribute__((always_inline))
#define UNKNOWN_OFFSET INT64_MAX

/* Frames of the interpreter's own, which stand for C calls, have this owner or a later one. */
enum owner { OWNED_BY_GENERATOR = 1, OWNED_BY_INTERPRETER = 3 };

enum thread_role { UNSEEN, MAIN_THREAD, OTHER_THREAD, FORGOTTEN };

static struct python_interpreter python;
static atomic_bool is_found;
static atomic_bool is_recognised;
static THREAD_LOCAL uint8_t role;
static THREAD_LOCAL pthread_t self; /* once the role is known */

/* Finding the interpreter */

static void recognise(const struct elf_object *object)
{
    if (!atomic_exchange(&is_found, true))
        is_recognised = python_recognise(object, &python);
}

static bool recognise_if_python(const struct elf_object *object, void *unused)
{
    (void)unused;
    if (!python_is_in(object))
        return false;
    recognise(object);
    return true;
}

void python_start(void)
{
    python_exit_start(&python);
    if (!is_found)
        elf_visit_first(recognise_if_python, NULL);
}

/* The path is copied, since the object may leave once the walk has ended. */
static bool copy_path_if_python(const struct elf_object *object, void *path)
{
    if (!python_is_in(object))
        return false;
    text_put(path, object->path);
    return true;
}

void python_find(void)
{
    static char buffer[PATH_MAX];
    struct text path = TEXT_IN(buffer);
    if (is_found || !elf_visit(copy_path_if_python, &path))
        return;
    lock_check_loader();
    fork_guard_enter();
    void *handle = dlopen(text_string(&path), RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    fork_guard_leave();
    if (!handle) {
        dlerror();
        return;
    }
    struct elf_object object = elf_object_of(handle);
    recognise(&object);
}

bool python_is_present(void)
{
    return is_found;
}

/* Reading */

INLINED uint64_t word_at(const char *base, unsigned offset)
{
    uint64_t word;
    memcpy(&word, base + offset, sizeof word);
    return word;
}

INLINED const char *pointer_at(const char *base, unsigned offset)
{
    return (const char *)word_at(base, offset);
}

INLINED int32_t int_at(const char *base, unsigned offset)
{
    int32_t value;
    memcpy(&value, base + offset, sizeof value);
    return value;
}

/* An acquire fence, which x86-64 does not need and ThreadSanitizer does not allow. */
INLINED void order_loads(void)
{
#ifdef __x86_64__
    atomic_signal_fence(memory_order_acquire);
#else
    atomic_thread_fence(memory_order_acquire);
#endif
}

/* The flag is set before anything is freed. So if it is clear, all that was loaded before was good.
 * This is for the exits that python_exit.c cannot delay. */
INLINED bool has_begun_finalizing(const struct python_interpreter *interpreter)
{
    order_loads();
    return UNLIKELY(*interpreter->finalizing != 0);
}

/* The thread that finalizes: the process's first, if Python's first state is its own. */
static NOT_INLINED enum thread_role find_role(const char *state)
{
    return syscall(SYS_gettid) == getpid() && python.get_thread_number(state) == 1 ? MAIN_THREAD
                                                                                   : OTHER_THREAD;
}

/* With PYTHON_HAS_FRAMES, STATE may be read until end_reading. */
INLINED enum python_stack begin_reading(const char **state)
{
    if (!is_recognised || role == FORGOTTEN)
        return PYTHON_UNREADABLE;
    *state = python.get_thread_state();
    if (has_begun_finalizing(&python))
        return PYTHON_UNREADABLE;
    if (!*state)
        return PYTHON_NO_FRAMES;
    if (UNLIKELY(role == UNSEEN)) {
        self = pthread_self();
        role = find_role(*state);
    }
    return role == MAIN_THREAD || python_exit_delay() ? PYTHON_HAS_FRAMES : PYTHON_UNREADABLE;
}

INLINED void end_reading(void)
{
    if (role != MAIN_THREAD)
        python_exit_allow();
}

bool python_is_main_thread(void)
{
    return role == MAIN_THREAD;
}

void python_forget_thread(void)
{
    role = FORGOTTEN;
}

INLINED bool find_innermost(const struct python_layout *layout, const char *state,
                            const char **frame)
{
    uint64_t thread = word_at(state, layout->thread.id);
    *frame = pointer_at(state, layout->thread.frame);
    if (has_begun_finalizing(&python) || thread != (uint64_t)self)
        return false;
    if (*frame && (layout->minor == 11 || layout->minor == 12))
        *frame = pointer_at(*frame, layout->thread.frame_in_cframe);
    return !has_begun_finalizing(&python);
}

struct frame {
    const char *previous;
    const char *code; /* past any extra header; NULL in a frame that runs no Python code */
    int64_t offset;   /* of the instruction, in bytes from the code's own first */
    int32_t copy;     /* if not 0, the instruction lies in this thread's copy of the code */
    bool is_generator;
};

/* False if this is no frame that can be trusted. */
INLINED bool read_frame(const struct python_layout *layout,
                        const struct python_interpreter *interpreter, const char *at,
                        struct frame *frame)
{
    uint8_t owner = layout->frame.owner ? (uint8_t)at[layout->frame.owner] : 0;
    /* From 3.14 the lowest bits say how the reference is counted. */
    uint64_t code = word_at(at, layout->frame.code) & (layout->minor >= 14 ? ~3ULL : ~0ULL);
    int64_t instruction = layout->minor >= 11 ? (int64_t)word_at(at, layout->frame.instruction)
                                              : int_at(at, layout->frame.instruction);
    *frame = (struct frame){
        .previous = pointer_at(at, layout->frame.previous),
        .copy = layout->frame.copy_index ? int_at(at, layout->frame.copy_index) : 0,
        .is_generator = owner == OWNED_BY_GENERATOR,
    };
    if (has_begun_finalizing(interpreter))
        return false;
    if (owner >= OWNED_BY_INTERPRETER)
        return true;
    if (UNLIKELY(!code))
        return false;
    frame->code = (const char *)code + python_header_extra(layout);
    frame->offset = layout->minor == 9 ? instruction
                    : layout->minor == 10
                        ? 2 * instruction
                        : instruction - (int64_t)frame->code - layout->code.instructions;
    return LIKELY(pointer_at(frame->code, OBJECT_TYPE) == interpreter->code_type);
}

/* Hashing. A freed code object's address is soon another's, as are those of its parts, so a frame
 * is known by contents. A str or bytes keeps the hash of its contents, which makes that one load.
 * Until it is first asked for it is -1, and then the stack's hash matches none that is known.
 *
 * 3.12 numbers all of a process's code objects, which is quicker still. Later versions start again
 * in each interpreter, so there a number and an address can both come back. */

INLINED uint64_t hash_of_part(const struct python_layout *layout, const char *code, unsigned part)
{
    return word_at(pointer_at(code, part), python_header_extra(layout) + TEXT_HASH);
}

INLINED uint64_t hash_frame(const struct python_layout *layout, const struct frame *frame)
{
    uint32_t serial = layout->minor == 12 ? (uint32_t)int_at(frame->code, layout->code.version) : 0;
    if (LIKELY(serial))
        return ((uint64_t)serial << 32) + (uintptr_t)frame->code + (uint64_t)frame->offset;
    uint64_t place = (uint64_t)int_at(frame->code, layout->code.first_line) << 32;
    place += (uint64_t)frame->offset;
    /* Where the copy starts is not known here, so the offset holds only for this very object. */
    if (frame->copy)
        place = hash_mix(place + (uintptr_t)frame->code,
                         (uint32_t)int_at(frame->code, layout->code.version));
    return place + 2 * hash_of_part(layout, frame->code, layout->code.name) +
           hash_of_part(layout, frame->code, layout->code.file) +
           hash_of_part(layout, frame->code, layout->code.line_table);
}

/* One frame more than is kept shows that the stack is cut. */
INLINED enum python_stack hash_frames(const struct python_layout *layout, const char *state,
                                      uint64_t *result)
{
    const char *at;
    if (!find_innermost(layout, state, &at))
        return PYTHON_UNREADABLE;
    const struct python_interpreter in_registers = {.code_type = python.code_type,
                                                    .finalizing = python.finalizing};
    uint64_t hash = 0;
    unsigned left = MOST_PYTHON_FRAMES + 1;
    for (struct frame frame; at; at = frame.previous) {
        if (UNLIKELY(!read_frame(layout, &in_registers, at, &frame)))
            return PYTHON_UNREADABLE;
        if (!frame.code)
            continue;
        hash = hash_mix(hash, hash_frame(layout, &frame));
        if (UNLIKELY(--left == 0))
            break;
    }
    *result = hash;
    return left <= MOST_PYTHON_FRAMES ? PYTHON_HAS_FRAMES : PYTHON_NO_FRAMES;
}

#define HASH_WITH_ROW(row)                                                                         \
    case row:                                                                                      \
        return hash_frames(&python_layouts[row], state, hash)

static enum python_stack hash_any_frames(const char *state, uint64_t *hash)
{
    _Static_assert(COUNT_OF(python_layouts) == 8, "each row needs a case");
    switch (python.row) {
        HASH_WITH_ROW(0);
        HASH_WITH_ROW(1);
        HASH_WITH_ROW(2);
        HASH_WITH_ROW(3);
        HASH_WITH_ROW(4);
        HASH_WITH_ROW(5);
        HASH_WITH_ROW(6);
        HASH_WITH_ROW(7);
    default:
        return PYTHON_UNREADABLE;
    }
}

enum python_stack python_hash_stack(uint64_t *hash)
{
    const char *state;
    enum python_stack stack = begin_reading(&state);
    if (stack != PYTHON_HAS_FRAMES)
        return stack;
    stack = hash_any_frames(state, hash);
    end_reading();
    return stack;
}

/* Listing */

/* Another thread may replace the array of copies and free it at any moment. So the kernel reads it,
 * which cannot fault, and the value counts only if the array is still in place afterwards. */
static int64_t find_offset_in_copy(const struct frame *frame)
{
    const struct python_layout *layout = python.layout;
    const char *copies = pointer_at(frame->code, layout->code.copies);
    uint64_t start = 0;
    struct iovec to = {&start, sizeof start};
    struct iovec from = {(void *)(copies + sizeof start * (1 + (size_t)frame->copy)), sizeof start};
    int saved_errno = errno;
    long count = syscall(SYS_process_vm_readv, syscall(SYS_gettid), &to, 1L, &from, 1L, 0L);
    errno = saved_errno;
    order_loads();
    if (count != sizeof start || pointer_at(frame->code, layout->code.copies) != copies)
        return UNKNOWN_OFFSET;
    return frame->offset + (int64_t)((uintptr_t)frame->code + layout->code.instructions - start);
}

/* Python itself shows no frame that is still being set up. */
static bool is_complete(const struct frame *frame)
{
    unsigned first_traceable = python.layout->code.first_traceable;
    return !first_traceable || frame->is_generator ||
           frame->offset >= 2 * (int64_t)int_at(frame->code, first_traceable);
}

/* What hash() does to them, which needs no GIL: any thread would store the same value. */
static void fill_hashes(const char *code)
{
    python.hash_string(pointer_at(code, python.layout->code.file));
    python.hash_string(pointer_at(code, python.layout->code.name));
    python.hash_bytes(pointer_at(code, python.layout->code.line_table));
}

static struct python_frame describe(const struct frame *frame)
{
    const struct python_layout *layout = python.layout;
    const char *bytes =
        pointer_at(frame->code, layout->code.line_table) + python_header_extra(layout);
    struct python_line_table table = {layout->minor, int_at(frame->code, layout->code.first_line),
                                      (const uint8_t *)bytes + BYTES_DATA,
                                      word_at(bytes, OBJECT_LENGTH)};
    bool is_in_code =
        layout->minor < 11 ||
        (frame->offset >= -2 && frame->offset < 2 * (int64_t)word_at(frame->code, OBJECT_LENGTH));
    return (struct python_frame){pointer_at(frame->code, layout->code.file),
                                 pointer_at(frame->code, layout->code.name),
                                 is_in_code ? python_find_line(&table, frame->offset) : 0};
}

/* It stops at the same frame as hash_frames, so that equal hashes mean equal lists. */
static bool list_frames(const char *state, struct python_frames *list)
{
    const char *at;
    if (!find_innermost(python.layout, state, &at))
        return false;
    unsigned seen = 0;
    list->count = 0;
    for (struct frame frame; at; at = frame.previous) {
        if (!read_frame(python.layout, &python, at, &frame))
            return false;
        if (!frame.code)
            continue;
        if (++seen > MOST_PYTHON_FRAMES)
            break;
        if (frame.copy)
            frame.offset = find_offset_in_copy(&frame);
        if (is_complete(&frame)) {
            fill_hashes(frame.code);
            list->frames[list->count++] = describe(&frame);
        }
    }
    list->is_cut = seen > MOST_PYTHON_FRAMES;
    return hash_any_frames(state, &list->hash) == PYTHON_HAS_FRAMES;
}

bool python_read_stack(struct python_frames *frames, void (*use)(void *data), void *data)
{
    const char *state;
    if (begin_reading(&state) != PYTHON_HAS_FRAMES)
        return false;
    bool is_read = list_frames(state, frames);
    if (is_read)
        use(data);
    end_reading();
    return is_read;
}

static void put_character(struct text *text, uint32_t character)
{
    bool is_escaped_byte = character >= 0xdc80 && character <= 0xdcff;
    if (!is_escaped_byte && (character == 0 || (character >= 0xd800 && character <= 0xdfff)))
        character = 0xfffd;
    unsigned more =
        is_escaped_byte ? 0 : (character > 0x7f) + (character > 0x7ff) + (character > 0xffff);
    char bytes[4] = {(char)("\x00\xc0\xe0\xf0"[more] | character >> 6 * more)};
    for (unsigned i = 1; i <= more; i++)
        bytes[i] = (char)(0x80 | (character >> 6 * (more - i) & 0x3f));
    text_put_bytes(text, bytes, more + 1);
}

void python_put_string(struct text *text, const void *object)
{
    const struct python_layout *layout = python.layout;
    const char *string = (const char *)object + python_header_extra(layout);
    uint32_t state = (uint32_t)int_at(string, STRING_STATE) >> layout->string.kind_bit;
    unsigned width = state & 7;
    bool is_compact = state & 8;
    bool is_ascii = state & 16;
    if (width != 1 && width != 2 && width != 4)
        return;
    /* An instance of a subclass ends with a pointer, where any other has its characters. */
    unsigned last_word = layout->string.size - sizeof(void *);
    const void *data = !is_compact ? pointer_at(string, last_word)
                                   : string + (is_ascii ? layout->string.ascii_data : last_word);
    uint64_t length = word_at(string, OBJECT_LENGTH);
    for (uint64_t i = 0; i < length && !text->error; i++)
        put_character(text, width == 1   ? ((const uint8_t *)data)[i]
                            : width == 2 ? ((const uint16_t *)data)[i]
                                         : ((const uint32_t *)data)[i]);
}
