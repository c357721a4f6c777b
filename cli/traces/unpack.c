/* libarchive takes off one layer at a time, so that every layer's bytes are counted here. An
 * archive is unpacked twice: first only to measure it, which is fast, and then for the reader. */
#include "cli/traces/unpack.h"

#include "cli/util/xalloc.h"
#include "util/folder.h"
#include "util/io.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <locale.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MOST_LAYERS 4
#define MOST_MEMBERS 20000
#define BLOCK_SIZE (64 * KIB)

/* Linux 3.17's, which glibc 2.17 lacks. */
#ifndef F_ADD_SEALS
#define F_ADD_SEALS 1033
#define F_SEAL_GROW 4
#endif
#define ALLOW_SEALING 2

enum packing { PACKING_NONE, PACKING_GZIP, PACKING_ZIP, PACKING_TAR, PACKING_OTHER };

#define SIGNATURE(offset, bytes) offset, bytes, sizeof(bytes) - 1
static const struct signature {
    size_t offset;
    const char *bytes;
    size_t length;
    enum packing packing;
    const char *name;
} signatures[] = {
    {SIGNATURE(257, "ustar\0"), PACKING_TAR, "tar"},
    {SIGNATURE(257, "ustar  \0"), PACKING_TAR, "tar"},
    {SIGNATURE(0, "\x1f\x8b"), PACKING_GZIP, "gzip"},
    {SIGNATURE(0, "PK\3\4"), PACKING_ZIP, "zip"},
    {SIGNATURE(0, "PK\5\6"), PACKING_ZIP, "zip"},
    {SIGNATURE(4, "1AY&SY"), PACKING_OTHER, "bzip2"},
    {SIGNATURE(0, "\3757zXZ"), PACKING_OTHER, "xz"},
    {SIGNATURE(0, "\x28\xb5\x2f\xfd"), PACKING_OTHER, "zstd"},
    {SIGNATURE(0, "7z\xbc\xaf"), PACKING_OTHER, "7-Zip"},
    {SIGNATURE(0, "Rar!\x1a"), PACKING_OTHER, "RAR"},
    {SIGNATURE(0, ""), PACKING_NONE, NULL},
};

/* libarchive would go on to take off any gzip layers inside, where nothing counts them. So it is
 * first given this: a newline, compressed. */
static const char gzipped_newline[] =
    "\x1f\x8b\x08\0\0\0\0\0\0\x03\xe3\x02\0\x93\x06\xd7\x32\x01\0\0\0";

struct unpacking {
    bool (*take)(struct member *member, void *data);
    void *data;
    bool is_measuring;
    json_t *rings; /* their names, without the suffix */
    uint64_t sizes[MOST_LAYERS + 1];
    size_t member_count;
    const char *refusal;
};

/* What libarchive reads. */
struct layer {
    struct member *packed;
    bool needs_newline;
    char block[BLOCK_SIZE];
};

static void note_archive_error(struct member *member, struct archive *archive)
{
    const char *error = archive_error_string(archive);
    error = error ? error : "it is damaged";
    snprintf(member->error, sizeof member->error, "cannot unpack it: %.*s",
             (int)strcspn(error, "\n"), error);
    member->trouble = member->error;
}

static ssize_t read_more(struct member *member, void *buffer, size_t size)
{
    if (member->trouble)
        return -1;
    if (!member->archive) {
        ssize_t count = read(member->fd, buffer, size);
        member->trouble = count < 0 ? strerror(errno) : NULL;
        return count;
    }
    struct unpacking *unpacking = member->unpacking;
    ssize_t count = archive_read_data(member->archive, buffer, size);
    if (count > 0 && (unpacking->sizes[member->depth] += (uint64_t)count) > MOST_UNPACKED)
        unpacking->refusal = PAST_UNPACKED_LIMIT;
    member->trouble = unpacking->refusal;
    member->is_damaged = count < 0;
    if (count < 0 && !member->trouble && !(member->trouble = member->outer->trouble))
        note_archive_error(member, member->archive);
    return member->trouble ? -1 : count;
}

