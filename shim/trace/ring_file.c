/* The ring's sections, and the folder that it lives in. */
#include "trace/ring_file.h"

#include "format/progress.h"
#include "machine/limits.h"
#include "trace/clock.h"
#include "trace/folders.h"
#include "util/folder.h"
#include "util/io.h"
#include "util/stderr.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define FACTS_SIZE (32 * KIB)
#define MOST_FINDINGS 48
#define MOST_NOTES 8
#define KERNELS_SIZE (1280 * KIB)
#define MOST_LIBRARIES 64

static struct ring ring;
static size_t ring_size;
static char ring_path[PATH_MAX]; /* empty for a ring in memory */
static bool was_refused;

/* Fills in the table of sections, and returns the size of the whole. */
static size_t lay_out(struct ring_header *header)
{
    const size_t table_size = FUNCTION_COUNT * sizeof(ring_word);
    const size_t sizes[RING_SECTION_COUNT] = {
        [RING_FUNCTIONS] = own_schema.function_count * sizeof(struct function_info),
        [RING_PARAMS] = own_schema.param_count * sizeof(struct param_info),
        [RING_ENUMERATORS] = own_schema.enumerator_count * sizeof(struct enumerator),
        [RING_NAMES] = own_schema.names_size,
        [RING_FACTS] = FACTS_SIZE,
        [RING_FINDINGS] = MOST_FINDINGS * sizeof(struct ring_finding),
        [RING_NOTES] = sizeof(struct ring_notes) + MOST_NOTES * sizeof(struct ring_note_slot),
        [RING_STACKS] = settings.has_stacks ? sizeof(struct ring_stacks) : 0,
        [RING_SUSPECTS] = sizeof(struct ring_suspects),
        [RING_PROGRESS] = settings.pinpoints ? sizeof(struct ring_progress) : 0,
        [RING_MEMORY] = sizeof(struct ring_memory),
        [RING_KERNELS] = KERNELS_SIZE,
        [RING_LIBRARIES] = MOST_LIBRARIES * LIBRARY_NAME_SIZE,
        [RING_ERRORS] = table_size,
        [RING_CALLS] = (PRIVATE_CALL_TABLES + 1) * table_size,
        [RING_CHUNKS] = (settings.ring_bytes / sizeof(struct ring_chunk) + PINNABLE_CHUNKS) *
                        sizeof(struct ring_chunk),
    };
    size_t end = sizeof *header;
    for (int i = 0; i < RING_SECTION_COUNT; i++) {
        size_t alignment = i == RING_CHUNKS ? sizeof(struct ring_chunk) : 64;
        header->sections[i].offset = (end + alignment - 1) / alignment * alignment;
        header->sections[i].size = sizes[i];
        end = header->sections[i].offset + sizes[i];
    }
    return end;
}

/* Every block is allocated first: a store into a hole of a full disk would be a SIGBUS. The free
 * space is looked at again after that, since a job's processes start together. */
static int allocate(int fd)
{
    if (!disk_has_room(fd, ring_size))
        return ENOSPC;
    int error;
    do
        error = posix_fallocate(fd, 0, (off_t)ring_size);
    while (error == EINTR);
    return error || disk_has_room(fd, 0) ? error : ENOSPC;
}

/* NULL, with errno set, if it cannot. */
static void *map_file(const char *path)
{
    if (limit_of(RLIMIT_FSIZE) < ring_size) {
        errno = EFBIG;
        return NULL;
    }
    int fd = folder_create_file(path, O_RDWR | O_EXCL);
    if (fd < 0)
        return NULL;
    flock(fd, LOCK_EX | LOCK_NB); /* for ring_is_live */
    int error = allocate(fd);
    void *base =
        error ? MAP_FAILED : mmap(NULL, ring_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED) {
        error = error ? error : errno;
        unlink(path);
    }
    close(fd);
    errno = error;
    return base == MAP_FAILED ? NULL : base;
}

/* Pruning comes first, since a program in a crash loop never gets to exit. NULL comes with TROUBLE.
 */
