/* cudafix show: a trace's calls, one a line, with the threads merged by time. */
#include "cli.h"
#include "common/text.h"
#include "reader.h"
#include "sources.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define LONGEST_SHOWN_LINE 4096

struct shown_call {
    uint64_t tid;
    uint64_t time_ns;
    size_t position;
    char *text;
};

/* The process being read. */
struct process {
    bool wants_summary;
    uint64_t start_ns;
    struct shown_call *calls;
    size_t call_count;
};

static int print_help(void)
{
    puts("Usage: cudafix show [--summary] [PATH...]\n\n"
         "Prints the findings and the calls of each trace. A PATH is a trace, a ring of a dead or\n"
         "a live process, a folder, or - for standard input. Without one, the newest run.\n\n"
         "  --summary   count the calls and errors of each function instead");
    return EXIT_SUCCESS;
}

/* Every text from a trace goes through here. Frees LINE. */
static void print_line(char *line)
{
    char buffer[LONGEST_SHOWN_LINE];
    struct text text = TEXT_IN(buffer);
    text_put_printable(&text, line);
    puts(text_string(&text));
    free(line);
}

static void put_value(struct text *text, const json_t *value)
{
    if (json_is_string(value)) {
        text_put(text, json_string_value(value));
    } else if (!value || json_is_null(value)) {
        text_put(text, "?");
    } else {
        char *dumped = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(7));
        text_put(text, dumped ? dumped : "?");
        free(dumped);
    }
}

static void put_seconds(struct text *text, int width, uint64_t nanos)
{
    char seconds[48];
    snprintf(seconds, sizeof seconds, "%*" PRIu64 ".%06" PRIu64, width, nanos / SECOND,
             nanos % SECOND / 1000);
    text_put(text, seconds);
}

static void put_note(struct text *text, const json_t *call, const char *key, const char *label)
{
    const json_t *value = json_object_get(call, key);
    if (!value)
        return;
    text_put(text, " (");
    text_put(text, label);
    if (!json_is_true(value))
        put_value(text, value);
    text_put(text, ")");
}

static char *describe_call(json_t *call, uint64_t start_ns)
{
    char buffer[LONGEST_SHOWN_LINE];
    struct text text = TEXT_IN(buffer);
    if (json_object_get(call, "t_ns"))
        put_seconds(&text, 4, saturating_sub(member_number(call, "t_ns"), start_ns));
    else
        text_put(&text, "           ");
    text_put(&text, " [");
    text_put_unsigned(&text, member_number(call, "tid"));
    text_put(&text, "] ");
    if (json_object_get(call, "label")) {
        text_put(&text, "--- ");
        put_value(&text, json_object_get(call, "label"));
        return cli_format("%s ---", text_string(&text));
    }
    put_value(&text, json_object_get(call, "fn"));
    text_put(&text, "(");
    const char *separator = "";
    json_t *args = json_object_get(call, "args");
    for (void *arg = json_object_iter(args); arg; arg = json_object_iter_next(args, arg)) {
        text_put(&text, separator);
        text_put(&text, json_object_iter_key(arg));
        text_put(&text, "=");
        put_value(&text, json_object_iter_value(arg));
        separator = ", ";
    }
    text_put(&text, ") = ");
    put_value(&text, json_object_get(call, "result"));
    put_note(&text, call, "kernel", "kernel: ");
    put_note(&text, call, "caller", "from ");
    put_note(&text, call, "in_flight", "in flight");
    put_note(&text, call, "driver_result", "driver: ");
    put_note(&text, call, "injected", "injected");
    put_note(&text, call, "fix", "fix: ");
    if (member_number(call, "attempts") > 1)
        put_note(&text, call, "attempts", "attempts: ");
    if (json_object_get(call, "dur_ns")) {
        text_put(&text, " <");
        put_seconds(&text, 1, member_number(call, "dur_ns"));
        text_put(&text, ">");
    }
    return cli_format("%s", text_string(&text));
}

static int order_by(uint64_t a, uint64_t b, const struct shown_call *x, const struct shown_call *y)
{
    return a != b ? (a > b) - (a < b) : (x->position > y->position) - (x->position < y->position);
}

static int compare_threads(const void *a, const void *b)
{
    return order_by(((const struct shown_call *)a)->tid, ((const struct shown_call *)b)->tid, a, b);
}

