/* Finds the traces among a file's lines, checks their order, and hands them on. A ring is dumped
 * first. A trace may be pasted: among other lines, and with a log's prefix before each of its own.
 */
#include "cli/traces/reader.h"

#include "cli/traces/line_search.h"
#include "cli/traces/lines.h"
#include "cli/traces/log_labels.h"
#include "cli/traces/ring_text.h"
#include "cli/util/json_member.h"
#include "cli/util/messages.h"
#include "cli/util/xalloc.h"
#include "format/ring.h"
#include "format/trace_name.h"
#include "util/folder.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"
#define LINE_OPENING "{\"type\""
#define CALL_OPENING "{\"type\":\"call\","
#define FRAME_OPENING "{\"type\":\"frame\","
#define STARTS_WITH(text, literal) (strncmp(text, literal, sizeof(literal) - 1) == 0)

/* Of the file, which is 7 MiB by default. Its dump is held in memory, and is larger still. */
#define LARGEST_RING_AHEAD (8 * MIB)

struct reader {
    const char *path;
    struct trace_handlers handlers;
    size_t only;   /* the one trace that is wanted, from 1; or 0 for all */
    bool is_peek;  /* for a header near the start */
    bool is_ahead; /* see read_trace_ahead */
    bool needs_rereading;
    size_t header_count;
    json_t *ended; /* its keys name the processes that have been read to their end */
    bool has_failed;
    struct {
        const char *name;
        bool is_optional; /* it need not hold a trace */
        size_t line_number;
        bool has_header;
        bool awaits_summary;
        char *process;  /* the name of the current trace's */
        bool is_repeat; /* of a trace that has been read */
        uint64_t call_count;
        struct span prefix; /* of the current line */
        struct log_labels labels;
        bool is_pasted;
        uint64_t other_size;
        /* Each is the number of the first such line, or 0. */
        size_t other_line;       /* no part of a trace */
        size_t inner_line;       /* the same, inside the current trace */
        size_t orphan_line;      /* part of a trace whose header is missing */
        json_error_t bad_header; /* of the first line that failed to be one */
    } member;
};

enum progress { READ_ON, READ_STOPPED, READ_FAILED };

static bool is_skipping(const struct reader *reader)
{
    return reader->header_count < reader->only || reader->member.is_repeat;
}

static void complain(struct reader *reader, size_t line_number, const char *trouble,
                     const char *detail)
{
    const char *name = reader->member.name;
    char line[24] = "";
    if (line_number > 0)
        snprintf(line, sizeof line, ":%zu", line_number);
    reader->needs_rereading = true;
    if (!reader->handlers.is_quiet && !is_skipping(reader))
        cli_warn("%s%s%s%s: %s%s.", reader->path, name ? ": " : "", name ? name : "", line, trouble,
                 detail);
}

static enum progress fail_at(struct reader *reader, size_t line_number, const char *trouble,
                             const char *detail)
{
    if (reader->member.is_optional)
        return READ_FAILED;
    complain(reader, line_number, trouble, detail);
    reader->has_failed |= !is_skipping(reader);
    return READ_FAILED;
}

static enum progress fail(struct reader *reader, const char *trouble, const char *detail)
{
    return fail_at(reader, reader->member.line_number, trouble, detail);
}

static void note_first(size_t *first, const struct reader *reader)
{
    *first = *first ? *first : reader->member.line_number;
}

/* To be freed. A bundle's copy has another run, since it may lack the calls. */
static char *name_process(const json_t *header)
{
    return xasprintf("%.40s %" PRIu64 " %" PRIu64 " %" PRIu64 " %.80s %.80s",
                     member_text(header, "start"), member_number(header, "start_ns"),
                     member_number(header, "pid"), member_number(header, "rank"),
                     member_text(header, "host"), member_text(header, "run"));
}

static enum progress check_header(struct reader *reader, const json_t *header)
{
    if (reader->only && reader->header_count == reader->only)
        return READ_STOPPED;
    bool interrupts = reader->member.awaits_summary && !reader->member.is_repeat;
    reader->member.is_repeat = false;
    reader->member.is_optional = false;
    uint64_t format = member_number(header, "format");
    if (format == 0)
        return fail(reader, "the header names no format", "");
    if (format > TRACE_FORMAT)
        return fail(reader, "the trace has a newer format than this release reads; ",
                    "upgrade cudafix");
    if (interrupts)
        complain(reader, reader->member.line_number,
                 "warning: the trace before this line is cut short", "");
    log_labels_take_header(&reader->member.labels, reader->member.prefix, interrupts);
    /* The zip file of a CI run's logs has each line twice: by job, and by step. */
    free(reader->member.process);
    reader->member.process = name_process(header);
    reader->member.is_repeat = reader->member.name && member_number(header, "start_ns") > 0 &&
                               json_object_get(reader->ended, reader->member.process);
    reader->header_count += !reader->member.is_repeat;
    reader->member.has_header = reader->member.awaits_summary = true;
    reader->member.call_count = reader->member.inner_line = 0;
    return READ_ON;
}

