/* Lists folders, and finds the newest run. */
#include "cli/traces/find.h"

#include "cli/traces/reader.h"
#include "cli/traces/same_run.h"
#include "cli/traces/wall_time.h"
#include "cli/util/json_member.h"
#include "cli/util/messages.h"
#include "cli/util/xalloc.h"
#include "config/settings.h"
#include "format/trace_name.h"
#include "util/folder.h"
#include "util/io.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A run that started this long ago may not be the one that the user has in mind. */
#define RECENT_NS (600 * SECOND)

/* Of the files of one process, the first of these is the one to read. */
static const char *const suffixes[] = {".ring", ".ring.gz", ".jsonl", ".jsonl.gz"};

enum depth {
    DEPTH_TRACE_FOLDER, /* which may be someone's home, and is not searched further */
    DEPTH_TOP,
    DEPTH_INNER,
};

/* Takes PATH. */
static void add(UT_array *paths, char *path)
{
    utarray_push_back(paths, &path);
}

/* The start time is the last part of the name, and survives copying as a file's own time does not.
 */
int traces_compare_starts(const char *a, const char *b)
{
    const char *a_start = strrchr(basename(a), '-');
    const char *b_start = strrchr(basename(b), '-');
    int order = strcmp(a_start ? a_start : "", b_start ? b_start : "");
    return order ? order : strcmp(a, b);
}

static int compare_starts(const void *left, const void *right)
{
    return traces_compare_starts(*(char *const *)left, *(char *const *)right);
}

char *traces_find_sibling(const char *path, const char *suffix, const char *other)
{
    char *sibling = xasprintf("%.*s%s", (int)(strlen(path) - strlen(suffix)), path, other);
    if (access(sibling, R_OK) == 0)
        return sibling;
    free(sibling);
    return NULL;
}

/* The ring of which PATH is an earlier dump, or NULL. */
static char *find_ring_of(const char *path)
{
    return name_ends_with(path, ".jsonl") ? traces_find_sibling(path, ".jsonl", ".ring") : NULL;
}

/* Its process is only just making it, or was killed as it did. */
static bool is_blank_ring(const char *path)
{
    if (!name_ends_with(path, ".ring") || !trace_name_is_ours(basename(path)))
        return false;
    char first[2];
    io_read_start(path, first, sizeof first);
    return !first[0] && access(path, R_OK) == 0;
}

/* Data sets are .jsonl too. So one that is compressed, or further down, must show what it is. */
static bool is_trace_to_read(const char *path, enum depth depth)
{
    size_t rank = 0;
    while (rank < COUNT_OF(suffixes) && !name_ends_with(path, suffixes[rank]))
        rank++;
    if (rank == COUNT_OF(suffixes) || strncmp(basename(path), "._", 2) == 0)
        return false;
    if (is_blank_ring(path))
        return false;
    for (size_t better = 0; better < rank; better++) {
        char *sibling = traces_find_sibling(path, suffixes[rank], suffixes[better]);
        bool is_better = sibling && !is_blank_ring(sibling);
        free(sibling);
        if (is_better)
            return false;
    }
    bool is_packed = name_ends_with(path, ".gz");
    char *name = xasprintf("%.*s", (int)(strlen(basename(path)) - (is_packed ? strlen(".gz") : 0)),
                           basename(path));
    bool is_trace = (depth != DEPTH_INNER && !is_packed) || trace_name_is_ours(name);
    json_t *header = is_trace ? NULL : read_header(path);
    is_trace |= header != NULL;
    json_decref(header);
    free(name);
    return is_trace;
}

/* Does not follow links to folders. False, with errno set, if FOLDER itself cannot be listed. */
static bool list_folder(UT_array *paths, const char *folder, /* NOLINT: recursion, to PATH_MAX */
                        enum depth depth)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, alphasort);
    if (count < 0)
        return false;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        char *path = xasprintf("%s%s%s", folder, name_ends_with(folder, "/") ? "" : "/", name);
        struct stat status = {.st_mode = DTTOIF(entries[i]->d_type)};
        if (entries[i]->d_type == DT_UNKNOWN)
            lstat(path, &status);
        if (!S_ISDIR(status.st_mode)) {
            if (!S_ISFIFO(status.st_mode) && is_trace_to_read(path, depth))
                add(paths, xstrdup(path));
        } else if (depth != DEPTH_TRACE_FOLDER && strcmp(name, ".") != 0 &&
                   strcmp(name, "..") != 0 && !list_folder(paths, path, DEPTH_INNER)) {
            cli_warn("warning: %s is left out: %s.", path, strerror(errno));
        }
        free(path);
        free(entries[i]);
    }
    free(entries);
    return true;
}

/* Oldest first. False after saying why it cannot be listed, or with NEEDS_ANY that it has none. */
static bool add_folder(UT_array *paths, const char *folder, enum depth depth, bool needs_any)
{
    UT_array found = ARRAY_OF_STRINGS;
    if (depth == DEPTH_TRACE_FOLDER) {
        char *inner = xasprintf("%s/" CONTAINER_TRACES, folder);
        list_folder(&found, inner, depth);
        free(inner);
    }
    bool is_listed = list_folder(&found, folder, depth);
    bool is_good = utarray_len(&found) > 0 || (is_listed && !needs_any);
    if (!is_good)
        cli_warn("no traces in %s%s%s.", folder, is_listed ? "" : ": ",
                 is_listed ? "" : strerror(errno));
    array_sort(&found, compare_starts);
    ARRAY_FOREACH (char *, path, &found)
        add(paths, xstrdup(*path));
    utarray_done(&found);
    return is_good;
}

