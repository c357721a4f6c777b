/* The lines of a trace, in order: header, findings, kernels, calls, suspects, running work, memory,
 * notes, summary. A frame comes before the first line that needs it, unless that is a finding. */
#include "format/dump.h"

#include "format/holders.h"
#include "format/note.h"
#include "format/progress.h"
#include "format/stack.h"
#include "util/io.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#define BUFFER_SIZE (64 * KIB)

/* More than a dying program's other threads and handlers would make. */
#define LAUNCHES_OF_A_SURVIVOR 1000

bool ring_shows_problem(const struct ring_header *header, bool is_live)
{
    return header->finding_count > 0 ||
           (header->has_exited ? header->exit_status != 0 : !is_live && !header->execs);
}

static void put_header(struct text *text, const struct ring *ring, bool is_live)
{
    text_put(text, TRACE_OPENING);
    text_put(text, ring_shows_problem(ring->header, is_live) ? "true" : "false");
    text_put_bytes(text, ring->facts, least(ring->header->facts_length, ring->facts_capacity));
    size_t length = ring->versions ? ring->versions->length : 0;
    if (length > 0) {
        text_put(text, ",\"libraries\":[");
        text_put_bytes(text, ring->versions->text, least(length, sizeof ring->versions->text));
        text_put(text, "]");
    }
    text_put(text, "}\n");
}

static bool has_ended_well(const struct ring *ring)
{
    return ring->header->has_exited && ring->header->exit_status == 0;
}

static bool has_recovered(const struct ring *ring, const struct ring_finding *finding)
{
    enum recovery recovery = finding->recovery;
    return recovery != RECOVERY_NONE &&
           (recovery == RECOVERY_SEEN || has_ended_well(ring) ||
            saturating_sub(ring_count_launches(ring), finding->launches) >= LAUNCHES_OF_A_SURVIVOR);
}

static void put_new_frames(struct dump *dump, stack_id stack)
{
    uint64_t *put = dump->contents.frames;
    for (const struct ring_frame *frame;
         stack <= MOST_FRAMES && !(put[stack / 64] >> stack % 64 & 1) &&
         (frame = stack_frame(dump->ring, stack));
         stack = frame->caller) {
        put[stack / 64] |= UINT64_C(1) << stack % 64;
        stack_put_frame_json(&dump->text, dump->ring, stack);
    }
}

/* A finding's line and a note's start and end alike. */
static void open_finding(struct dump *dump, const char *type, const struct ring_finding *finding)
{
    struct text *text = &dump->text;
    const struct ring *ring = dump->ring;
    text_put(text, "{");
    json_put_string_member(text, "type", type);
    json_put_key(text, "id");
    json_put_string(text, finding->id, sizeof finding->id);
    if (finding->function < ring->schema.function_count)
        json_put_string_member(text, "fn",
                               ring->schema.names + ring->schema.functions[finding->function].name);
    if (finding->stack)
        json_put_unsigned_member(text, "stack", finding->stack);
}

static void close_finding(struct text *text, const struct ring_finding *finding, bool is_recovered)
{
    json_put_unsigned_member(text, "count", finding->count);
    if (is_recovered)
        text_put(text, ",\"recovered\":true");
    json_put_unsigned_member(text, "t_ns", finding->first_ns);
    json_put_unsigned_member(text, "latest_ns", finding->latest_ns);
    json_put_key(text, "message");
    json_put_string(text, finding->message, sizeof finding->message);
    json_put_key(text, "advice");
    json_put_string(text, finding->advice, sizeof finding->advice);
    text_put(text, ",\"evidence\":{");
    text_put_bytes(text, finding->evidence, strnlen(finding->evidence, sizeof finding->evidence));
    bool is_peak = strncmp(finding->id, "spill", sizeof finding->id) == 0;
    if (finding->running_bytes > 0)
        json_put_unsigned_member(text, is_peak ? "peak_bytes" : "bytes_copied",
                                 finding->running_bytes);
    text_put(text, "}}\n");
}

static void put_finding(struct dump *dump, const struct ring_finding *finding)
{
    struct text *text = &dump->text;
    open_finding(dump, "finding", finding);
    json_put_string_member(text, "outcome",
                           finding->outcome == OUTCOME_REPAIRED   ? "repaired"
                           : finding->outcome == OUTCOME_DEFERRED ? "deferred"
                                                                  : "unrepaired");
    close_finding(text, finding, has_recovered(dump->ring, finding));
}

