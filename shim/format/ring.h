/* The ring's layout, as docs/trace-format.md specifies it, and a checked view of one.
 *
 * A ring must make sense at every instruction of its writer, which can be killed or read from
 * outside at any time. So everything is written first and published after, by one release store. */
#pragma once

#include "api/schema.h"
#include "format/memory_layout.h"
#include "format/stack_layout.h"
#include "format/work_layout.h"

#include <stdatomic.h>

#define RING_MAGIC "cudafix ring\n"
#define RING_FORMAT 2
#define TRACE_FORMAT 1
#define FIX_NAME_SIZE 24

typedef _Atomic uint64_t ring_word;

enum ring_section {
    RING_FUNCTIONS, /* these four are the schema */
    RING_PARAMS,
    RING_ENUMERATORS,
    RING_NAMES,
    RING_FACTS,     /* members of the trace's header, as JSON text */
    RING_FINDINGS,  /* struct ring_finding */
    RING_ERRORS,    /* a word for each function */
    RING_CALLS,     /* several tables of a word for each function; the count is their sum */
    RING_CHUNKS,    /* struct ring_chunk */
    RING_KERNELS,   /* struct ring_kernel, one after the other */
    RING_LIBRARIES, /* names of LIBRARY_NAME_SIZE */
    RING_NOTES,     /* struct ring_notes; these are all empty in a ring of release 0.1.0 */
    RING_STACKS,    /* struct ring_stacks; empty with CUDAFIX_STACKS=off */
    RING_SUSPECTS,  /* struct ring_suspects */
    RING_PROGRESS,  /* struct ring_progress; empty without CUDAFIX_PINPOINT */
    RING_MEMORY,    /* struct ring_memory */
    RING_SECTION_COUNT,
};

struct ring_header {
    char magic[16];
    uint32_t format;
    uint32_t pid;
    _Atomic uint32_t has_exited;
    _Atomic uint32_t exit_status;
    _Atomic uint32_t facts_length;
    _Atomic uint32_t finding_count;
    _Atomic uint32_t unknown_count; /* look-ups that returned a function we have no wrapper for */
    struct enumeration results;
    _Atomic uint32_t kernels_length;
    _Atomic uint32_t execs; /* begun, and not failed */
    uint64_t origin_ticks;  /* one moment on the records' clock, and on CLOCK_MONOTONIC */
    uint64_t origin_ns;
    ring_word ns_per_tick; /* with TICK_FRACTION_BITS */
    ring_word held_bytes;  /* of device memory, by the ledger */
    ring_word peak_bytes;
    struct {
        uint64_t offset;
        uint64_t size;
    } sections[16];
    char fix_names[32][FIX_NAME_SIZE];
    char unknown_names[928]; /* the first of those functions, separated by spaces */
};

/* The end of the facts, since this list grows after they are complete: JSON objects, with commas.
 * An earlier ring has zeros there, or else so many facts that they reach into it. */
struct ring_versions {
    _Atomic uint32_t length;
    char text[4092];
};

enum outcome { OUTCOME_REPAIRED, OUTCOME_DEFERRED, OUTCOME_UNREPAIRED };

/* Programs use out-of-memory as a signal. Such a finding awaits the success that would show so. */
enum recovery {
    RECOVERY_NONE,
    RECOVERY_SEEN,
    RECOVERY_BY_START,
    RECOVERY_BY_CONTEXT,
    RECOVERY_BY_DEVICE_MEMORY,
    RECOVERY_BY_HOST_MEMORY,
};

#define FINDING_ID_SIZE 30

struct ring_finding {
    ring_word count;
    ring_word running_bytes; /* evidence that keeps growing: spill's peak, or bytes copied */
    uint64_t first_ns;
    ring_word latest_ns;
    ring_word launches; /* that the process had made by then */
    uint32_t function;
    uint16_t outcome;
    _Atomic uint16_t recovery; /* enum recovery */
    char id[FINDING_ID_SIZE];
    stack_id stack;
    char message[1024];
    char advice[512];
    char evidence[1456]; /* members of a JSON object */
};

