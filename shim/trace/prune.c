/* Chooses which old traces go. A file is ours only if both its name and its first bytes say so. */
#include "trace/prune.h"

#include "common/dump.h"
#include "common/folder.h"
#include "common/io.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define RUN_KEY ",\"run\":\""
#define RUN_SIZE 128

struct file {
    const char *name;
    uint64_t size;
    uint64_t modified_ns;
    bool is_ours;
    bool is_live;
    bool shows_problem;
    char run[RUN_SIZE];
};

static int has_our_name(const struct dirent *entry)
{
    return fnmatch("*-*-[0-9]*-[0-9]*T[0-9]*.[0-9]*Z.*", entry->d_name, 0) == 0 &&
           (name_ends_with(entry->d_name, ".jsonl") || name_ends_with(entry->d_name, ".ring") ||
            name_ends_with(entry->d_name, ".part"));
}

static void copy_run(char *run, const char *facts)
{
    const char *key = strstr(facts, RUN_KEY);
    const char *value = key ? key + strlen(RUN_KEY) : "";
    snprintf(run, RUN_SIZE, "%.*s", (int)strcspn(value, "\""), value);
}

static void inspect(struct file *file, const char *path)
{
    int fd = io_open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return;
    union {
        struct ring_header header;
        char text[sizeof(struct ring_header) + 1];
    } start = {.text = ""};
    bool is_ring = pread(fd, &start, sizeof start.header, 0) == sizeof start.header &&
                   memcmp(start.text, RING_MAGIC, sizeof RING_MAGIC) == 0;
    if (is_ring) {
        file->is_live = ring_is_live(path, fd, start.header.pid);
        off_t facts = (off_t)start.header.sections[RING_FACTS].offset;
        file->is_ours = pread(fd, &start, sizeof start.header, facts) > 0;
        file->shows_problem = true;
    } else {
        file->is_ours = strncmp(start.text, TRACE_OPENING, strlen(TRACE_OPENING)) == 0;
        file->shows_problem = start.text[strlen(TRACE_OPENING)] != 'f';
    }
    copy_run(file->run, start.text);
    close(fd);
}

/* Live rings, then what goes first. */
static int compare_files(const void *left, const void *right)
{
    const struct file *a = left;
    const struct file *b = right;
    if (a->is_live != b->is_live)
        return b->is_live - a->is_live;
    if (a->shows_problem != b->shows_problem)
        return a->shows_problem - b->shows_problem;
    return (a->modified_ns > b->modified_ns) - (a->modified_ns < b->modified_ns);
}

static bool is_running(const char *run, const struct file *sorted, size_t count)
{
    for (size_t i = 0; i < count && sorted[i].is_live; i++)
        if (strcmp(sorted[i].run, run) == 0)
            return true;
    return false;
}

static const char *join(char *path, const char *folder, const char *name)
{
    snprintf(path, PATH_MAX, "%s/%s", folder, name);
    return path;
}

static void remove_excess(const char *folder, struct file *files, size_t count, uint64_t keep_bytes,
                          const char *own_run)
{
    char path[PATH_MAX];
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        inspect(&files[i], join(path, folder, files[i].name));
        total += files[i].is_ours ? files[i].size : 0;
    }
    qsort(files, count, sizeof *files, compare_files);
    /* Well below the limit, so that the next exits need not read every file again. */
    uint64_t goal = total > keep_bytes ? keep_bytes - keep_bytes / 8 : keep_bytes;
    for (size_t i = 0; i < count && total > goal; i++) {
        const struct file *file = &files[i];
        if (file->is_ours && strcmp(file->run, own_run) != 0 &&
            !is_running(file->run, files, count) && unlink(join(path, folder, file->name)) == 0)
            total -= file->size;
    }
}

void prune_folder(const char *folder, uint64_t keep_bytes, const struct ring *own_ring,
                  const char *own_path)
{
    struct dirent **entries;
    int entry_count = scandir(folder, &entries, has_our_name, NULL);
    if (entry_count < 0)
        return;
    struct file *files = calloc((size_t)entry_count + 1, sizeof *files);
    size_t count = 0;
    uint64_t total = 0;
    for (int i = 0; files && i < entry_count; i++) {
        char path[PATH_MAX];
        struct stat status;
        if (lstat(join(path, folder, entries[i]->d_name), &status) != 0 ||
            !S_ISREG(status.st_mode) || status.st_uid != geteuid() || strcmp(path, own_path) == 0)
            continue;
        files[count++] = (struct file){.name = entries[i]->d_name,
                                       .size = (uint64_t)status.st_size,
                                       .modified_ns = (uint64_t)status.st_mtim.tv_sec * SECOND +
                                                      (uint64_t)status.st_mtim.tv_nsec};
        total += (uint64_t)status.st_size;
    }
    if (total > keep_bytes) {
        char own_run[RUN_SIZE];
        copy_run(own_run, own_ring->facts);
        remove_excess(folder, files, count, keep_bytes, own_run);
    }
    free(files);
    while (entry_count > 0)
        free(entries[--entry_count]);
    free(entries);
}
