/* A process is stalled when a thread has waited for the whole duration, and meanwhile it has given
 * the GPU no work and, as far as pinpoint tells, seen none finish. One that is idle waits for
 * nothing. The counters in each ring are cheap to read; its calls are read only once they stand
 * still. */
#include "cli/run/stall.h"

#include "cli/run/print_verdict.h"
#include "cli/traces/dump_ring.h"
#include "cli/traces/ending.h"
#include "cli/traces/find.h"
#include "cli/traces/hang.h"
#include "cli/traces/job_read.h"
#include "cli/traces/missing_ranks.h"
#include "cli/util/messages.h"
#include "config/settings.h"
#include "util/folder.h"
#include "util/units.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

/* One read can miss a thread that polls, while other threads fill the ring. */
#define READS_TO_END_STALL 3

struct watched_ring {
    char *path;
    uint64_t reads_left; /* that must find no wait for its stall to be over; 0 without a stall */
    uint64_t progress;
    uint64_t due_ns; /* when to read its calls, unless it has moved by then */
    UT_hash_handle hh;
};

uint64_t stall_interval_ns(const struct stall_watch *watch)
{
    return greatest(least(watch->duration_ns / 8, 5 * SECOND), 20 * MILLISECOND);
}

/* Any number that changes when work is queued or finishes. A failing poll is neither. */
static uint64_t measure_progress(const struct ring *ring)
{
    uint64_t sum = 0;
    for (unsigned i = 0; i < ring->schema.function_count; i++)
        if (ring->schema.functions[i].flags & FUNCTION_QUEUES_WORK)
            sum += ring_count_calls(ring, i);
    for (size_t i = 0; i < ring->position_count; i++)
        sum += ring->positions[i];
    return sum;
}

static uint64_t find_longest_wait(const struct job *job)
{
    uint64_t longest_ns = 0;
    ARRAY_FOREACH (struct process, process, &job->processes)
        if (!process_has_died(process))
            longest_ns = greatest(longest_ns, hang_duration(process));
    return longest_ns;
}

static uint64_t read_longest_wait(char *path)
{
    UT_array paths = ARRAY_OF(char *, NULL);
    struct job job;
    utarray_push_back(&paths, &path);
    job_read(&job, &paths, true);
    uint64_t waited_ns = find_longest_wait(&job);
    job_free(&job);
    utarray_done(&paths);
    return waited_ns;
}

/* False once there is no such live ring of this run. */
static bool read_progress(const struct stall_watch *watch, const char *path, uint64_t *progress)
{
    struct ring_file file;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool is_open = fd >= 0 && ring_file_open(&file, path, fd) == NULL;
    if (fd >= 0)
        close(fd);
    if (!is_open)
        return false;
    const struct ring *ring = &file.ring;
    bool is_ours =
        file.is_live && memmem(ring->facts, least(ring->header->facts_length, ring->facts_capacity),
                               watch->run, strlen(watch->run));
    *progress = measure_progress(ring);
    ring_file_close(&file);
    return is_ours;
}

static void check_ring(const struct stall_watch *watch, struct watched_ring *ring)
{
    uint64_t progress = 0;
    uint64_t now = monotonic_ns();
    bool is_live = read_progress(watch, ring->path, &progress);
    if (!is_live || progress != ring->progress || ring->due_ns == 0) {
        ring->progress = progress;
        ring->due_ns = now + watch->duration_ns;
        ring->reads_left = 0;
    } else if (now >= ring->due_ns) {
        uint64_t waited_ns = read_longest_wait(ring->path);
        bool is_stalled = waited_ns >= watch->duration_ns;
        ring->reads_left = is_stalled ? READS_TO_END_STALL : saturating_sub(ring->reads_left, 1);
        ring->due_ns = now + watch->duration_ns - (is_stalled ? 0 : waited_ns);
    }
}

static int is_ring_name(const struct dirent *entry)
{
    return name_ends_with(entry->d_name, ".ring");
}

/* Returns whether any ring in FOLDER is stalled. */
static bool check_folder(struct stall_watch *watch, const char *folder)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, is_ring_name, NULL);
    bool has_stall = false;
    for (int i = 0; i < count; i++) {
        char *path = xasprintf("%s/%s", folder, entries[i]->d_name);
        struct watched_ring *ring;
        HASH_FIND_STR(watch->rings, path, ring);
        if (!ring) {
            ring = xcalloc(1, sizeof *ring);
            ring->path = xstrdup(path);
            HASH_ADD_KEYPTR(hh, watch->rings, ring->path, strlen(path), ring);
        }
        check_ring(watch, ring);
        has_stall |= ring->reads_left > 0;
        free(path);
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
    return has_stall;
}

/* A ring may be in the default folder while the traces go to another. */
static size_t list_folders(const char *folders[2], char *default_folder)
{
    size_t count = 0;
    settings_default_folder(default_folder);
    if (settings.folder[0])
        folders[count++] = settings.folder;
    if (strcmp(default_folder, settings.folder) != 0 && !folder_check_owner(default_folder))
        folders[count++] = default_folder;
    return count;
}

/* False if the wait has ended since it was seen. */
static bool print_stall(const struct stall_watch *watch, const char **folders, size_t count)
{
    UT_array paths = ARRAY_OF_STRINGS;
    struct job job;
    for (size_t i = 0; i < count; i++)
        traces_find_run(&paths, folders[i], watch->run, watch->start);
    job_read(&job, &paths, true);
    missing_ranks_excuse_peers(&job);
    bool is_stalled = find_longest_wait(&job) >= watch->duration_ns;
    if (is_stalled) {
        struct verdict verdict = verdict_of(&job, watch->pinpoint_command);
        cli_warn("stall: no progress for %s. The job is left running.",
                 describe_duration(watch->duration_ns).text);
        print_verdict(&verdict);
        verdict_free(&verdict);
    }
    job_free(&job);
    utarray_done(&paths);
    return is_stalled;
}

void stall_check(void *data)
{
    struct stall_watch *watch = data;
    char default_folder[sizeof settings.folder];
    const char *folders[2];
    size_t count = list_folders(folders, default_folder);
    bool is_stalled = false;
    for (size_t i = 0; i < count; i++)
        is_stalled |= check_folder(watch, folders[i]);
    watch->is_stalled = is_stalled && (watch->is_stalled || print_stall(watch, folders, count));
}

void stall_free(struct stall_watch *watch)
{
    struct watched_ring *ring = watch->rings;
    HASH_CLEAR(hh, watch->rings);
    for (struct watched_ring *next; ring; ring = next) {
        next = ring->hh.next;
        free(ring->path);
        free(ring);
    }
}
