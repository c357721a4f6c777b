/* Maps a ring file, checks it and dumps it as the shim would. */
#include "cli/traces/dump_ring.h"

#include "cli/traces/ring_copy.h"
#include "cli/util/xalloc.h"
#include "config/settings.h"
#include "format/dump.h"
#include "format/progress.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define LARGEST_RING_FILE (LARGEST_RING + 16 * MIB)
#define LARGEST_PAGE (64 * KIB)

/* A page that the file lacks reads as zeros, at which nothing is running. */
static void read_positions(struct ring *ring, const char *ring_path, uid_t owner)
{
    char path[POSITIONS_PATH_SIZE];
    struct stat status;
    progress_find_positions(path, ring_path);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return;
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == owner) {
        size_t size = least((uint64_t)status.st_size, POSITION_PAGES * LARGEST_PAGE);
        void *positions = xcalloc(size + 1, 1);
        ssize_t count = read(fd, positions, size);
        ring->positions = positions;
        ring->position_count = count > 0 ? (size_t)count / sizeof *ring->positions : 0;
    }
    close(fd);
}

const char *ring_file_open(struct ring_file *file, const char *path, int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || (uint64_t)status.st_size > LARGEST_RING_FILE)
        return "larger than any ring, whose limit is 1 GiB";
    file->size = (size_t)status.st_size;
    void *base = mmap(NULL, file->size, PROT_READ, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED)
        return strerror(errno);
    const char *trouble = ring_view(&file->ring, base, file->size);
    if (trouble) {
        munmap(base, file->size);
        return trouble;
    }
    file->is_live = ring_is_live(path, fd, file->ring.header->pid);
    if (file->ring.progress)
        read_positions(&file->ring, path, status.st_uid);
    return NULL;
}

void ring_file_close(struct ring_file *file)
{
    free((void *)file->ring.positions);
    munmap(file->ring.header, file->size);
}

int ring_file_dump(const struct ring_file *file, int output)
{
    if (!file->is_live || file->ring.used_chunks == 0)
        return ring_dump(&file->ring, file->is_live, output);
    struct ring_copy copy;
    int error = ring_copy_make(&copy, &file->ring);
    if (error)
        return error;
    error = ring_dump(&copy.ring, true, output);
    ring_copy_free(&copy);
    return error;
}

const char *dump_ring_file(const char *path, int fd, int output, bool *is_live)
{
    struct ring_file file = {0};
    const char *trouble = ring_file_open(&file, path, fd);
    if (trouble)
        return trouble;
    *is_live = file.is_live;
    int error = ring_file_dump(&file, output);
    ring_file_close(&file);
    return error ? strerror(error) : NULL;
}