static void put_notes(struct dump *dump)
{
    const struct ring *ring = dump->ring;
    union ring_note note;
    for (size_t i = 0; i < ring->note_capacity; i++) {
        if (!note_read(&ring->notes->slots[i], &note))
            continue;
        put_new_frames(dump, note.finding.stack);
        open_finding(dump, "note", &note.finding);
        close_finding(&dump->text, &note.finding,
                      has_ended_well(ring) ||
                          note_count_progress(ring, note.finding.function) > note.progress);
    }
}

static void put_shortages(struct dump *dump)
{
    const struct ring_memory *memory = dump->ring->memory;
    union ring_note note;
    for (size_t i = 0; i < least(memory->shortage_count, MOST_SHORTAGES); i++) {
        if (!note_read(&memory->shortages[i], &note))
            continue;
        put_new_frames(dump, note.finding.stack);
        open_finding(dump, "shortage", &note.finding);
        close_finding(&dump->text, &note.finding, false);
    }
}

static void put_holder(struct dump *dump, unsigned index, uint64_t now_ns)
{
    struct text *text = &dump->text;
    const struct ring_holder *holder = &dump->ring->memory->holders.items[index];
    text_put(text, "{\"type\":\"holder\"");
    holder_put_members(text, dump->ring, index, now_ns);
    json_put_unsigned_member(text, "peak_bytes", holder->peak_bytes);
    json_put_unsigned_member(text, "device", holder->device);
    if (holder->stack)
        json_put_unsigned_member(text, "stack", holder->stack);
    text_put(text, "}\n");
}

/* Their frames, and WITH_LINES themselves. An age is as of the latest change, since the ring may be
 * read on another machine. */
static void put_holders(struct dump *dump, bool with_lines)
{
    const struct ring *ring = dump->ring;
    uint64_t chosen[MOST_HOLDERS / 64];
    uint64_t now_ns = ring_time_ns(ring, ring->memory->history.changed_at, dump->ns_per_tick);
    holders_choose(&ring->memory->holders, chosen);
    for (unsigned i = 0; i < MOST_HOLDERS; i++) {
        if (!(chosen[i / 64] >> i % 64 & 1))
            continue;
        put_new_frames(dump, ring->memory->holders.items[i].stack);
        if (with_lines)
            put_holder(dump, i, now_ns);
    }
}

static void put_memory(struct dump *dump, bool is_shortened)
{
    const struct ring *ring = dump->ring;
    if (!ring->memory)
        return;
    put_shortages(dump);
    if (ring->memory->holders.count == 0 ||
        (is_shortened && !ring_shows_problem(ring->header, true)))
        return;
    put_holders(dump, true);
    holders_put_history(&dump->text, ring, !is_shortened);
}

void dump_put_holder_frames(struct dump *dump)
{
    if (dump->ring->memory)
        put_holders(dump, false);
}

void dump_put_head(struct dump *dump, bool is_live)
{
    const struct ring *ring = dump->ring;
    put_header(&dump->text, ring, is_live);
    size_t finding_count = least(ring->header->finding_count, ring->finding_capacity);
    for (size_t i = 0; i < finding_count; i++)
        put_finding(dump, &ring->findings[i]);
    for (size_t i = 0; i < finding_count; i++)
        put_new_frames(dump, ring->findings[i].stack);
}

static void list_kernels(struct dump *dump)
{
    size_t sorted = dump->kernel_count;
    for (const struct ring_kernel *kernel;
         (kernel = ring_next_kernel(dump->ring, &dump->kernels_end));)
        dump->kernels[dump->kernel_count++] = (struct keyed){kernel->handle, kernel};
    if (dump->kernel_count > sorted)
        sort_keyed(dump->kernels, dump->kernel_count);
}

/* The chunks first: every kernel that they launch then has its name in the ring already. */
void dump_list(struct dump *dump,
               bool (*is_wanted)(const struct ring_chunk *chunk, uint64_t sequence))
{
    const struct ring *ring = dump->ring;
    dump->chunk_count = 0;
    for (const struct ring_chunk *chunk = ring->chunks; chunk < ring->chunks + ring->used_chunks;
         chunk++) {
        uint64_t sequence = chunk->sequence;
        if (sequence != 0 && (!is_wanted || is_wanted(chunk, sequence)))
            dump->chunks[dump->chunk_count++] = (struct keyed){sequence, chunk};
    }
    sort_keyed(dump->chunks, dump->chunk_count);
    /* A chunk is recycled no sooner than a lap later. An extension comes long before that. */
    if (dump->chunk_count > 0 && dump->contents.calls == 0)
        dump->lapped =
            greatest(saturating_sub(dump->chunks[dump->chunk_count - 1].key, ring->chunk_count),
                     ring->newest_missing);
    list_kernels(dump);
}

