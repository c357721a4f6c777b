/* cudafix clean: removes the files of runs that have ended. A file is ours only if both its name
 * and its first bytes say so, and it stays if any file of its run may belong to a living process.
 */
#include "cli/traces/find.h"
#include "cli/traces/line_search.h"
#include "cli/traces/reader.h"
#include "cli/traces/same_run.h"
#include "cli/traces/trace_end.h"
#include "cli/util/containers.h"
#include "cli/util/json_member.h"
#include "cli/util/messages.h"
#include "cli/util/number_map.h"
#include "cli/util/options.h"
#include "cli/util/terminal.h"
#include "cli/verbs/verbs.h"
#include "config/settings.h"
#include "format/progress.h"
#include "format/stored_file.h"
#include "format/trace_name.h"
#include "util/folder.h"
#include "util/io.h"
#include "util/units.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

/* In a shared folder, a job's processes that still run on other hosts may have no file yet. */
#define OTHER_HOSTS_GRACE_NS (24 * 3600 * SECOND)

enum state { STATE_ENDED, STATE_UNKNOWN, STATE_RUNNING };

struct file {
    char *path; /* its folder's part is canonical */
    uint64_t size;
    uint64_t modified_ns;
    uint64_t written_ns; /* the same, or earlier for a copy */
    struct stored_file found;
    enum state state;
};

struct run {
    UT_array files; /* of struct file *: those that were asked for */
    uint64_t size;
    uint64_t written_ns;
    bool shows_problem;
    enum state state;
};

struct cleaning {
    bool is_dry;
    uint64_t keep;
    json_t *folders; /* each that has been read */
    json_t *wanted;  /* the paths of folders and files to clean */
    UT_array files;  /* of struct file, also those that only tell of their run */
    bool has_failed;
};

static int print_help(void)
{
    puts("Usage: cudafix clean [--keep SIZE] [--dry-run] [PATH...]\n\n"
         "Removes the traces and rings of runs that have ended, and nothing else. A PATH is a\n"
         "folder, without the folders inside it, or a file. Without one, the trace folder.\n\n"
         "  --keep SIZE   stop once no more than this is left. The oldest runs go first, and\n"
         "                those with a problem last\n"
         "  --dry-run     only list the files");
    return EXIT_SUCCESS;
}

static bool has_recorded_end(const char *path, uint64_t size)
{
    static char tail[64 * KIB];
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    ssize_t count = pread(fd, tail, sizeof tail, (off_t)saturating_sub(size, sizeof tail));
    close(fd);
    static const char ended[] = "\"ended\":\"";
    static const char running[] = "\"ended\":\"running\"";
    return count > 0 && memmem(tail, (size_t)count, ended, strlen(ended)) &&
           !memmem(tail, (size_t)count, running, strlen(running));
}

static uint64_t find_time_written(const struct file *file)
{
    struct trace_end end;
    uint64_t written_us = UINT64_MAX;
    int fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (trace_end_read(fd, &end))
        line_find_number(end.text, "\"read_at_us\":", &written_us);
    close(fd);
    return least(written_us, file->modified_ns / 1000) * 1000;
}

static bool has_ring_beside(const char *path)
{
    char *ring = traces_find_sibling(path, ".jsonl", ".ring");
    bool has_ring = ring != NULL;
    free(ring);
    return has_ring;
}

/* A lock may not show across hosts. A trace that was written on the way, at a failure, has its ring
 * somewhere else if the folder is on a network or the ring in memory. */
static enum state judge(const struct file *file, bool is_shared)
{
    if (file->found.is_running)
        return STATE_RUNNING;
    bool is_ring = name_ends_with(file->path, ".ring");
    bool has_ended = is_ring || name_ends_with(file->path, ".part") ||
                     has_recorded_end(file->path, file->size) || has_ring_beside(file->path);
    json_t *header = is_shared || !has_ended ? read_header(file->path) : NULL;
    struct utsname machine;
    uname(&machine);
    bool is_elsewhere = header && !member_is(header, "host", machine.nodename);
    pid_t pid = (pid_t)least(member_number(header, "pid"), INT32_MAX);
    json_decref(header);
    if (is_elsewhere)
        return is_ring || !has_ended ||
                       saturating_sub(realtime_ns(), file->modified_ns) < OTHER_HOSTS_GRACE_NS
                   ? STATE_UNKNOWN
                   : STATE_ENDED;
    return !has_ended && pid > 0 && (kill(pid, 0) == 0 || errno == EPERM) ? STATE_RUNNING
                                                                          : STATE_ENDED;
}