ssize_t member_read(struct member *member, void *buffer, size_t size)
{
    size_t held = least(member->start_length - member->start_taken, size);
    if (held == 0)
        return read_more(member, buffer, size);
    memcpy(buffer, member->start + member->start_taken, held);
    member->start_taken += held;
    return (ssize_t)held;
}

/* Reads its start. */
static const struct signature *identify(struct member *member)
{
    for (ssize_t count; member->start_length < sizeof member->start &&
                        (count = read_more(member, member->start + member->start_length,
                                           sizeof member->start - member->start_length)) > 0;)
        member->start_length += (size_t)count;
    const struct signature *row = signatures;
    while (memcmp(member->start + row->offset, row->bytes, row->length) != 0)
        row++;
    return row;
}

int memory_file_create(bool is_bounded)
{
    int fd = (int)syscall(__NR_memfd_create, "trace", ALLOW_SEALING);
    if (fd >= 0 && is_bounded && ftruncate(fd, MOST_UNPACKED) == 0)
        fcntl(fd, F_ADD_SEALS, F_SEAL_GROW);
    return fd;
}

int member_copy(struct member *member)
{
    char block[BLOCK_SIZE];
    int fd = memory_file_create(false);
    int error = fd < 0 ? errno : 0;
    uint64_t size = 0;
    for (ssize_t count; !error && (count = member_read(member, block, sizeof block)) > 0;) {
        if ((size += (uint64_t)count) > MOST_UNPACKED)
            member->trouble = "it is larger than the limit of 256 MiB for a pipe";
        error = io_write(fd, block, (size_t)count);
    }
    if (error)
        member->trouble = strerror(error);
    if (!member->trouble && lseek(fd, 0, SEEK_SET) == 0)
        return fd;
    close(fd);
    return -1;
}

static la_ssize_t read_block(struct archive *archive, void *data, const void **block)
{
    (void)archive;
    struct layer *layer = data;
    if (layer->needs_newline) {
        layer->needs_newline = false;
        *block = gzipped_newline;
        return sizeof gzipped_newline - 1;
    }
    *block = layer->block;
    /* What came before an error is still unpacked, and the member keeps the trouble. */
    ssize_t count = member_read(layer->packed, layer->block, sizeof layer->block);
    return count < 0 ? 0 : count;
}

static size_t measure_without(const char *name, const char *suffix)
{
    return strlen(name) - (name_ends_with(name, suffix) ? strlen(suffix) : 0);
}

/* False once no more is wanted. */
static bool take_file(struct member *member)
{
    struct unpacking *unpacking = member->unpacking;
    const char *name = member->name ? member->name : "";
    if (!unpacking->is_measuring)
        return (name_ends_with(name, ".jsonl") &&
                json_object_getn(unpacking->rings, name, measure_without(name, ".jsonl"))) ||
               unpacking->take(member, unpacking->data);
    if (name_ends_with(name, ".ring"))
        json_object_setn_new_nocheck(unpacking->rings, name, measure_without(name, ".ring"),
                                     json_true());
    char discarded[BLOCK_SIZE];
    while (member_read(member, discarded, sizeof discarded) > 0)
        continue;
    return !unpacking->refusal;
}

/* To be freed. */
static char *name_member(const char *outer, enum packing packing, struct archive_entry *entry)
{
    if (packing == PACKING_GZIP)
        return outer ? xasprintf("%.*s", (int)measure_without(outer, ".gz"), outer) : NULL;
    const char *name = archive_entry_pathname(entry);
    return xasprintf("%s%s%.1024s", outer ? outer : "", outer ? "/" : "", name ? name : "?");
}

static locale_t utf8;

static void load_utf8(void)
{
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

/* libarchive gives no name that the locale cannot spell, and the command's is ASCII. */
static int read_entry(struct archive *archive, struct archive_entry **entry)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_utf8);
    locale_t own = uselocale(utf8);
    int status = archive_read_next_header(archive, entry);
    uselocale(own);
    return status;
}

static bool take_member(struct member *member, const struct signature *signature);