static void check_summary(struct reader *reader, const json_t *summary)
{
    if (reader->member.inner_line)
        complain(reader, reader->member.inner_line,
                 "warning: this line is no part of the trace around it; such lines are skipped",
                 "");
    if (reader->member.call_count + member_number(summary, "dropped") !=
        member_number(summary, "calls"))
        complain(reader, reader->member.line_number,
                 "warning: the calls above are not all that this summary counts", "");
    reader->member.awaits_summary = false;
    if (!member_is(summary, "ended", "running"))
        json_object_set_new_nocheck(reader->ended, reader->member.process, json_true());
}

static enum progress check_line(struct reader *reader, const char *type, const json_t *line)
{
    if (strcmp(type, "header") == 0)
        return check_header(reader, line);
    if (!*type)
        return fail(reader, "the line has no \"type\"", "");
    if (strcmp(type, "summary") == 0)
        check_summary(reader, line);
    reader->member.call_count += strcmp(type, "call") == 0;
    return READ_ON;
}

static enum progress dispatch_line(struct reader *reader, json_t *line)
{
    const struct trace_handlers *handlers = &reader->handlers;
    const char *type = member_text(line, "type");
    enum progress progress = check_line(reader, type, line);
    if (progress != READ_ON || is_skipping(reader))
        return progress;
    bool is_frame = handlers->frames && strcmp(type, "frame") == 0;
    if (!is_frame && (!handlers->unparsed_call || strcmp(type, "call") != 0)) {
        bool goes_on = handlers->line(type, line, handlers->data);
        if (handlers->frames && strcmp(type, "header") == 0)
            frames_reset(handlers->frames, line);
        return goes_on ? READ_ON : READ_STOPPED;
    }
    char *text = json_dumps(line, JSON_COMPACT);
    if (text && is_frame)
        frames_add(handlers->frames, text, strlen(text));
    else if (text)
        handlers->unparsed_call(text, strlen(text), handlers->data);
    free(text);
    return READ_ON;
}

/* Most lines are calls and frames, which need no parsing here. */
static bool take_unparsed(struct reader *reader, struct line line)
{
    const struct trace_handlers *handlers = &reader->handlers;
    if (!line.is_complete || line.text[line.length - 1] != '}')
        return false;
    if (is_skipping(reader))
        return STARTS_WITH(line.text, CALL_OPENING) || STARTS_WITH(line.text, FRAME_OPENING);
    if (handlers->unparsed_call && STARTS_WITH(line.text, CALL_OPENING)) {
        reader->member.call_count++;
        handlers->unparsed_call(line.text, line.length, handlers->data);
        return true;
    }
    if (!handlers->frames || !STARTS_WITH(line.text, FRAME_OPENING))
        return false;
    frames_add(handlers->frames, line.text, line.length);
    return true;
}

static enum progress take_inside_trace(struct reader *reader, struct line line)
{
    if (reader->member.prefix.length > 0 &&
        log_labels_are_mixed(&reader->member.labels, reader->member.prefix))
        return fail(reader, "the lines of several traces are mixed here; ",
                    "take out each by its prefix, as with grep '^0: '");
    if (take_unparsed(reader, line))
        return READ_ON;
    if (reader->member.is_pasted &&
        (line.text[0] != '{' || !LINE_HAS(line.text, line.length, "\"type\""))) {
        note_first(&reader->member.inner_line, reader);
        return READ_ON;
    }
    json_error_t error;
    json_t *parsed = json_loadb(line.text, line.length, 0, &error);
    if (!parsed)
        return line.is_complete ? fail(reader, "not JSON: ", error.text) : READ_ON;
    enum progress progress = dispatch_line(reader, parsed);
    json_decref(parsed);
    return progress;
}

/* By more than its type, since other programs log JSON too. */
static bool is_trace_line(struct line line)
{
    return STARTS_WITH(line.text, "{\"type\":\"header\",\"format\":") ||
           STARTS_WITH(line.text, "{\"type\":\"summary\",\"functions\":") ||
           (STARTS_WITH(line.text, LINE_OPENING) &&
            LINE_HAS(line.text, line.length, "\"fn\":\"cu"));
}