/* As in a folder with the sticky bit, other users' files are for root and the folder's owner. */
static void add_file(struct cleaning *cleaning, const char *folder, const char *name,
                     bool owns_folder, bool is_shared)
{
    struct file file = {.path = xasprintf("%s/%s", folder, name)};
    struct stat status;
    if (io_stat(AT_FDCWD, file.path, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISREG(status.st_mode) && (owns_folder || status.st_uid == io_geteuid())) {
        file.size = (uint64_t)status.st_size;
        file.modified_ns = timespec_ns(status.st_mtim);
        file.found =
            stored_file_inspect(file.path, saturating_sub(realtime_ns(), file.modified_ns));
    }
    if (!file.found.is_ours) {
        free(file.path);
        return;
    }
    file.state = judge(&file, is_shared);
    file.written_ns = find_time_written(&file);
    utarray_push_back(&cleaning->files, &file);
}

/* Returns its canonical path, to be freed; or NULL with errno set. */
static char *read_folder(struct cleaning *cleaning, const char *path)
{
    char *folder = realpath(path, NULL);
    if (!folder || json_object_get(cleaning->folders, folder))
        return folder;
    DIR *stream = opendir(folder);
    struct stat status;
    if (!stream || io_fstat(dirfd(stream), &status) != 0) {
        free(folder);
        return NULL;
    }
    json_object_set_new_nocheck(cleaning->folders, folder, json_true());
    bool is_shared = !folder_is_local(folder);
    for (const struct dirent *entry; (entry = readdir(stream));)
        if (trace_name_is_ours(entry->d_name))
            add_file(cleaning, folder, entry->d_name,
                     io_geteuid() == 0 || status.st_uid == io_geteuid(), is_shared);
    closedir(stream);
    return folder;
}

static bool want_folder(struct cleaning *cleaning, const char *path)
{
    char *folder = read_folder(cleaning, path);
    bool is_read = folder != NULL;
    if (is_read)
        json_object_set_new_nocheck(cleaning->wanted, folder, json_true());
    free(folder);
    return is_read;
}

static void want_file(struct cleaning *cleaning, const char *path)
{
    char *around = xasprintf("%.*s.", (int)(basename(path) - path), path);
    char *folder = read_folder(cleaning, around);
    char *canonical = xasprintf("%s/%s", folder ? folder : "", basename(path));
    bool is_ours = false;
    ARRAY_FOREACH (const struct file, file, &cleaning->files)
        is_ours |= strcmp(file->path, canonical) == 0;
    if (is_ours)
        json_object_set_new_nocheck(cleaning->wanted, canonical, json_true());
    else
        cli_warn(
            "%s stays: it is not a trace or a ring of yours, under the name that cudafix gave it.",
            path);
    cleaning->has_failed |= !is_ours;
    free(canonical);
    free(folder);
    free(around);
}

/* Not through a link: in a shared folder anyone could lead it to traces that were put aside. */
static void want_containers(struct cleaning *cleaning, const char *path)
{
    char *folder = realpath(path, NULL);
    char *inner = xasprintf("%s/" CONTAINER_TRACES, folder ? folder : "");
    char *canonical = realpath(inner, NULL);
    if (canonical && strcmp(canonical, inner) == 0)
        want_folder(cleaning, inner);
    free(canonical);
    free(inner);
    free(folder);
}

static void want_path(struct cleaning *cleaning, const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISDIR(status.st_mode)) {
        want_file(cleaning, path);
    } else if (want_folder(cleaning, path)) {
        want_containers(cleaning, path);
    } else {
        cli_warn("%s: %s.", path, strerror(errno));
        cleaning->has_failed = true;
    }
}

static size_t measure_folder(const char *path)
{
    return (size_t)(strrchr(path, '/') - path);
}

static void run_free(void *run)
{
    utarray_done(&((struct run *)run)->files);
}

static int compare_starts(const void *left, const void *right)
{
    return traces_compare_starts(((const struct file *)left)->path,
                                 ((const struct file *)right)->path);
}

/* Under a plain LD_PRELOAD a program's helpers each name a run of their own. */
static void join_runs(UT_array *files)
{
    array_sort(files, compare_starts);
    UT_array paths = ARRAY_OF(char *, NULL);
    ARRAY_FOREACH (struct file, file, files)
        utarray_push_back(&paths, &file->path);
    size_t *lasts = same_run_group(&paths);
    struct file *all = utarray_front(files);
    for (size_t i = 0; i < utarray_len(files); i++)
        all[i].found.run = all[lasts[i]].found.run;
    free(lasts);
    utarray_done(&paths);
}

static void gather_runs(const struct cleaning *cleaning, UT_array *runs)
{
    struct number_map *numbers = NULL;
    ARRAY_FOREACH (const struct file, file, &cleaning->files) {
        uint64_t *number = number_map_at(&numbers, file->found.run);
        if (*number == 0) {
            utarray_push_back(runs, &(struct run){.files = ARRAY_OF(struct file *, NULL)});
            *number = utarray_len(runs);
        }
        struct run *run = (struct run *)runs->d + (*number - 1);
        run->state = greatest(run->state, file->state);
        run->shows_problem |= file->found.shows_problem;
        run->written_ns = greatest(run->written_ns, file->written_ns);
        if (json_object_get(cleaning->wanted, file->path) ||
            json_object_getn(cleaning->wanted, file->path, measure_folder(file->path))) {
            utarray_push_back(&run->files, &file);
            run->size += file->size;
        }
    }
    number_map_free(&numbers);
}