static bool take_entries(struct member *packed, enum packing packing, /* NOLINT: recursion */
                         struct archive *archive)
{
    struct unpacking *unpacking = packed->unpacking;
    struct archive_entry *entry;
    int status = ARCHIVE_OK;
    bool goes_on = true;
    while (goes_on &&
           ((status = read_entry(archive, &entry)) == ARCHIVE_OK || status == ARCHIVE_WARN)) {
        if (++unpacking->member_count > MOST_MEMBERS)
            unpacking->refusal = "it holds more than the limit of 20,000 files; unpack it yourself";
        if (packing == PACKING_GZIP)
            archive_read_data(archive, &(char){0}, sizeof(char));
        char *name = name_member(packed->name, packing, entry);
        struct member member = {.name = name,
                                .archive = archive,
                                .outer = packed,
                                .unpacking = unpacking,
                                .depth = packed->depth + 1};
        if (archive_entry_is_data_encrypted(entry))
            member.trouble = "it has a password; unpack it yourself";
        goes_on = take_member(&member, identify(&member)) && !unpacking->refusal;
        free(name);
        /* Only a zip file can be read past a bad member. */
        if (member.is_damaged && (packing != PACKING_ZIP || packed->trouble))
            return goes_on;
    }
    if (goes_on && status != ARCHIVE_EOF && !packed->trouble)
        note_archive_error(packed, archive);
    return goes_on && (!packed->trouble || take_file(packed));
}

static bool take_archive(struct member *packed, enum packing packing) /* NOLINT: recursion */
{
    struct archive *archive = archive_read_new();
    if (!archive)
        exit_out_of_memory();
    struct layer *layer = xcalloc(1, sizeof *layer);
    layer->packed = packed;
    layer->needs_newline = packing == PACKING_GZIP;
    if (packing == PACKING_GZIP) {
        archive_read_support_filter_gzip(archive);
        archive_read_support_format_raw(archive);
    } else {
        archive_read_support_format_zip_streamable(archive);
        archive_read_support_format_tar(archive);
    }
    bool is_open = archive_read_open(archive, layer, NULL, read_block, NULL) == ARCHIVE_OK;
    if (!is_open && !packed->trouble)
        note_archive_error(packed, archive);
    bool goes_on = is_open ? take_entries(packed, packing, archive) : take_file(packed);
    archive_read_free(archive);
    free(layer);
    return goes_on;
}

static bool take_member(struct member *member, /* NOLINT: recursion, to MOST_LAYERS */
                        const struct signature *signature)
{
    if (signature->packing == PACKING_OTHER) {
        if (!member->unpacking->is_measuring) {
            snprintf(
                member->error, sizeof member->error,
                "it is packed with %s, and only gzip, zip and tar are read; unpack it yourself",
                signature->name);
            member->trouble = member->error;
        }
    } else if (signature->packing != PACKING_NONE && member->depth == MOST_LAYERS) {
        member->unpacking->refusal = "it has more than the limit of 4 layers; unpack it yourself";
    } else if (signature->packing != PACKING_NONE) {
        return take_archive(member, signature->packing);
    }
    return take_file(member);
}

/* FD is a file in which an archive starts at START. */
static void unpack_archive(int fd, off_t start, bool is_peek, struct unpacking *unpacking)
{
    unpacking->rings = json_object();
    for (int pass = is_peek; pass < 2; pass++) {
        struct member file = {.fd = fd, .unpacking = unpacking, .trouble = unpacking->refusal};
        unpacking->is_measuring = pass == 0;
        unpacking->member_count = 0;
        memset(unpacking->sizes, 0, sizeof unpacking->sizes);
        lseek(fd, start, SEEK_SET);
        take_member(&file, identify(&file));
    }
    json_decref(unpacking->rings);
}

void unpack(int fd, bool is_peek, bool (*take)(struct member *member, void *data), void *data)
{
    struct unpacking unpacking = {.take = take, .data = data};
    struct member file = {.fd = fd, .unpacking = &unpacking};
    off_t start = lseek(fd, 0, SEEK_CUR);
    const struct signature *signature = identify(&file);
    if (signature->packing == PACKING_NONE || signature->packing == PACKING_OTHER) {
        take_member(&file, signature);
    } else if (start >= 0) {
        unpack_archive(fd, start, is_peek, &unpacking);
    } else if ((fd = member_copy(&file)) >= 0) {
        unpack_archive(fd, 0, is_peek, &unpacking);
        close(fd);
    } else {
        take(&file, data);
    }
}