static int compare_times(const void *a, const void *b)
{
    return order_by(((const struct shown_call *)a)->time_ns,
                    ((const struct shown_call *)b)->time_ns, a, b);
}

/* An untimed getter follows its thread's previous call. */
static void print_calls(struct process *process)
{
    struct shown_call *calls = process->calls;
    size_t count = process->call_count;
    if (count == 0)
        return;
    qsort(calls, count, sizeof *calls, compare_threads);
    for (size_t i = 1; i < count; i++)
        if (calls[i].tid == calls[i - 1].tid)
            calls[i].time_ns = greatest(calls[i].time_ns, calls[i - 1].time_ns);
    for (size_t i = count - 1; i > 0; i--)
        if (calls[i - 1].tid == calls[i].tid && calls[i - 1].time_ns == 0)
            calls[i - 1].time_ns = calls[i].time_ns;
    qsort(calls, count, sizeof *calls, compare_times);
    for (size_t i = 0; i < count; i++)
        print_line(calls[i].text);
    free(calls);
    process->calls = NULL;
    process->call_count = 0;
}

static void print_summary(json_t *summary, bool with_functions)
{
    json_t *functions = with_functions ? json_object_get(summary, "functions") : NULL;
    if (functions)
        printf("%12s %8s  function\n", "calls", "errors");
    for (void *row = json_object_iter(functions); row; row = json_object_iter_next(functions, row))
        print_line(cli_format(
            "%12" PRIu64 " %8" PRIu64 "  %s", member_number(json_object_iter_value(row), "calls"),
            member_number(json_object_iter_value(row), "errors"), json_object_iter_key(row)));
    if (member_number(summary, "unknown_entry_points") > 0)
        print_line(cli_format("# not traced, being newer than the shim's headers: %s",
                              member_text(summary, "unknown_names")));
    char status[48] = "";
    if (json_object_get(summary, "exit_status"))
        snprintf(status, sizeof status, " %" PRIu64, member_number(summary, "exit_status"));
    print_line(cli_format("# %" PRIu64 " calls, %" PRIu64 " dropped; %s%s",
                          member_number(summary, "calls"), member_number(summary, "dropped"),
                          member_text(summary, "ended"), status));
}

static bool show_line(const char *type, json_t *line, void *data)
{
    struct process *process = data;
    if ((strcmp(type, "call") == 0 || strcmp(type, "mark") == 0) && !process->wants_summary) {
        size_t position = process->call_count++;
        process->calls = cli_grow(process->calls, position, sizeof *process->calls);
        process->calls[position] =
            (struct shown_call){member_number(line, "tid"), member_number(line, "t_ns"), position,
                                describe_call(line, process->start_ns)};
    } else if (strcmp(type, "header") == 0) {
        print_calls(process);
        process->start_ns = member_number(line, "start_ns");
        print_line(cli_format("# %s, pid %" PRIu64 " on %s, started %s",
                              member_text(line, "program"), member_number(line, "pid"),
                              member_text(line, "host"), member_text(line, "start")));
    } else if (strcmp(type, "finding") == 0) {
        print_line(cli_format("# %s (%" PRIu64 "x): %s", member_text(line, "id"),
                              member_number(line, "count"), member_text(line, "message")));
        print_line(cli_format("#   %s", member_text(line, "advice")));
    } else if (strcmp(type, "summary") == 0) {
        print_calls(process);
        print_summary(line, process->wants_summary);
    }
    return !ferror(stdout);
}

int verb_show(int argc, char **argv)
{
    static const struct option options[] = {
        {"summary", no_argument, NULL, 's'}, {"help", no_argument, NULL, 'h'}, {0}};
    struct process process = {0};
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option == 'h')
            return print_help();
        if (option != 's')
            return cli_refuse_option(option, argv);
        process.wants_summary = true;
    }
    struct sources sources;
    bool is_whole = sources_find(&sources, argv + optind, argc - optind);
    for (size_t i = 0; i < sources.count; i++) {
        is_whole &= read_trace(sources.paths[i], show_line, &process);
        print_calls(&process);
    }
    sources_free(&sources);
    return is_whole ? EXIT_SUCCESS : EXIT_FAILURE;
}
