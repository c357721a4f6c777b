/* Chooses which old traces go. A file is ours only if both its name and its first bytes say so. */
#include "trace/prune.h"

#include "format/progress.h"
#include "format/stored_file.h"
#include "format/trace_name.h"
#include "util/folder.h"
#include "util/io.h"
#include "util/sort.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define READ_SIZE (32 * KIB)
#define BLOCK_SIZE (4 * KIB)

struct file {
    const char *name;
    uint64_t size;
    uint64_t modified_ns;
    struct stored_file found; /* is_running comes to be that of its whole run */
};

/* All memory is mapped, since the process may be exiting from inside malloc. */
struct listing {
    int fd;
    char *entries; /* struct dirent64 */
    size_t length;
    size_t capacity;
    size_t entry_count;
    struct file *files;
    struct keyed *order;
    size_t count;
};

static bool read_entries(struct listing *listing, size_t most)
{
    while (listing->entry_count <= most) {
        if (listing->capacity - listing->length < READ_SIZE) {
            void *grown =
                mremap(listing->entries, listing->capacity, 2 * listing->capacity, MREMAP_MAYMOVE);
            if (grown == MAP_FAILED)
                return true;
            listing->entries = grown;
            listing->capacity *= 2;
        }
        long count =
            syscall(SYS_getdents64, listing->fd, listing->entries + listing->length, READ_SIZE);
        if (count <= 0)
            return true;
        for (size_t end = listing->length + (size_t)count; listing->length < end;
             listing->entry_count++)
            listing->length += ((struct dirent64 *)(listing->entries + listing->length))->d_reclen;
    }
    return false;
}

/* Returns their total size. */
static uint64_t find_files(struct listing *listing, const char *own_stem)
{
    uint64_t total = 0;
    uid_t user = io_geteuid();
    for (size_t at = 0; at < listing->length;) {
        const struct dirent64 *entry = (const void *)(listing->entries + at);
        const char *name = entry->d_name;
        at += entry->d_reclen;
        struct stat status;
        if (!trace_name_is_ours(name) || strncmp(name, own_stem, strlen(own_stem)) == 0 ||
            io_stat(listing->fd, name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
            !S_ISREG(status.st_mode) || status.st_uid != user)
            continue;
        struct file *file = &listing->files[listing->count++];
        *file = (struct file){.name = name,
                              .size = ((uint64_t)status.st_size + BLOCK_SIZE - 1) & -BLOCK_SIZE,
                              .modified_ns = timespec_ns(status.st_mtim)};
        total += file->size;
    }
    return total;
}

static void inspect(struct file *file, const char *folder, uint64_t now_ns)
{
    char path[PATH_MAX];
    stpcpy(stpcpy(stpcpy(path, folder), "/"), file->name);
    file->found = stored_file_inspect(path, saturating_sub(now_ns, file->modified_ns));
}

/* Sorted by run, the files of one are neighbours. */
static void mark_running(struct listing *listing, uint64_t own_run)
{
    struct keyed *order = listing->order;
    for (size_t i = 0; i < listing->count; i++)
        order[i] = (struct keyed){listing->files[i].found.run, &listing->files[i]};
    sort_keyed(order, listing->count);
    for (size_t first = 0, end = 0; first < listing->count;) {
        bool is_running = order[first].key == own_run;
        for (; end < listing->count && order[end].key == order[first].key; end++)
            is_running |= ((const struct file *)order[end].item)->found.is_running;
        for (; first < end; first++)
            ((struct file *)order[first].item)->found.is_running = is_running;
    }
}

/* Goes well below the limit, so that the next exits need not prune again. Returns what it freed. */
static uint64_t remove_oldest(const struct listing *listing, bool with_problem, uint64_t used,
                              uint64_t limit)
{
    uint64_t excess = used > limit ? used - (limit - limit / 8) : 0;
    uint64_t freed = 0;
    for (size_t i = 0; i < listing->count && freed < excess; i++) {
        const struct file *file = listing->order[i].item;
        if (file->found.is_ours && !file->found.is_running &&
            file->found.shows_problem == with_problem &&
            unlinkat(listing->fd, file->name, 0) == 0) {
            freed += file->size;
            if (name_ends_with(file->name, ".ring"))
                progress_remove_positions(file->name);
        }
    }
    return freed;
}

static struct usage remove_excess(struct listing *listing, const struct prune_job *job,
                                  struct own_files own)
{
    uint64_t now_ns = realtime_ns();
    for (size_t i = 0; i < listing->count; i++)
        inspect(&listing->files[i], job->folder, now_ns);
    mark_running(listing, job->own_run);

    struct usage usage = {.total = own.trace_size, .kept = own.trace_size};
    uint64_t problems = own.shows_problem ? own.trace_size : 0;
    for (size_t i = 0; i < listing->count; i++) {
        const struct file *file = &listing->files[i];
        uint64_t size = file->found.is_ours ? file->size : 0;
        usage.total += size;
        usage.kept += file->found.is_running || file->found.shows_problem ? size : 0;
        usage.live_rings += file->found.is_live_ring ? size : 0;
        bool is_dead_ring = !file->found.is_live_ring && name_ends_with(file->name, ".ring");
        usage.dead_rings += is_dead_ring && file->found.is_running ? size : 0;
        problems += file->found.shows_problem && !file->found.is_live_ring ? size : 0;
        listing->order[i] = (struct keyed){file->modified_ns, file};
    }
    sort_keyed(listing->order, listing->count);
    usage.total -= remove_oldest(listing, false, usage.total, job->limit);
    uint64_t freed = remove_oldest(listing, true, problems, job->limit);
    usage.total -= freed;
    usage.kept -= freed;
    return usage;
}

bool prune(const struct prune_job *job, struct own_files own, size_t most_files,
           struct usage *usage)
{
    *usage = (struct usage){0};
    struct listing listing = {.fd = io_open(job->folder, O_RDONLY | O_DIRECTORY),
                              .entries = io_map_memory(4 * READ_SIZE),
                              .capacity = 4 * READ_SIZE};
    bool is_small = !listing.entries || read_entries(&listing, most_files);
    size_t table_size = listing.entry_count * (sizeof(struct file) + sizeof(struct keyed));
    listing.files = is_small && table_size > 0 ? io_map_memory(table_size) : NULL;
    if (listing.files) {
        listing.order = (struct keyed *)(listing.files + listing.entry_count);
        usage->total = usage->kept = find_files(&listing, job->own_stem) + own.trace_size;
        if (usage->total > job->limit || own.wanted > job->limit - usage->total)
            *usage = remove_excess(&listing, job, own);
        munmap(listing.files, table_size);
    }
    if (listing.entries)
        munmap(listing.entries, listing.capacity);
    close(listing.fd);
    return is_small;
}
