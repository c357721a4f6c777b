/* The dump is in memory, since /tmp may be read-only or full. It is several times the ring's size,
 * and takes about a second for 100 MiB of ring, so no more of it is made than will be read. */
#include "cli/traces/ring_text.h"

#include "cli/traces/dump_ring.h"
#include "format/dump.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* A prime, so as not to fall in step with threads that take turns. */
#define SAMPLING 61

static bool is_sampled(const struct ring_chunk *chunk, uint64_t sequence)
{
    (void)chunk;
    return sequence % SAMPLING == 0;
}

/* By a sample of its calls, which it writes at the start of OUTPUT. */
static bool is_well_past_limit(const struct ring *ring, int output)
{
    struct dump dump;
    if (dump_open(&dump, ring) != 0)
        return false;
    dump_begin(&dump, output);
    memset(dump.contents.frames, 0xff, sizeof dump.contents.frames); /* each comes only once */
    dump_list(&dump, is_sampled);
    for (size_t i = 0; i < dump.chunk_count; i++)
        dump_put_chunk(&dump, chunk_walk_begin(dump.chunks[i].item, dump.chunks[i].key));
    dump_close(&dump);
    lseek(output, 0, SEEK_SET);
    return dump.text.flushed * SAMPLING > MOST_UNPACKED + MOST_UNPACKED / 16;
}

static const char *write_dump(const struct ring_file *file, int output, bool is_packed)
{
    if (is_packed && is_well_past_limit(&file->ring, output))
        return PAST_UNPACKED_LIMIT;
    int error = ring_file_dump(file, output);
    off_t size = lseek(output, 0, SEEK_CUR);
    if (error && is_packed && size > (off_t)(MOST_UNPACKED - MIB))
        return PAST_UNPACKED_LIMIT;
    if (!error && (ftruncate(output, size) != 0 || lseek(output, 0, SEEK_SET) != 0))
        error = errno;
    return error ? strerror(error) : NULL;
}

struct member ring_text_open(const char *path, int fd, bool is_packed, bool is_peek)
{
    struct member text = {.fd = memory_file_create(is_packed)};
    struct ring_file file = {0};
    text.trouble = text.fd < 0 ? strerror(errno) : ring_file_open(&file, path, fd);
    if (text.trouble)
        return text;
    if (is_peek)
        file.ring.used_chunks = 0;
    text.trouble = write_dump(&file, text.fd, is_packed);
    ring_file_close(&file);
    return text;
}
