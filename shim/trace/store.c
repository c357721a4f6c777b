/* Where the ring lives, and how its dump gets in place. */
#include "trace/store.h"

#include "common/dump.h"
#include "common/folder.h"
#include "common/io.h"
#include "common/say.h"
#include "common/settings.h"
#include "common/text.h"
#include "machine/limits.h"
#include "machine/platform.h"
#include "trace/clock.h"
#include "trace/prune.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define FACTS_SIZE (16 * KIB)
#define MOST_FINDINGS 48
#define KERNELS_SIZE MIB
#define MOST_LIBRARIES 64

static struct ring ring;
static size_t ring_size;
static char folder[sizeof settings.folder];
static char ring_path[PATH_MAX];  /* empty for a ring in memory */
static char trace_path[PATH_MAX]; /* empty when no trace can be written */
static atomic_bool has_complained;
static atomic_bool is_announced;
static atomic_bool is_finished;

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

static int create_file(const char *path, int flags)
{
    int fd = io_open(path, flags | O_CREAT);
    if (fd >= 0 && settings.is_readable_by_all)
        fchmod(fd, 0644);
    return fd;
}

/* Every block is allocated first: a store into a hole of a full disk would be a SIGBUS. */
static void *map_file(const char *path)
{
    if (limit_of(RLIMIT_FSIZE) < ring_size) {
        errno = EFBIG;
        return MAP_FAILED;
    }
    int fd = create_file(path, O_RDWR | O_EXCL);
    if (fd < 0)
        return MAP_FAILED;
    flock(fd, LOCK_EX | LOCK_NB); /* for ring_is_live */
    int error;
    do
        error = posix_fallocate(fd, 0, (off_t)ring_size);
    while (error == EINTR);
    void *base =
        error ? MAP_FAILED : mmap(NULL, ring_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED) {
        error = error ? error : errno;
        unlink(path);
    }
    close(fd);
    errno = error;
    return base;
}

static void *map_in_folder(const char *stem)
{
    char default_folder[sizeof settings.folder];
    settings_default_folder(default_folder);
    bool is_default = settings.folder[0] == '\0';
    memcpy(folder, is_default ? default_folder : settings.folder, sizeof folder);
    const char *trouble = folder_prepare(folder, is_default);
    if (trouble) {
        say("cannot use %s for traces: %s. Recording in memory; set CUDAFIX_DIR.", folder, trouble);
        return MAP_FAILED;
    }
    snprintf(trace_path, sizeof trace_path, "%s/%s.jsonl", folder, stem);

    const char *home = folder;
    if (!folder_is_local(folder)) {
        if (folder_prepare(default_folder, true) || !folder_is_local(default_folder))
            return MAP_FAILED;
        home = default_folder;
    }
    snprintf(ring_path, sizeof ring_path, "%s/%s.ring", home, stem);
    void *base = map_file(ring_path);
    if (base == MAP_FAILED) {
        say("cannot create a ring in %s: %s. Recording in memory, where a crash loses it.", home,
            strerror(errno));
        has_complained = true;
        ring_path[0] = '\0';
    }
    return base;
}

struct ring *store_open(const char *stem)
{
    struct ring_header header = {
        .format = RING_FORMAT, .pid = (uint32_t)getpid(), .results = own_schema.results};
    for (enum fix fix = 0; fix < FIX_COUNT; fix++)
        memcpy(header.fix_names[fix], fix_table[fix].name, FIX_NAME_SIZE);
    clock_choose();
    ring_size = lay_out(&header);

    char *base = settings.dump == DUMP_NEVER ? MAP_FAILED : map_in_folder(stem);
    if (base == MAP_FAILED)
        base = mmap(NULL, ring_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED)
        return NULL;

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

static void say_with_path(const char *opening, const char *path, const char *closing)
{
    char buffer[1024];
    struct text line = TEXT_IN(buffer);
    text_put(&line, opening);
    text_put(&line, path);
    text_put(&line, closing);
    say_lines(text_string(&line), NULL);
}

static void announce_trace(void)
{
    if (!atomic_exchange(&is_announced, true))
        say_with_path("trace: ", trace_path, "");
}

static bool write_trace(bool is_last)
{
    static atomic_uint serial;
    if (!trace_path[0])
        return false;
    clock_refine(CLOCK_AT_ONCE);
    char buffer[PATH_MAX];
    struct text partial = TEXT_IN(buffer);
    text_put(&partial, trace_path);
    text_put(&partial, ".");
    text_put_unsigned(&partial, serial++);
    text_put(&partial, ".part");

    int fd = create_file(text_string(&partial), O_WRONLY | O_TRUNC | O_NOFOLLOW);
    int error = fd < 0 ? errno : ring_dump(&ring, true, fd);
    if (fd >= 0 && close(fd) != 0 && !error)
        error = errno;
    bool is_outdated = !is_last && is_finished;
    if (!error && !is_outdated && rename(buffer, trace_path) == 0)
        return true;
    unlink(buffer);
    if (!has_complained && !is_outdated) {
        /* strerror is not async-signal-safe. */
        bool is_full = error == ENOSPC || error == EDQUOT || error == EFBIG;
        say_with_path("cannot write ", trace_path,
                      is_full           ? ": the disk or the file size limit is full."
                      : error == EMFILE ? ": no descriptor is left."
                      : error == ENOENT ? ": its folder is gone."
                                        : ".");
        has_complained = true;
    }
    return false;
}

bool store_dump_now(void)
{
    bool is_written = write_trace(false);
    if (is_written && ring.header->finding_count > 0)
        announce_trace();
    return is_written;
}

void store_prune(void)
{
    if (trace_path[0] && settings.keep_bytes != KEEP_EVERYTHING)
        prune_folder(folder, settings.keep_bytes, &ring, ring_path);
}

bool store_finish(int exit_status)
{
    if (atomic_exchange(&is_finished, true))
        return false;
    ring.header->exit_status = (uint32_t)exit_status & 0xff;
    ring.header->has_exited = true;
    bool is_wanted = settings.dump == DUMP_ALWAYS || ring_shows_problem(&ring, true);
    bool is_written = is_wanted && write_trace(true);
    /* A ring that could not be dumped is all the evidence there is. */
    if (ring_path[0] && (is_written || !is_wanted))
        unlink(ring_path);

    if (is_written && ring.header->finding_count > 0)
        announce_trace();
    return is_written;
}

/* Covered, not unmapped: a thread that forks inside a driver callback returns to its record. */
void store_abandon(void)
{
    (void)mmap(ring.header, ring_size, PROT_READ | PROT_WRITE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0);
    ring_path[0] = trace_path[0] = '\0';
    has_complained = false;
    is_announced = false;
    is_finished = false;
}
