/* When a trace is written, how much of it, and how it gets in place. The work is done on the spare
 * stack, whose lock guards all that is not atomic here. */
#include "trace/trace_file.h"

#include "format/dump.h"
#include "trace/chunks.h"
#include "trace/clock.h"
#include "trace/dump_writer.h"
#include "trace/folders.h"
#include "trace/header.h"
#include "trace/ring_file.h"
#include "util/folder.h"
#include "util/io.h"
#include "util/spare_stack.h"
#include "util/stderr.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* Bounds what a flood of calls during an exit adds to the file, and to the time: each extension
 * looks at every chunk. */
#define MOST_CHUNKS_SEARCHED (UINT64_C(1) << 20)

static atomic_bool is_finished;
static atomic_int extensions_left;

static struct {
    struct ring *ring;
    char stem[STEM_SIZE];
    char path[PATH_MAX]; /* empty when no trace can be written */
    bool has_complained;
    bool is_announced;
    bool was_asked_for;
    bool is_exiting;
    bool expects_problem; /* by the status that the exit began with */
    ino_t inode;          /* of the file at the path, while that can be extended; otherwise 0 */
    bool has_calls;
} trace;

struct ring *trace_file_start(void)
{
    header_name_process(trace.stem);
    folders_start(trace.stem);
    if (settings.dump != DUMP_NEVER && !is_finished) {
        const char *trouble = folder_prepare(trace_folder->path, trace_folder->is_default);
        if (trouble)
            stderr_printf("cannot use %s for traces: %s. Recording in memory; set CUDAFIX_DIR.",
                          trace_folder->path, trouble);
        else
            snprintf(trace.path, sizeof trace.path, "%s/%s.jsonl", trace_folder->path, trace.stem);
    }
    struct ring *ring = ring_file_create(trace.stem, trace.path[0]);
    if (!ring || dump_writer_start(ring) != 0) {
        ring_file_remove();
        return NULL;
    }
    header_record_process(ring, trace.stem);
    trace.has_complained = ring_file_was_refused();
    return trace.ring = ring;
}

static void say_with_path(const char *opening, const char *trouble)
{
    char buffer[1024];
    struct text line = TEXT_IN(buffer);
    text_put(&line, opening);
    text_put(&line, trace.path);
    if (trouble) {
        text_put(&line, ": ");
        text_put(&line, trouble);
        text_put(&line, ".");
    }
    stderr_put_lines(text_string(&line), NULL);
}

static void complain_once(const char *opening, const char *trouble)
{
    if (!trace.has_complained)
        say_with_path(opening, trouble);
    trace.has_complained = true;
}

static void announce_once(void)
{
    if (!trace.is_announced && trace.ring->header->finding_count > 0) {
        say_with_path("trace: ", NULL);
        trace.is_announced = true;
    }
}

static bool shows_problem(void)
{
    const struct ring_header *header = trace.ring->header;
    return ring_shows_problem(header, true) || (trace.expects_problem && !header->has_exited);
}

static struct usage prune_beside(uint64_t trace_size, uint64_t wanted)
{
    return folder_prune(trace_folder, (struct own_files){.trace_size = trace_size,
                                                         .shows_problem = shows_problem(),
                                                         .is_exiting = trace.is_exiting,
                                                         .wanted = wanted});
}

static int replace_file(struct dump_plan plan)
{
    char partial[PATH_MAX + sizeof ".part"];
    stpcpy(stpcpy(partial, trace.path), ".part");
    int fd = folder_create_file(partial, O_WRONLY | O_TRUNC);
    if (fd < 0)
        return errno;
    struct stat status;
    int error = io_fstat(fd, &status) != 0 ? errno : dump_writer_write(fd, plan);
    if (close(fd) != 0 && !error)
        error = errno;
    if (!error && rename(partial, trace.path) != 0)
        error = errno;
    if (error)
        unlink(partial);
    trace.inode = !error && plan.is_extendable ? status.st_ino : 0;
    trace.has_calls = plan.has_calls;
    return error;
}

/* How far past the folder's limit a trace with a problem still gets its calls. */
static uint64_t allowance_for_problems(void)
{
    return 2 * least(DEFAULT_KEEP / 2, folder_share_of_disk(trace_folder));
}

/* A trace that the program asks for is worth as much as one with a problem. */
static bool write_trace(bool is_asked_for)
{
    trace.inode = 0;
    const char *trouble = folder_prepare(trace_folder->path, trace_folder->is_default);
    if (trouble) {
        complain_once("cannot write ", trouble);
        return false;
    }
    clock_refine(CLOCK_AT_ONCE);
    uint64_t limit = folder_limit(trace_folder);
    if (is_asked_for || shows_problem())
        limit += least(allowance_for_problems(), UINT64_MAX - limit);
    uint64_t room = saturating_sub(limit, prune_beside(0, KEEP_EVERYTHING).kept);
    struct dump_plan plan = {room > 0, trace.is_exiting && !is_finished, room};
    int error = replace_file(plan);
    bool is_disk_full = error == ENOSPC && dump_writer_size() <= room;

    /* The processes of a job exit together, and each may have been promised the same room. */
    bool is_too_large =
        error == ENOSPC || (!error && prune_beside(dump_writer_size(), 0).kept > limit);
    if (is_too_large && plan.has_calls) {
        plan.has_calls = false;
        error = replace_file(plan);
        prune_beside(dump_writer_size(), 0);
    }
    if (error || is_disk_full)
        complain_once(error ? "cannot write " : "left the calls out of ",
                      io_describe_error(error ? error : ENOSPC));
    return !error;
}