/* A handle may have stood for thousands of kernels in turn: this is the last before the launch. */
static const struct ring_kernel *find_kernel(const struct dump *dump, uint64_t handle,
                                             uint64_t ticks)
{
    size_t first = 0;
    for (size_t end = dump->kernel_count; first < end;) {
        size_t middle = first + (end - first) / 2;
        struct keyed entry = dump->kernels[middle];
        const struct ring_kernel *kernel = entry.item;
        if (entry.key != handle ? entry.key < handle : kernel->since <= ticks)
            first = middle + 1;
        else
            end = middle;
    }
    const struct ring_kernel *found = first > 0 ? dump->kernels[first - 1].item : NULL;
    return found && kernel_is_named_by(found, handle, ticks) ? found : NULL;
}

void dump_put_record(struct dump *dump, const struct record *record)
{
    uint64_t handle = record_kernel(record);
    const struct ring_kernel *kernel =
        handle ? find_kernel(dump, handle, record->words[RECORD_START]) : NULL;
    put_new_frames(dump, record->stack);
    record_put_json(&dump->text, dump->ring, record,
                    (struct record_notes){dump->ns_per_tick, kernel});
    dump->contents.calls += record->head.function != MARK_FUNCTION;
    dump->contents.repeats += record->repeats;
}

void dump_end_chunk(struct dump *dump, uint64_t sequence)
{
    if (sequence <= dump->lapped)
        dump->contents.before_last_lap = dump->contents.calls;
}

void dump_put_chunk(struct dump *dump, struct chunk_walk walk)
{
    struct record record;
    while (chunk_walk_next(&walk, dump->ring, &record))
        dump_put_record(dump, &record);
}

void dump_put_launch_counts(struct dump *dump)
{
    size_t at = 0;
    for (const struct ring_kernel *kernel; (kernel = ring_next_kernel(dump->ring, &at));) {
        const ring_word *launches = ring_kernel_launches(dump->ring, kernel);
        if (!launches || *launches == 0)
            continue;
        text_put(&dump->text, "{\"type\":\"kernel\",\"name\":");
        json_put_string(&dump->text, kernel->name, kernel->name_size);
        json_put_unsigned_member(&dump->text, "launches", *launches);
        text_put(&dump->text, "}\n");
    }
}

static void put_work(struct dump *dump, const char *type, const char *count_key,
                     const struct work *work)
{
    struct text *text = &dump->text;
    const struct ring *ring = dump->ring;
    const struct ring_kernel *kernel = find_kernel(dump, work->kernel, work->start);
    if (work->function >= ring->schema.function_count)
        return;
    put_new_frames(dump, work->stack);
    put_new_frames(dump, work->replay_stack);
    text_put(text, "{");
    json_put_string_member(text, "type", type);
    json_put_string_member(text, "fn",
                           ring->schema.names + ring->schema.functions[work->function].name);
    if (kernel) {
        json_put_key(text, "kernel");
        json_put_string(text, kernel->name, kernel->name_size);
    }
    text_put(text, ",\"stream\":\"");
    text_put_hex(text, work->stream);
    text_put(text, "\"");
    json_put_unsigned_member(text, "t_ns", ring_time_ns(ring, work->start, dump->ns_per_tick));
    if (work->count > 0)
        json_put_unsigned_member(text, count_key, work->count);
    if (work->stack)
        json_put_unsigned_member(text, "stack", work->stack);
    if (work->is_captured)
        text_put(text, ",\"captured\":true");
    if (work->replayed)
        json_put_unsigned_member(text, "replay_ns",
                                 ring_time_ns(ring, work->replayed, dump->ns_per_tick));
    if (work->replay_stack)
        json_put_unsigned_member(text, "replay_stack", work->replay_stack);
    text_put(text, "}\n");
}

static void put_suspects(struct dump *dump)
{
    const struct ring_suspects *suspects = dump->ring->suspects;
    size_t count = suspects ? least(suspects->count, MOST_SUSPECTS) : 0;
    list_kernels(dump);
    for (size_t i = 0; i < count; i++)
        put_work(dump, "suspect", "count", &suspects->groups[i]);
}

