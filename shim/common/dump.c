/* The lines of a trace, in order: header, findings, calls, summary. */
#include "common/dump.h"

#include "common/record.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#define BUFFER_SIZE (64 * KIB)

/* More than a dying program's other threads and handlers would make. */
#define LAUNCHES_OF_A_SURVIVOR 1000

/* A chunk by its sequence, or a kernel by its handle. */
struct place {
    uint64_t key;
    const void *item;
};

struct dump {
    struct text text;
    const struct ring *ring;
    uint64_t ns_per_tick;
    struct place *chunks;
    size_t chunk_count;
    struct place *kernels;
    size_t kernel_count;
};

bool ring_shows_problem(const struct ring *ring, bool is_live)
{
    const struct ring_header *header = ring->header;
    return header->finding_count > 0 || (header->has_exited ? header->exit_status != 0 : !is_live);
}

static void put_header(struct text *text, const struct ring *ring, bool is_live)
{
    text_put(text, TRACE_OPENING);
    text_put(text, ring_shows_problem(ring, is_live) ? "true" : "false");
    text_put_bytes(text, ring->facts, least(ring->header->facts_length, ring->facts_capacity));
    text_put(text, "}\n");
}

static bool has_recovered(const struct ring *ring, const struct ring_finding *finding)
{
    enum recovery recovery = finding->recovery;
    return recovery != RECOVERY_NONE &&
           (recovery == RECOVERY_SEEN || (ring->header->has_exited && !ring->header->exit_status) ||
            saturating_sub(ring_count_launches(ring), finding->launches) >= LAUNCHES_OF_A_SURVIVOR);
}

static void put_finding(struct text *text, const struct ring *ring,
                        const struct ring_finding *finding)
{
    text_put(text, "{\"type\":\"finding\",\"id\":");
    json_put_string(text, finding->id, sizeof finding->id);
    if (finding->function < ring->schema.function_count)
        json_put_string_member(text, "fn",
                               ring->schema.names + ring->schema.functions[finding->function].name);
    json_put_string_member(text, "outcome",
                           finding->outcome == OUTCOME_REPAIRED   ? "repaired"
                           : finding->outcome == OUTCOME_DEFERRED ? "deferred"
                                                                  : "unrepaired");
    json_put_unsigned_member(text, "count", finding->count);
    if (has_recovered(ring, finding))
        text_put(text, ",\"recovered\":true");
    json_put_unsigned_member(text, "t_ns", finding->first_ns);
    json_put_unsigned_member(text, "latest_ns", finding->latest_ns);
    json_put_key(text, "message");
    json_put_string(text, finding->message, sizeof finding->message);
    json_put_key(text, "advice");
    json_put_string(text, finding->advice, sizeof finding->advice);
    text_put(text, ",\"evidence\":{");
    text_put_bytes(text, finding->evidence, strnlen(finding->evidence, sizeof finding->evidence));
    if (finding->bytes_copied > 0)
        json_put_unsigned_member(text, "bytes_copied", finding->bytes_copied);
    text_put(text, "}}\n");
}

/* A Shell sort, since qsort may allocate. */
static void sort_places(struct place *places, size_t count)
{
    for (size_t gap = count / 3 + 1;; gap = gap / 3 + (gap > 1 && gap < 3)) {
        for (size_t i = gap; i < count; i++) {
            struct place moved = places[i];
            size_t at = i;
            for (; at >= gap && places[at - gap].key > moved.key; at -= gap)
                places[at] = places[at - gap];
            places[at] = moved;
        }
        if (gap == 1)
            return;
    }
}

/* The chunks first: every kernel that they launch then has its name in the ring already. */
static void list_places(struct dump *dump)
{
    const struct ring *ring = dump->ring;
    for (size_t i = 0; i < ring->chunk_count; i++) {
        dump->chunks[dump->chunk_count] =
            (struct place){ring->chunks[i].sequence, &ring->chunks[i]};
        dump->chunk_count += dump->chunks[dump->chunk_count].key != 0;
    }
    size_t at = 0;
    for (const struct ring_kernel *kernel; (kernel = ring_next_kernel(ring, &at));)
        dump->kernels[dump->kernel_count++] = (struct place){kernel->handle, kernel};
    sort_places(dump->chunks, dump->chunk_count);
    sort_places(dump->kernels, dump->kernel_count);
}