static void *map_in(struct folder *folder, const char *stem, const char **trouble)
{
    struct usage usage =
        folder_prune(folder, (struct own_files){.ring_size = ring_size, .wanted = ring_size});
    uint64_t rings = usage.live_rings + usage.dead_rings;
    if (rings > 0 && rings + ring_size > folder_share_of_disk(folder)) {
        *trouble = "other rings take its share, a tenth of the file system (set CUDAFIX_DIR)";
        return NULL;
    }
    if (usage.dead_rings > folder_limit(folder)) {
        *trouble = "the rings of a running job's ended processes take all of CUDAFIX_KEEP";
        return NULL;
    }
    snprintf(ring_path, sizeof ring_path, "%s/%s.ring", folder->path, stem);
    void *base = map_file(ring_path);
    *trouble = io_describe_error(errno);
    if (!base)
        ring_path[0] = '\0';
    return base;
}

/* A mapped file on a network file system stalls or faults with its server, so it is the last
 * resort, and only in a folder that the user chose. */
static void *map_in_best_folder(const char *stem)
{
    const char *trouble;
    if (!folder_is_local(trace_folder->path)) {
        if (trace_folder->is_default)
            return NULL;
        bool is_usable =
            !folder_prepare(default_folder.path, true) && folder_is_local(default_folder.path);
        void *base = is_usable ? map_in(&default_folder, stem, &trouble) : NULL;
        if (base)
            return base;
    }
    void *base = map_in(trace_folder, stem, &trouble);
    was_refused = !base;
    if (was_refused)
        stderr_printf(
            "cannot create a ring in %s: %s. Recording in memory, where a crash loses it.",
            trace_folder->path, trouble);
    return base;
}

_Static_assert(sizeof fix_table->name == FIX_NAME_SIZE, "names are copied whole");

struct ring *ring_file_create(const char *stem, bool wants_file)
{
    struct ring_header header = {
        .format = RING_FORMAT, .pid = (uint32_t)getpid(), .results = own_schema.results};
    for (enum fix fix = 0; fix < FIX_COUNT; fix++)
        memcpy(header.fix_names[fix], fix_table[fix].name, FIX_NAME_SIZE);
    clock_choose();
    ring_size = lay_out(&header);

    char *base = wants_file ? map_in_best_folder(stem) : NULL;
    if (!base)
        base = io_map_memory(ring_size);
    if (!base)
        return NULL;

    /* Most of what follows the chunks stays empty, and a read would bring in its neighbours. */
    size_t sparse = header.sections[RING_KERNELS].offset & -(size_t)getpagesize();
    madvise(base + sparse, ring_size - sparse, MADV_RANDOM);

    const void *tables[] = {[RING_FUNCTIONS] = own_schema.functions,
                            [RING_PARAMS] = own_schema.params,
                            [RING_ENUMERATORS] = own_schema.enumerators,
                            [RING_NAMES] = own_schema.names};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        memcpy(base + header.sections[i].offset, tables[i], header.sections[i].size);
    memcpy(base, &header, sizeof header);
    clock_start((struct ring_header *)base);
    atomic_signal_fence(memory_order_release); /* A kill must not find the magic before the rest. */
    memcpy(base, RING_MAGIC, sizeof RING_MAGIC);
    ring_view(&ring, base, ring_size);
    return &ring;
}

const char *ring_file_path(void)
{
    return ring_path;
}

bool ring_file_was_refused(void)
{
    return was_refused;
}

void ring_file_remove(void)
{
    if (ring_path[0] && ring.progress)
        progress_remove_positions(ring_path);
    if (ring_path[0])
        unlink(ring_path);
    ring_path[0] = '\0';
}

/* Covered, not unmapped: a thread that forks inside a driver callback returns to its record. */
void ring_file_abandon(void)
{
    if (ring.header)
        (void)mmap(ring.header, ring_size, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0);
    ring.header = NULL;
    ring_path[0] = '\0';
    was_refused = false;
}