/* The latest failure of one quiet cause in one family of functions. */
union ring_note {
    struct {
        struct ring_finding finding;
        uint64_t progress; /* note_count_progress, at that failure */
    };
    ring_word words[sizeof(struct ring_finding) / sizeof(ring_word) + 1];
};

/* A note is rewritten at each failure, in the copy that is not current. */
struct ring_note_slot {
    ring_word version; /* 0 while empty; its lowest bit is the current copy */
    union ring_note copies[2];
};

#define NOTE_WORK_BITS 4096

struct ring_notes {
    /* A bit for each function whose success is work. The writer says which, so that a reader with
     * other traits still counts what the writer counted. */
    ring_word work[NOTE_WORK_BITS / 64];
    struct ring_note_slot slots[];
};

#define MOST_SHORTAGES 8

struct ring_memory {
    _Atomic uint32_t shortage_count;
    _Atomic uint32_t has_first_reading; /* of cuMemGetInfo */
    struct ring_holders holders;
    struct ring_history history;
    /* A finding keeps its first text. These have the latest of each that is out of memory. */
    struct ring_note_slot shortages[MOST_SHORTAGES];
};

#define TICK_FRACTION_BITS 48
#define LIBRARY_NAME_SIZE 64

/* What a handle was called from one tick to another. From format 2 on, a word with the number of
 * its launches follows the name. */
struct ring_kernel {
    uint64_t handle;
    uint64_t since;
    ring_word until;
    uint64_t name_size; /* a multiple of 8 */
    char name[];
};

#define CHUNK_WORDS 510

/* One thread at a time appends records to a chunk. A thread's chunks have rising sequence numbers;
 * the number is 0 while a chunk is empty or being recycled. While a call that repeats one of its
 * records is in flight, the upper half of `used` has that record's place, from 1. */
struct ring_chunk {
    ring_word sequence;
    ring_word used;
    ring_word words[CHUNK_WORDS];
};

/* A record is these words, the last two only for a timed function; then one for each argument or
 * pair of arguments, and its trailer. */
enum record_word {
    RECORD_HEAD,   /* union record_head */
    RECORD_STATUS, /* union record_status; 0 while the call is in flight */
    RECORD_DETAIL, /* union record_detail */
    RECORD_START,
    RECORD_END,
};

#define RECORD_TEXT_WORDS 32
#define MOST_RECORD_WORDS (RECORD_END + 1 + MOST_PARAMS + RECORD_TEXT_WORDS)
#define LAUNCH_CONFIG_WORDS 5

/* Set in the trailer that has a handle's digest, unless the handle could not be read. */
#define HAS_DIGEST (UINT64_C(1) << 63)

/* A trailer of fields starts with this. Each struct in it is a run, and a word for each field. */
union fields_head {
    uint64_t word;
    struct {
        uint8_t words;  /* that follow */
        uint8_t is_cut; /* some structs had no room, or could not be read */
    };
};

union fields_run {
    uint64_t word;
    struct enumeration fields; /* rows of the table of parameters */
};

#define MOST_FIELD_WORDS 32

/* A poll's trailer. A loop that polls may fill the ring, so each record says when the loop began.
 */
enum poll_word {
    POLL_SINCE,  /* the start of the first in a row that found this stream or event not ready, or 0
                  */
    POLL_LATEST, /* the end of the last that was folded into this record */
    POLL_WORDS,
};

/* A mark is a timed record of this function, with no arguments and its label as the text. */
#define MARK_FUNCTION 0xffff

union record_head {
    uint64_t word;
    struct {
        uint16_t function;
        uint8_t words;
        uint8_t library; /* that made a failing call, from 1 */
        uint32_t tid;
    };
};

enum record_flag {
    RECORD_RETURNED = 1,
    RECORD_INJECTED = 2,
    RECORD_HAS_DETAIL = 4,
    RECORD_HAS_TOTAL = 8, /* the last word is the device memory allocated after the call */
    RECORD_HAS_NTH = 16,
    RECORD_CAPTURED = 32, /* it went into a graph, and did not run */
};