static const struct ring_kernel *find_kernel(const struct dump *dump, const struct record *record)
{
    uint64_t handle = record_kernel(record);
    size_t first = 0;
    for (size_t end = handle ? dump->kernel_count : 0; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (dump->kernels[middle].key < handle)
            first = middle + 1;
        else
            end = middle;
    }
    for (; handle && first < dump->kernel_count && dump->kernels[first].key == handle; first++)
        if (record_launches(record, dump->kernels[first].item))
            return dump->kernels[first].item;
    return NULL;
}

/* Returns how many calls it put. */
static uint64_t put_chunk(struct dump *dump, struct place place)
{
    uint64_t kept = 0;
    struct record record;
    for (struct chunk_walk walk = chunk_walk_begin(place.item, place.key);
         chunk_walk_next(&walk, dump->ring, &record);) {
        record_put_json(&dump->text, dump->ring, &record,
                        (struct record_notes){dump->ns_per_tick, find_kernel(dump, &record)});
        kept += record.head.function != MARK_FUNCTION;
    }
    return kept;
}

/* A call is counted before it is recorded, and the counts are read last, so KEPT cannot be more. */
static void put_summary(struct text *text, const struct ring *ring, bool is_live, uint64_t kept)
{
    const struct ring_header *header = ring->header;
    uint64_t made = 0;
    text_put(text, "{\"type\":\"summary\",\"functions\":{");
    for (unsigned function = 0; function < ring->schema.function_count; function++) {
        uint64_t calls = ring_count_calls(ring, function);
        if (calls == 0)
            continue;
        made += calls;
        json_put_key(text, ring->schema.names + ring->schema.functions[function].name);
        text_put(text, "{");
        json_put_unsigned_member(text, "calls", calls);
        json_put_unsigned_member(text, "errors", ring->errors[function]);
        text_put(text, "}");
    }
    text_put(text, "}");
    json_put_unsigned_member(text, "calls", made);
    json_put_unsigned_member(text, "dropped", saturating_sub(made, kept));
    json_put_unsigned_member(text, "held_bytes", header->held_bytes);
    json_put_unsigned_member(text, "peak_bytes", header->peak_bytes);
    json_put_unsigned_member(text, "unknown_entry_points", header->unknown_count);
    if (header->unknown_count > 0) {
        json_put_key(text, "unknown_names");
        json_put_string(text, header->unknown_names, sizeof header->unknown_names);
    }
    json_put_string_member(text, "ended",
                           header->has_exited ? "exit"
                           : is_live          ? "running"
                                              : "died");
    if (header->has_exited)
        json_put_unsigned_member(text, "exit_status", header->exit_status);
    text_put(text, "}\n");
}

int ring_dump(const struct ring *ring, bool is_live, int fd)
{
    /* Mapped, because a signal handler may neither allocate nor count on a large stack. */
    size_t place_count = ring->chunk_count + ring->kernels_capacity / sizeof(struct ring_kernel);
    size_t scratch_size = BUFFER_SIZE + place_count * sizeof(struct place);
    char *scratch =
        mmap(NULL, scratch_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (scratch == MAP_FAILED)
        return errno;
    struct dump dump = {.text = {.data = scratch, .capacity = BUFFER_SIZE, .fd = fd},
                        .ring = ring,
                        .ns_per_tick = ring->header->ns_per_tick,
                        .chunks = (void *)(scratch + BUFFER_SIZE)};
    dump.kernels = dump.chunks + ring->chunk_count;

    put_header(&dump.text, ring, is_live);
    size_t finding_count = least(ring->header->finding_count, ring->finding_capacity);
    for (size_t i = 0; i < finding_count; i++)
        put_finding(&dump.text, ring, &ring->findings[i]);
    list_places(&dump);
    uint64_t kept = 0;
    for (size_t i = 0; i < dump.chunk_count; i++)
        kept += put_chunk(&dump, dump.chunks[i]);
    put_summary(&dump.text, ring, is_live, kept);

    int error = text_flush(&dump.text);
    munmap(scratch, scratch_size);
    return error;
}