static enum progress take_outside_trace(struct reader *reader, struct line line)
{
    bool may_be_header = line.text[0] == '{' && LINE_HAS(line.text, line.length, "\"header\"");
    json_error_t error;
    json_t *parsed = may_be_header ? json_loadb(line.text, line.length, 0, &error) : NULL;
    if (may_be_header && !parsed && !reader->member.bad_header.line) {
        reader->member.bad_header = error;
        reader->member.bad_header.line = (int)reader->member.line_number;
    }
    bool is_header = member_is(parsed, "type", "header") &&
                     (!reader->member.is_optional || json_object_get(parsed, "format"));
    enum progress progress = is_header ? dispatch_line(reader, parsed) : READ_ON;
    json_decref(parsed);
    if (is_header)
        return progress;
    if (is_trace_line(line)) {
        note_first(&reader->member.orphan_line, reader);
        reader->member.is_optional = false;
    } else if (!reader->member.orphan_line) {
        reader->member.is_pasted = true;
    }
    note_first(&reader->member.other_line, reader);
    return READ_ON;
}

/* Where a last blank, backquote or code for a terminal, such as a colour, starts; or NULL. */
static char *find_last_extra(char *text, char *end)
{
    if (end[-1] && strchr(" \t\r`", end[-1]))
        return end - 1;
    if (end - text >= 2 && STARTS_WITH(end - 2, NO_BREAK_SPACE))
        return end - 2;
    if (end[-1] != 'm' && end[-1] != 'K')
        return NULL;
    for (end--; end > text && (isdigit((unsigned char)end[-1]) || end[-1] == ';');)
        end--;
    return end - text >= 2 && STARTS_WITH(end - 2, "\033[") ? end - 2 : NULL;
}