/* False if that is not known. */
static bool put_running(struct dump *dump)
{
    struct running running;
    if (!dump->ring->progress || dump->ring->position_count == 0)
        return false;
    if (has_ended_well(dump->ring))
        return true;
    progress_find_running(dump->ring, &running);
    list_kernels(dump);
    for (size_t i = 0; i < running.count; i++)
        put_work(dump, "running", "nth", &running.items[i].work);
    return !dump->ring->progress->is_partial;
}

/* A call is counted before it is recorded, and the counts are read last, so no more were put. */
void dump_put_summary(struct dump *dump, bool is_live, bool is_shortened)
{
    struct text *text = &dump->text;
    const struct ring *ring = dump->ring;
    const struct ring_header *header = ring->header;
    uint64_t made = 0;
    put_suspects(dump);
    bool knows_progress = put_running(dump);
    put_memory(dump, is_shortened);
    put_notes(dump);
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
    json_put_unsigned_member(text, "dropped", saturating_sub(made, dump->contents.calls));
    if (dump->contents.repeats > 0)
        json_put_unsigned_member(text, "folded", dump->contents.repeats);
    if (dump->lapped > 0)
        json_put_unsigned_member(text, "unbroken",
                                 dump->contents.calls - dump->contents.before_last_lap);
    if (ring->stacks && ring->stacks->dropped > 0)
        json_put_unsigned_member(text, "stacks_dropped", ring->stacks->dropped);
    if (is_shortened)
        text_put(text, ",\"shortened\":true");
    json_put_unsigned_member(text, "held_bytes", header->held_bytes);
    json_put_unsigned_member(text, "peak_bytes", header->peak_bytes);
    json_put_unsigned_member(text, "unknown_entry_points", header->unknown_count);
    if (header->unknown_count > 0) {
        json_put_key(text, "unknown_names");
        json_put_string(text, header->unknown_names, sizeof header->unknown_names);
    }
    json_put_string_member(text, "ended",
                           header->has_exited ? "exit"
                           : header->execs    ? "exec"
                           : is_live          ? "running"
                                              : "died");
    if (header->has_exited)
        json_put_unsigned_member(text, "exit_status", header->exit_status);
    if (is_live || !header->has_exited)
        json_put_unsigned_member(text, "read_at_us",
                                 (ring->copied_at_ns ? ring->copied_at_ns : realtime_ns()) / 1000);
    if (ring->progress && ring->progress->has_untracked_graphs)
        text_put(text, ",\"untracked_graphs\":true");
    if (ring->progress)
        text_put(text, knows_progress ? ",\"pinpoint\":true" : ",\"pinpoint\":false");
    text_put(text, "}\n");
}

static size_t measure_scratch(const struct ring *ring)
{
    return BUFFER_SIZE + (ring->chunk_count + ring->kernels_capacity / sizeof(struct ring_kernel)) *
                             sizeof(struct keyed);
}

/* Mapped, because a signal handler may not allocate. */
int dump_open(struct dump *dump, const struct ring *ring)
{
    char *scratch = io_map_memory(measure_scratch(ring));
    if (!scratch)
        return errno;
    *dump = (struct dump){
        .text.data = scratch, .ring = ring, .chunks = (void *)(scratch + BUFFER_SIZE)};
    dump->kernels = dump->chunks + ring->chunk_count;
    return 0;
}

void dump_close(struct dump *dump)
{
    munmap(dump->text.data, measure_scratch(dump->ring));
}

void dump_begin(struct dump *dump, int fd)
{
    dump->text = (struct text){.data = dump->text.data, .capacity = BUFFER_SIZE, .fd = fd};
    dump->ns_per_tick = dump->ring->header->ns_per_tick;
    dump->lapped = 0;
    memset(&dump->contents, 0, sizeof dump->contents);
}

int ring_dump(const struct ring *ring, bool is_live, int fd)
{
    struct dump dump = {0};
    int error = dump_open(&dump, ring);
    if (!dump.ring)
        return error;
    dump_begin(&dump, fd);
    dump_put_head(&dump, is_live);
    dump_put_launch_counts(&dump);
    dump_list(&dump, NULL);
    for (size_t i = 0; i < dump.chunk_count && !dump.text.error; i++) {
        dump_put_chunk(&dump, chunk_walk_begin(dump.chunks[i].item, dump.chunks[i].key));
        dump_end_chunk(&dump, dump.chunks[i].key);
    }
    dump_put_summary(&dump, is_live, false);
    error = text_flush(&dump.text);
    dump_close(&dump);
    return error;
}
