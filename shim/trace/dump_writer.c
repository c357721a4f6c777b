/* An extendable trace has three parts. Its header and findings are padded with spaces, so that they
 * can be written again in place. Then come the calls that have returned, which stay. The calls in
 * flight and the summary come last, and each extension overwrites them. */
#include "trace/dump_writer.h"

#include "format/dump.h"
#include "util/folder.h"
#include "util/io.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

/* For ,"recovered":true and numbers that grow. */
#define PADDING_PER_FINDING 64

/* About a third of a millisecond's work. */
#define MOST_FINAL_WORDS 3072

#define BYTES_BETWEEN_DISK_CHECKS (256 * KIB)
#define THREAD_BITS 65536

static struct dump dump;
static struct dump_plan plan;
static struct chunk_walk *walks; /* how far each chunk is in the part that stays */
static uint64_t head_size;
static uint64_t lasting_size;
static struct dump_contents lasting_contents;
static uint64_t file_size;
static uint64_t checked_size;
static bool has_skipped;

/* A bit for each thread that has a call in flight, whose later calls must follow that one. */
static uint64_t busy_threads[THREAD_BITS / 64];

int dump_writer_start(const struct ring *ring)
{
    walks = io_map_memory(ring->chunk_count * sizeof *walks);
    return walks ? dump_open(&dump, ring) : ENOMEM;
}

uint64_t dump_writer_size(void)
{
    return file_size;
}

bool dump_writer_has_skipped_calls(void)
{
    return has_skipped;
}

static uint64_t position(void)
{
    return dump.text.flushed + dump.text.length;
}

static struct chunk_walk *walk_of(struct keyed chunk)
{
    return &walks[(const struct ring_chunk *)chunk.item - dump.ring->chunks];
}

static bool has_new_calls(const struct ring_chunk *chunk, uint64_t sequence)
{
    struct chunk_walk *walk = &walks[chunk - dump.ring->chunks];
    uint64_t at = walk->sequence == sequence ? walk->at : 0;
    *walk = chunk_walk_begin(chunk, sequence);
    walk->at = at;
    return at < walk->used || chunk->used >> 32;
}

static bool has_room(void)
{
    if (position() >= checked_size) {
        checked_size = position() + BYTES_BETWEEN_DISK_CHECKS;
        if (!disk_has_room(dump.text.fd, BYTES_BETWEEN_DISK_CHECKS))
            return false;
    }
    return position() <= plan.most_bytes;
}

static bool must_come_last(const struct record *record)
{
    uint64_t *word = &busy_threads[record->head.tid % THREAD_BITS / 64];
    uint64_t bit = UINT64_C(1) << record->head.tid % 64;
    if (!(record->status.flags & RECORD_RETURNED) && record->head.function != MARK_FUNCTION)
        *word |= bit;
    return *word & bit;
}

static void put_lasting_calls(struct chunk_walk *walk)
{
    struct record record;
    /* The chunk may have been filled since it was listed, and its thread's next one is listed too.
     */
    walk->used = chunk_walk_begin(walk->chunk, walk->sequence).used;
    for (struct chunk_walk next = *walk; chunk_walk_next(&next, dump.ring, &record); *walk = next) {
        if (plan.is_extendable && must_come_last(&record))
            return;
        dump_put_record(&dump, &record);
    }
}

/* Newest first, but before all those that a thread is still filling: they have its last calls. */
static void skip_all_but_newest(void)
{
    uint64_t words = 0;
    for (int is_full = 0; is_full <= 1; is_full++) {
        for (size_t i = dump.chunk_count; i-- > 0;) {
            struct chunk_walk *walk = walk_of(dump.chunks[i]);
            if ((walk->used > CHUNK_WORDS - MOST_PARAMS) != is_full)
                continue;
            words += saturating_sub(walk->used, walk->at);
            if (words > MOST_FINAL_WORDS) {
                walk->at = CHUNK_WORDS;
                has_skipped = true;
            }
        }
    }
}

/* Without room, a first writing fails, and an extension goes without the remaining calls. */
static int put_calls_and_summary(bool is_first, bool is_final)
{
    dump.chunk_count = 0;
    if (plan.has_calls)
        dump_list(&dump, has_new_calls);
    if (is_final)
        skip_all_but_newest();
    memset(busy_threads, 0, sizeof busy_threads);
    for (size_t i = 0; i < dump.chunk_count; i++) {
        if (has_room()) {
            put_lasting_calls(walk_of(dump.chunks[i]));
            if (is_first)
                dump_end_chunk(&dump, dump.chunks[i].key);
        } else if (is_first) {
            return dump.text.error ? dump.text.error : ENOSPC;
        } else {
            dump.chunk_count = i;
            plan.most_bytes = 0;
            has_skipped = true;
        }
    }
    lasting_size = position();
    lasting_contents = dump.contents;
    for (size_t i = 0; i < dump.chunk_count && plan.is_extendable; i++)
        dump_put_chunk(&dump, *walk_of(dump.chunks[i]));
    dump_put_summary(&dump, true, !plan.has_calls);
    return text_flush(&dump.text);
}

/* The buffer always ends with the last byte put, which is the last line's end. */
static void pad_to(uint64_t size)
{
    dump.text.length--;
    while (position() + 1 < size)
        text_put(&dump.text, " ");
    text_put(&dump.text, "\n");
}

int dump_writer_write(int fd, struct dump_plan new_plan)
{
    const struct ring *ring = dump.ring;
    plan = new_plan;
    memset(walks, 0, ring->chunk_count * sizeof *walks);
    checked_size = 0;
    has_skipped = false;
    if (!disk_has_room(fd, 0))
        return ENOSPC;
    dump_begin(&dump, fd);
    dump_put_head(&dump, true);
    if (plan.is_extendable)
        pad_to(position() + (uint64_t)ring->header->finding_count * PADDING_PER_FINDING);
    head_size = position();
    if (plan.has_calls)
        dump_put_launch_counts(&dump);
    if (plan.has_calls && plan.is_extendable)
        dump_put_holder_frames(&dump);
    int error = put_calls_and_summary(true, false);
    file_size = position();
    return error;
}

void dump_writer_release_buffers(void)
{
    madvise(dump.text.data, dump.text.capacity, MADV_DONTNEED);
    madvise(walks, dump.ring->chunk_count * sizeof *walks, MADV_DONTNEED);
}

static int extend(int fd, bool is_final)
{
    struct text *text = &dump.text;
    *text = (struct text){.data = text->data, .capacity = text->capacity, .fd = -1};
    memset(&dump.contents, 0, sizeof dump.contents);
    dump_put_head(&dump, true);
    if (text->error || text->length > head_size || head_size > text->capacity)
        return ERANGE;
    pad_to(head_size);
    text->fd = fd;
    if (text_flush(text) != 0 || lseek(fd, (off_t)lasting_size, SEEK_SET) < 0)
        return text->error ? text->error : errno;

    text->flushed = lasting_size;
    dump.contents = lasting_contents;
    int error = put_calls_and_summary(false, is_final);
    if (!error && position() < file_size && ftruncate(fd, (off_t)position()) != 0)
        error = errno;
    file_size = position();
    return error;
}

int dump_writer_extend(int fd)
{
    return extend(fd, false);
}

int dump_writer_finish(int fd)
{
    return extend(fd, true);
}