/* In format 1 this is nth << 24 | attempts, and has meaning only with RECORD_HAS_DETAIL. */
union record_detail {
    uint64_t word;
    struct {
        stack_id stack;
        uint16_t attempts; /* with RECORD_HAS_DETAIL */
        /* With RECORD_HAS_NTH, how many calls of the function had begun. Otherwise, how many later
         * calls were folded into this record. */
        uint32_t number;
    };
};

union record_status {
    uint64_t word;
    struct {
        uint16_t result;
        uint16_t driver_result; /* of the first attempt */
        uint16_t outputs;       /* a bit for each argument word that holds an output's value */
        uint8_t fix;            /* its place among the header's names; 0 for none */
        uint8_t flags;
    };
};

_Static_assert(sizeof(struct ring_header) == 2048 && sizeof(struct ring_finding) == 3072 &&
                   sizeof(struct ring_chunk) == 4096 && sizeof(struct function_info) == 20 &&
                   sizeof(struct param_info) == 12 && sizeof(struct ring_note_slot) == 6168,
               "stored rings have this layout");

static inline unsigned record_args_start(const struct function_info *info)
{
    return info->flags & FUNCTION_TIMED ? RECORD_END + 1 : RECORD_START;
}

/* The word, from the first argument's, that has the argument INDEX. */
static inline unsigned record_arg_place(uint16_t paired, unsigned index)
{
    return index - (paired ? (unsigned)__builtin_popcount(paired & ((2U << index) - 1)) : 0);
}

/* No function that has a digest or fields has paired arguments. */
static inline unsigned record_fields_start(const struct function_info *info, enum trailer_kind kind)
{
    return record_args_start(info) + info->param_count +
           (kind == TRAILER_ATTRIBUTES ? LAUNCH_CONFIG_WORDS : 0);
}

/* Pointers into a mapped ring, which its owner keeps mapped for as long as the view is used. */
struct ring {
    struct ring_header *header;
    struct schema schema;
    char *facts;
    size_t facts_capacity;
    struct ring_versions *versions; /* or NULL */
    struct ring_finding *findings;
    size_t finding_capacity;
    ring_word *errors;
    ring_word *calls;
    struct ring_chunk *chunks;
    size_t chunk_count;
    /* Those past these are still empty, and reading them would only bring them into memory. The
     * writer's view knows; any other has all. */
    _Atomic size_t used_call_tables;
    _Atomic size_t used_chunks;
    char *kernels;
    size_t kernels_capacity;
    char (*libraries)[LIBRARY_NAME_SIZE];
    size_t library_capacity;
    struct ring_notes *notes;
    size_t note_capacity;
    struct ring_stacks *stacks; /* each of these is NULL where the ring has none */
    struct ring_suspects *suspects;
    struct ring_progress *progress;
    struct ring_memory *memory;
    /* What the GPU has written, which is in a file of its own: see format/progress.h. */
    const _Atomic uint32_t *positions;
    size_t position_count;
    /* These are 0 unless the header and the chunks are a copy. */
    uint64_t copied_at_ns;   /* since 1970 */
    uint64_t newest_missing; /* the sequence of a chunk that was recycled before its turn */
};

/* Checks every offset of the SIZE bytes at BASE, which may come from a stranger. Returns NULL, or
 * what is wrong with them. */
const char *ring_view(struct ring *ring, void *base, size_t size);

uint64_t ring_count_calls(const struct ring *ring, unsigned function);

/* A call in flight counts as a success. */
uint64_t ring_count_successes(const struct ring *ring, unsigned function);
uint64_t ring_count_launches(const struct ring *ring);

/* The kernel at offset *AT, from 0, which moves on to the next. NULL after the last. */
const struct ring_kernel *ring_next_kernel(const struct ring *ring, size_t *at);

/* NULL in format 1. */
ring_word *ring_kernel_launches(const struct ring *ring, const struct ring_kernel *kernel);

/* Whether the process that writes the ring file at PATH, open as FD, still has it mapped.
 * Async-signal-safe. */
bool ring_is_live(const char *path, int fd, uint32_t pid);