/* Without what an editor, a log or Markdown has put around it. */
static struct line trim_line(struct reader *reader, struct line line)
{
    char *end = line.text + line.length;
    for (char *extra;
         end > line.text && end[-1] != '}' && (extra = find_last_extra(line.text, end));)
        *(end = extra) = '\0';
    if (line.text[0] != '{') {
        line.text += STARTS_WITH(line.text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
        line.text += strspn(line.text, " \t\r");
    }
    char *opening = line.text[0] == '{' ? NULL
                                        : memmem(line.text, (size_t)(end - line.text), LINE_OPENING,
                                                 strlen(LINE_OPENING));
    reader->member.prefix = (struct span){line.text, opening ? (size_t)(opening - line.text) : 0};
    if (opening) {
        line.text = opening;
        reader->member.is_pasted = true;
    }
    line.length = (size_t)(end - line.text);
    return line;
}

static enum progress take_line(struct reader *reader, struct line line)
{
    reader->member.line_number++;
    if (line.length > LONGEST_LINE)
        return fail(reader, "the line is longer than the limit of 1 MiB", "");
    if (!reader->member.has_header && (reader->member.other_size += line.length + 1) >
                                          line.length + (reader->is_peek ? MIB : MOST_UNPACKED))
        return fail_at(reader, 0, "not a cudafix trace: ", "its first 256 MiB have no header");
    line = trim_line(reader, line);
    return line.length == 0                ? READ_ON
           : reader->member.awaits_summary ? take_inside_trace(reader, line)
                                           : take_outside_trace(reader, line);
}

static void check_end(struct reader *reader)
{
    size_t orphan = reader->member.orphan_line;
    if (!reader->member.has_header && !reader->member.other_line)
        fail_at(reader, 0, "not a cudafix trace: ", "it is empty");
    else if (!reader->member.has_header && reader->member.bad_header.line)
        fail_at(reader, (size_t)reader->member.bad_header.line,
                "not a cudafix trace: its header is not JSON: ", reader->member.bad_header.text);
    else if (!reader->member.has_header)
        fail_at(reader, orphan ? orphan : reader->member.other_line,
                "not a cudafix trace: ", "it does not start with a header, and none follows");
    else if (orphan && reader->member.is_pasted)
        complain(reader, orphan, "warning: ", "a trace's lines without its header are skipped");
    else if (orphan)
        fail_at(reader, orphan, "this trace's header is missing or damaged", "");
    if (reader->member.awaits_summary)
        complain(reader, 0, "warning: the trace is cut short; this is what it has", "");
}

static enum progress read_lines(struct reader *reader, struct member *member)
{
    enum progress progress = READ_ON;
    struct lines *lines = lines_open(member);
    for (struct line line = {.is_complete = true}; line.is_complete && progress == READ_ON;)
        progress = take_line(reader, line = lines_next(lines));
    lines_close(lines);
    log_labels_free(&reader->member.labels);
    free(reader->member.process);
    if (progress == READ_ON && !member->trouble)
        check_end(reader);
    return progress;
}

static enum progress read_ring(struct reader *reader, int fd, bool is_packed)
{
    struct stat status;
    if (reader->is_ahead &&
        (fstat(fd, &status) != 0 || (uint64_t)status.st_size > LARGEST_RING_AHEAD)) {
        reader->needs_rereading = true;
        return READ_STOPPED;
    }
    reader->member.is_optional = false;
    /* The path only serves to find the process that is writing it. */
    const char *path = is_packed || strcmp(reader->path, "-") == 0 ? "copied.ring" : reader->path;
    struct member dump = ring_text_open(path, fd, is_packed, reader->is_peek);
    enum progress progress =
        dump.trouble ? fail_at(reader, 0, dump.trouble, "") : read_lines(reader, &dump);
    close(dump.fd);
    return progress;
}

/* An archive may hold anything besides traces: logs, data, and the shim's unfinished files. */
static bool read_member(struct member *member, void *data)
{
    struct reader *reader = data;
    const char *name = member->name ? basename(member->name) : NULL;
    if (name && (STARTS_WITH(name, "._") || name_ends_with(name, ".part")) && !member->trouble)
        return true;
    memset(&reader->member, 0, sizeof reader->member);
    reader->member.name = member->name;
    reader->member.is_optional = name && (!trace_name_is_ours(name) || member->start_length == 0);
    enum progress progress = READ_ON;
    bool is_ring = memcmp(member->start, RING_MAGIC, sizeof RING_MAGIC) == 0;
    /* How large a packed ring is shows only once it has been copied. */
    if (reader->is_ahead && (is_ring || member->trouble)) {
        reader->needs_rereading = true;
        return false;
    }
    if (!member->trouble && is_ring) {
        int fd = member_copy(member);
        progress = fd >= 0 ? read_ring(reader, fd, true) : READ_ON;
        close(fd);
    } else if (!member->trouble) {
        progress = read_lines(reader, member);
    }
    if (member->trouble && progress != READ_STOPPED) {
        reader->member.is_optional = reader->member.is_repeat = false;
        fail_at(reader, 0, member->trouble, "");
    }
    return progress != READ_STOPPED && (!reader->only || is_skipping(reader));
}

/* Since its ring was listed, a process may have exited and left a trace in its place. */
static int open_file(const char *path)
{
    int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 || errno != ENOENT || !name_ends_with(path, ".ring"))
        return fd;
    char *trace = xasprintf("%.*s.jsonl", (int)(strlen(path) - strlen(".ring")), path);
    fd = open(trace, O_RDONLY | O_CLOEXEC);
    free(trace);
    return fd;
}

static bool read_file(struct reader *reader)
{
    int fd = open_file(reader->path);
    char magic[sizeof RING_MAGIC];
    reader->ended = json_object();
    if (fd < 0)
        fail_at(reader, 0, strerror(errno), "");
    else if (pread(fd, magic, sizeof magic, 0) == sizeof magic &&
             memcmp(magic, RING_MAGIC, sizeof magic) == 0)
        read_ring(reader, fd, false);
    else
        unpack(fd, reader->is_peek, read_member, reader);
    close(fd);
    json_decref(reader->ended);

    memset(&reader->member, 0, sizeof reader->member);
    if (is_skipping(reader)) {
        reader->only = 0;
        fail_at(reader, 0, "the file has changed since it was first read", "");
    } else if (reader->header_count == 0 && !reader->has_failed) {
        fail_at(reader, 0, "the archive holds no cudafix trace", "");
    }
    return !reader->has_failed;
}

bool read_trace(const char *path, struct trace_handlers handlers)
{
    return read_one_trace(path, 0, handlers);
}

bool read_one_trace(const char *path, size_t ordinal, struct trace_handlers handlers)
{
    return read_file(&(struct reader){.path = path, .handlers = handlers, .only = ordinal});
}

bool trace_can_be_reread(const char *path)
{
    struct stat status;
    return strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

bool read_trace_ahead(const char *path, struct trace_handlers handlers)
{
    struct reader reader = {.path = path, .handlers = handlers, .is_ahead = true};
    reader.handlers.is_quiet = true;
    return read_file(&reader) && !reader.needs_rereading;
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
    read_file(&(struct reader){.path = path,
                               .handlers = {.line = keep_first, .data = &header, .is_quiet = true},
                               .is_peek = true});
    return header;
}