static bool extend_trace(int (*extend)(int fd))
{
    int fd = trace.inode ? io_open(trace.path, O_WRONLY | O_NOFOLLOW | O_NONBLOCK) : -1;
    if (fd < 0)
        return false;
    struct stat status;
    bool is_extended = io_fstat(fd, &status) == 0 && status.st_ino == trace.inode &&
                       (uint64_t)status.st_size == dump_writer_size() && extend(fd) == 0;
    return close(fd) == 0 && is_extended;
}

static bool can_write(void)
{
    return trace.ring && trace.path[0] && !is_finished;
}

static void dump(void *is_written)
{
    *(bool *)is_written = can_write() && write_trace(true);
    trace.was_asked_for |= *(bool *)is_written;
    if (*(bool *)is_written)
        announce_once();
    if (can_write() && !trace.is_exiting) /* it may run on for days */
        dump_writer_release_buffers();
}

bool trace_file_dump(void)
{
    bool is_written;
    run_on_spare_stack(dump, &is_written);
    return is_written;
}

/* Many programs abort on the line after a failure. And a finding's line comes before the calls. */
static void dump_if_due(void *outcome)
{
    bool is_written;
    if (*(enum outcome *)outcome == OUTCOME_UNREPAIRED || trace.is_exiting)
        dump(&is_written);
}

void trace_file_note_finding(enum outcome outcome)
{
    run_on_spare_stack(dump_if_due, &outcome);
}

/* One that was written on the way is finished, or it would say that the process still runs. */
static bool is_wanted(void)
{
    return settings.dump == DUMP_ALWAYS || trace.was_asked_for || shows_problem();
}

static void write_before_destructors(void *status)
{
    if (!can_write() || trace.is_exiting)
        return;
    trace.is_exiting = true;
    trace.expects_problem = (*(int *)status & 0xff) != 0;
    size_t chunk_count = trace.ring->chunk_count;
    extensions_left = (int)least(chunk_count, MOST_CHUNKS_SEARCHED / chunk_count);
    if (is_wanted())
        write_trace(false);
    else
        prune_beside(0, 0);
}

void trace_file_begin_exit(int status)
{
    chunks_stop_folding();
    run_on_spare_stack(write_before_destructors, &status);
}

static void add_latest_calls(void *unused)
{
    (void)unused;
    if (can_write() && (!trace.has_calls || !extend_trace(dump_writer_extend)))
        extensions_left = 0;
}

void trace_file_note_full_chunk(void)
{
    if (UNLIKELY(extensions_left > 0) && extensions_left-- > 0)
        run_on_spare_stack(add_latest_calls, NULL);
}

static void write_last(void *status)
{
    if (!trace.ring || !trace.path[0])
        return;
    trace.ring->header->exit_status = (uint32_t)(*(int *)status & 0xff);
    trace.ring->header->has_exited = true;
    bool has_begun = trace.is_exiting;
    trace.is_exiting = true;
    if (!is_wanted()) {
        if (trace.inode)
            unlink(trace.path);
        if (!has_begun)
            prune_beside(0, 0);
        ring_file_remove();
        return;
    }
    bool needs_calls = shows_problem() && !trace.expects_problem && !trace.has_calls;
    if ((needs_calls || !extend_trace(dump_writer_finish)) && !write_trace(false))
        return;
    /* The ring of a problem stays wherever it has more than the trace. */
    if (!shows_problem() || (trace.has_calls && !dump_writer_has_skipped_calls()))
        ring_file_remove();
    announce_once();
}

void trace_file_finish(int status)
{
    is_finished = true;
    extensions_left = 0;
    run_on_spare_stack(write_last, &status);
}

static void count_exec(void *step)
{
    if (trace.ring)
        trace.ring->header->execs += (uint32_t)(*(int *)step);
}

static void set_exited(void *step)
{
    if (trace.ring && !is_finished)
        trace.ring->header->has_exited = *(int *)step > 0;
}

static void note_end(enum planned_end end, int step)
{
    run_on_spare_stack(end == END_BY_EXEC ? count_exec : set_exited, &step);
}

void trace_file_expect_end(enum planned_end end)
{
    note_end(end, 1);
}

void trace_file_cancel_end(enum planned_end end)
{
    note_end(end, -1);
}

void trace_file_reset_in_child(void)
{
    is_finished = false;
    ring_file_abandon();
    extensions_left = 0;
    memset(&trace, 0, sizeof trace);
}