struct phrase traces_describe_time(uint64_t since_1970_ns)
{
    struct phrase phrase = {"-"};
    struct tm parts;
    if (since_1970_ns > 0 && localtime_r(&(time_t){(time_t)(since_1970_ns / SECOND)}, &parts))
        strftime(phrase.text, sizeof phrase.text, "%Y-%m-%d %H:%M:%S %Z", &parts);
    return phrase;
}

/* A program that fails before it reaches the driver leaves no trace, and an older one is read. */
static void say_date_if_old(const char *folder, const json_t *newest)
{
    uint64_t start_ns = header_start(newest);
    uint64_t age_ns = saturating_sub(realtime_ns(), start_ns);
    if (start_ns == 0 || age_ns < RECENT_NS)
        return;
    uint64_t minutes = age_ns / (60 * SECOND);
    uint64_t hours = minutes / 60;
    cli_warn("the newest trace in %s is from %s, %" PRIu64 " %s ago.", folder,
             traces_describe_time(start_ns).text,
             hours >= 48  ? hours / 24
             : hours >= 2 ? hours
                          : minutes,
             hours >= 48  ? "days"
             : hours >= 2 ? "hours"
                          : "minutes");
}

void traces_find_run(UT_array *paths, const char *folder, const char *run, time_t since)
{
    char earliest[32];
    struct tm parts;
    strftime(earliest, sizeof earliest, "-%Y%m%dT%H%M%S", gmtime_r(&since, &parts));
    UT_array all = ARRAY_OF_STRINGS;
    list_folder(&all, folder, DEPTH_TRACE_FOLDER);
    ARRAY_FOREACH (char *, path, &all) {
        const char *start = strrchr(*path, '-');
        /* Either clock may be off: a file server's, or that of the program's host. */
        struct stat status;
        bool is_recent = (start && strcmp(start, earliest) >= 0) ||
                         (stat(*path, &status) == 0 && status.st_mtime + 1 >= since);
        json_t *header = is_recent ? read_header(*path) : NULL;
        if (header && member_is(header, "run", run))
            add(paths, xstrdup(*path));
        json_decref(header);
    }
    utarray_done(&all);
}

static const char *load_folder(void)
{
    settings_load(&settings, NULL);
    if (settings.folder[0])
        return NULL;
    settings_default_folder(settings.folder);
    return folder_check_owner(settings.folder);
}

const char *traces_find_folder(bool *has_failed)
{
    const char *trouble = load_folder();
    if (access(settings.folder, F_OK) != 0 && errno == ENOENT)
        return NULL;
    if (trouble)
        cli_warn("cannot use %s: %s.", settings.folder, trouble);
    *has_failed |= trouble != NULL;
    return trouble ? NULL : settings.folder;
}

static bool add_newest_run(UT_array *paths)
{
    const char *trouble = load_folder();
    if (trouble) {
        cli_warn("no traces in %s: %s.", settings.folder, trouble);
        return false;
    }
    UT_array all = ARRAY_OF_STRINGS;
    bool has_any = add_folder(&all, settings.folder, DEPTH_TRACE_FOLDER, true);
    char **last = utarray_back(&all);
    json_t *newest = last ? read_header(*last) : NULL;
    say_date_if_old(settings.folder, newest);
    json_decref(newest);
    same_run_add_newest(paths, &all);
    utarray_done(&all);
    return has_any;
}

/* For a verb that takes the folder to be one job, and does not print its date. */
static bool add_job_folder(UT_array *paths, const char *folder)
{
    if (!add_folder(paths, folder, DEPTH_TOP, true))
        return false;
    char **last = utarray_back(paths);
    json_t *newest = last ? read_header(*last) : NULL;
    say_date_if_old(folder, newest);
    json_decref(newest);
    return true;
}

static bool add_arguments(UT_array *paths, char **arguments, int count, bool is_one_job)
{
    UT_array all = ARRAY_OF_STRINGS;
    bool has_all = true;
    for (int i = 0; i < count; i++) {
        struct stat status;
        char *ring = find_ring_of(arguments[i]);
        bool is_there = stat(arguments[i], &status) == 0;
        if (!ring && !is_there && strcmp(arguments[i], "-") != 0) {
            cli_warn("%s: %s.", arguments[i], strerror(errno));
            has_all = false;
        } else if (!ring && is_there && S_ISDIR(status.st_mode)) {
            has_all &= is_one_job ? add_job_folder(&all, arguments[i])
                                  : add_folder(&all, arguments[i], DEPTH_TOP, false);
        } else {
            add(&all, ring ? ring : xstrdup(arguments[i]));
        }
    }
    /* A shell's * names a dump and then its ring, which is the same ring twice. */
    const char *previous = NULL;
    ARRAY_FOREACH (char *, path, &all) {
        if (!previous || strcmp(*path, previous) != 0)
            add(paths, xstrdup(*path));
        previous = *path;
    }
    utarray_done(&all);
    return has_all;
}

bool traces_find(UT_array *paths, char **arguments, int count)
{
    return count > 0 ? add_arguments(paths, arguments, count, true) : add_newest_run(paths);
}

bool traces_find_all(UT_array *paths, char **arguments, int count)
{
    if (count > 0)
        return add_arguments(paths, arguments, count, false);
    bool has_failed = false;
    const char *folder = traces_find_folder(&has_failed);
    return folder ? add_folder(paths, folder, DEPTH_TRACE_FOLDER, false) : !has_failed;
}

bool traces_include(const UT_array *paths, const char *output)
{
    struct stat written;
    if (stat(output, &written) != 0)
        return false;
    ARRAY_FOREACH (char *, path, paths) {
        struct stat trace;
        if (stat(*path, &trace) == 0 && trace.st_dev == written.st_dev &&
            trace.st_ino == written.st_ino) {
            cli_warn("%s is one of the traces being read; write to another file.", output);
            return true;
        }
    }
    return false;
}
