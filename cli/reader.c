/* Lines, their checks, and rings turned into lines. */
#include "reader.h"

#include "cli.h"
#include "common/dump.h"
#include "common/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define LARGEST_RING_FILE (LARGEST_RING + 16 * MIB)

struct reading {
    const char *path;
    bool is_quiet;
    size_t line_number;
    bool has_header;
    bool awaits_summary;
    uint64_t call_count;
};

const char *member_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

uint64_t member_number(const json_t *object, const char *key)
{
    const json_t *member = json_object_get(object, key);
    return json_is_string(member) ? strtoull(json_string_value(member), NULL, 10)
                                  : (uint64_t)json_integer_value(member);
}

/* Always false. */
static bool object_to(const struct reading *reading, const char *trouble, const char *detail)
{
    if (reading->is_quiet)
        return false;
    if (reading->line_number > 0)
        cli_warn("%s:%zu: %s%s.", reading->path, reading->line_number, trouble, detail);
    else
        cli_warn("%s: %s%s.", reading->path, trouble, detail);
    return false;
}

/* Returns the ring's dump as a stream, or NULL with *TROUBLE set. */
static FILE *dump_ring(const char *path, int fd, const char **trouble)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || (uint64_t)status.st_size > LARGEST_RING_FILE) {
        *trouble = "larger than any ring, whose limit is 1 GiB";
        return NULL;
    }
    size_t size = (size_t)status.st_size;
    void *base = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED) {
        *trouble = strerror(errno);
        return NULL;
    }
    struct ring ring;
    *trouble = ring_view(&ring, base, size);
    FILE *dump = *trouble ? NULL : tmpfile();
    int error =
        dump ? ring_dump(&ring, ring_is_live(path, fd, ring.header->pid), fileno(dump)) : errno;
    munmap(base, size);
    if (dump && !error) {
        rewind(dump);
        return dump;
    }
    if (dump)
        fclose(dump);
    *trouble = *trouble ? *trouble : strerror(error);
    return NULL;
}

static FILE *open_lines(const struct reading *reading)
{
    FILE *file = strcmp(reading->path, "-") == 0 ? fdopen(dup(STDIN_FILENO), "r")
                                                 : fopen(reading->path, "re");
    if (!file) {
        object_to(reading, strerror(errno), "");
        return NULL;
    }
    char magic[sizeof RING_MAGIC];
    if (pread(fileno(file), magic, sizeof magic, 0) != sizeof magic ||
        memcmp(magic, RING_MAGIC, sizeof magic) != 0)
        return file;
    const char *trouble;
    FILE *dump = dump_ring(reading->path, fileno(file), &trouble);
    fclose(file);
    if (!dump)
        object_to(reading, trouble, "");
    return dump;
}

/* Without its line end. A line past the limit is not read to its end. */
static size_t read_line(FILE *file, char *line, bool *is_complete)
{
    size_t length = 0;
    int c = 0;
    while (length <= LONGEST_LINE && (c = getc_unlocked(file)) != EOF && c != '\n')
        line[length++] = (char)c;
    line[length] = '\0';
    *is_complete = c == '\n';
    return length;
}

static bool check_line(struct reading *reading, const char *type, const json_t *line)
{
    if (strcmp(type, "header") == 0) {
        uint64_t format = member_number(line, "format");
        if (format == 0)
            return object_to(reading, "the header names no format", "");
        if (format > TRACE_FORMAT)
            return object_to(reading, "the trace has a newer format than this release reads; ",
                             "upgrade cudafix");
        if (reading->awaits_summary)
            object_to(reading, "warning: the trace before this line is cut short", "");
        reading->has_header = reading->awaits_summary = true;
        reading->call_count = 0;
    } else if (!reading->has_header) {
        return object_to(reading, "not a cudafix trace: it does not start with a header", "");
    } else if (!*type) {
        return object_to(reading, "the line has no \"type\"", "");
    } else if (strcmp(type, "call") == 0) {
        reading->call_count++;
    } else if (strcmp(type, "summary") == 0) {
        if (reading->call_count + member_number(line, "dropped") != member_number(line, "calls"))
            object_to(reading, "warning: the calls above are not all that this summary counts", "");
        reading->awaits_summary = false;
    }
    return true;
}

enum progress { GO_ON, STOP, FAIL };

static enum progress fail(const struct reading *reading, const char *trouble, const char *detail)
{
    object_to(reading, trouble, detail);
    return FAIL;
}

static enum progress take_line(struct reading *reading, const char *text, size_t length,
                               bool is_complete, line_handler handle, void *data)
{
    if (length > LONGEST_LINE)
        return fail(reading, "the line is longer than the limit of 1 MiB", "");
    if (reading->line_number == 1 &&
        (!strncmp(text, "\xff\xfe", 2) || !strncmp(text, "\xfe\xff", 2)))
        return fail(reading, "the file is UTF-16; ", "convert it: iconv -f UTF-16 -t UTF-8");
    size_t start = strncmp(text, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;
    if (start + strspn(text + start, " \t\r") == length)
        return GO_ON;

    json_error_t error;
    json_t *line = json_loadb(text + start, length - start, 0, &error);
    if (!line && !is_complete && reading->awaits_summary)
        return GO_ON;
    if (!line)
        return fail(reading,
                    reading->has_header ? "not JSON: " : "not a cudafix trace: ", error.text);
    const char *type = member_text(line, "type");
    enum progress progress = !check_line(reading, type, line) ? FAIL
                             : handle(type, line, data)       ? GO_ON
                                                              : STOP;
    json_decref(line);
    return progress;
}

static bool read_lines(struct reading *reading, line_handler handle, void *data)
{
    static char text[LONGEST_LINE + 2];
    FILE *file = open_lines(reading);
    if (!file)
        return false;
    enum progress progress = GO_ON;
    for (bool is_complete = true; is_complete && progress == GO_ON;) {
        size_t length = read_line(file, text, &is_complete);
        reading->line_number++;
        progress = take_line(reading, text, length, is_complete, handle, data);
    }
    int error = ferror(file) ? errno : 0;
    fclose(file);

    reading->line_number = 0;
    if (progress != GO_ON)
        return progress == STOP;
    if (error)
        return object_to(reading, strerror(error), "");
    if (!reading->has_header)
        return object_to(reading, "not a cudafix trace: it is empty", "");
    if (reading->awaits_summary)
        object_to(reading, "warning: the trace is cut short; this is what it has", "");
    return true;
}

bool read_trace(const char *path, line_handler handle, void *data)
{
    return read_lines(&(struct reading){.path = path}, handle, data);
}

static bool keep_first(const char *type, json_t *line, void *header)
{
    (void)type;
    *(json_t **)header = json_incref(line);
    return false;
}

json_t *read_header(const char *path)
{
    json_t *header = NULL;
    read_lines(&(struct reading){.path = path, .is_quiet = true}, keep_first, &header);
    return header;
}