static int compare_worth(const void *left, const void *right)
{
    const struct run *a = left;
    const struct run *b = right;
    return a->shows_problem != b->shows_problem
               ? a->shows_problem - b->shows_problem
               : (a->written_ns > b->written_ns) - (a->written_ns < b->written_ns);
}

/* The folder's usage file would go on counting it. */
static bool remove_file(struct cleaning *cleaning, const char *path)
{
    if (cleaning->is_dry) {
        char *printable = terminal_escape(path);
        puts(printable);
        free(printable);
        return true;
    }
    if (unlink(path) != 0 && errno != ENOENT) {
        cli_warn("cannot remove %s: %s.", path, strerror(errno));
        cleaning->has_failed = true;
        return false;
    }
    if (name_ends_with(path, ".ring"))
        progress_remove_positions(path);
    char *usage = xasprintf("%.*s" USAGE_FILE, (int)measure_folder(path), path);
    unlink(usage);
    free(usage);
    return true;
}

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

static void remove_runs(struct cleaning *cleaning, const UT_array *runs)
{
    uint64_t total = 0;
    ARRAY_FOREACH (const struct run, run, runs)
        total += run->size;
    size_t kept[STATE_RUNNING + 1] = {0};
    size_t run_count = 0;
    size_t file_count = 0;
    uint64_t freed = 0;
    ARRAY_FOREACH (const struct run, run, runs) {
        if (run->state != STATE_ENDED || (cleaning->keep && total - freed <= cleaning->keep)) {
            kept[run->state] += utarray_len(&run->files) > 0;
            continue;
        }
        size_t earlier_count = file_count;
        ARRAY_FOREACH (const struct file *, file, &run->files) {
            bool is_removed = remove_file(cleaning, (*file)->path);
            file_count += is_removed;
            freed += is_removed ? (*file)->size : 0;
        }
        run_count += file_count > earlier_count;
    }
    if (file_count == 0)
        puts("Nothing to remove.");
    else
        printf("%s %zu run%s: %zu file%s, %s.\n", cleaning->is_dry ? "Would remove" : "Removed",
               run_count, plural(run_count), file_count, plural(file_count),
               describe_size(freed).text);
    static const char *const reasons[] = {[STATE_ENDED] = "within --keep",
                                          [STATE_UNKNOWN] =
                                              "that may still be going on another host",
                                          [STATE_RUNNING] = "still going"};
    for (size_t state = 0; state < COUNT_OF(kept); state++)
        if (kept[state] > 0)
            printf("Kept %zu run%s %s.\n", kept[state], plural(kept[state]), reasons[state]);
}

static void file_free(void *file)
{
    free(((struct file *)file)->path);
}

static bool clean(struct cleaning *cleaning, char **paths, int count)
{
    cleaning->folders = json_object();
    cleaning->wanted = json_object();
    cleaning->files = ARRAY_OF(struct file, file_free);
    const char *folder = count == 0 ? traces_find_folder(&cleaning->has_failed) : NULL;
    if (folder)
        want_path(cleaning, folder);
    for (int i = 0; i < count; i++)
        want_path(cleaning, paths[i]);
    /* It has the rings of the processes whose traces go to a network. */
    char ring_folder[sizeof settings.folder];
    settings_default_folder(ring_folder);
    free(read_folder(cleaning, ring_folder));

    UT_array runs = ARRAY_OF(struct run, run_free);
    join_runs(&cleaning->files);
    gather_runs(cleaning, &runs);
    array_sort(&runs, compare_worth);
    remove_runs(cleaning, &runs);
    utarray_done(&runs);
    utarray_done(&cleaning->files);
    json_decref(cleaning->folders);
    json_decref(cleaning->wanted);
    return !cleaning->has_failed;
}

int verb_clean(int argc, char **argv)
{
    static const struct option options[] = {{"keep", required_argument, NULL, 'k'},
                                            {"dry-run", no_argument, NULL, 'n'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    struct cleaning cleaning = {0};
    for (int option; (option = getopt_long(argc, argv, ":hn", options, NULL)) != -1;) {
        if (option == 'h')
            return print_help();
        if (option == 'n')
            cleaning.is_dry = true;
        else if (option != 'k')
            return option_error(option, argv);
        else if (!parse_size(span_of(optarg), &cleaning.keep))
            return usage_error("--keep: '%s' is not a size, such as 500M.", optarg);
        /* Whoever types a small number means runs, and would lose them all. */
        else if (cleaning.keep > 0 && cleaning.keep < KIB)
            return usage_error("--keep: '%s' is in bytes, not runs. Give a size, such as 500M.",
                               optarg);
    }
    return clean(&cleaning, argv + optind, argc - optind) ? EXIT_SUCCESS : EXIT_FAILURE;
}
