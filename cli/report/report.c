/* cudafix report: the verdict first, then the evidence. */
#include "cli/report/bundle.h"
#include "cli/report/print_html.h"
#include "cli/report/print_json.h"
#include "cli/report/print_text.h"
#include "cli/traces/find.h"
#include "cli/traces/job.h"
#include "cli/traces/job_read.h"
#include "cli/traces/rank_filter.h"
#include "cli/traces/redact.h"
#include "cli/traces/verdict.h"
#include "cli/util/containers.h"
#include "cli/util/exit_status.h"
#include "cli/util/messages.h"
#include "cli/util/options.h"
#include "cli/verbs/verbs.h"
#include "util/units.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#define EXIT_PROCESS_FAILED 3

enum format { AS_TEXT, AS_MARKDOWN, AS_JSON, AS_HTML };

static int print_help(void)
{
    puts("Usage: cudafix report [--format text|markdown|json|html] [--bundle FILE] [--rank N]\n"
         "                      [--check] [PATH...]\n\n"
         "Says what went wrong and why, on one screen. A PATH is a trace, a ring, the folder of a\n"
         "job, or - for standard input. Without one, the newest run.\n\n"
         "  --rank N            only this rank of a job\n"
         "  --check             exit with 3 if a process failed\n\n"
         "  --format markdown   to paste into a bug report\n"
         "  --format html       one page for a browser, with a plot of memory\n"
         "  --bundle FILE       also write one trace to attach, which 'run --replay' takes.\n"
         "                      Call it bundle.jsonl.gz, and it is compressed\n\n"
         "These leave out user names, host names and other people's processes.");
    return EXIT_SUCCESS;
}

static bool report(const struct job *job, enum format format, const char *bundle)
{
    struct verdict verdict = verdict_of(job, NULL);
    bool is_written = !bundle || bundle_write(bundle, job, verdict.process);
    if (format == AS_MARKDOWN || format == AS_HTML) {
        redact_job(job, verdict.process);
        verdict_free(&verdict);
        verdict = verdict_of(job, NULL);
    }
    if (format == AS_JSON)
        report_print_json(job, &verdict);
    else if (format == AS_HTML)
        report_print_html(job, &verdict);
    else
        report_print_text(job, &verdict, format == AS_MARKDOWN);
    verdict_free(&verdict);
    return is_written;
}

int verb_report(int argc, char **argv)
{
    static const struct option options[] = {
        {"format", required_argument, NULL, 'f'}, {"bundle", required_argument, NULL, 'b'},
        {"rank", required_argument, NULL, 'r'},   {"check", no_argument, NULL, 'c'},
        {"help", no_argument, NULL, 'h'},         {0}};
    enum format format = AS_TEXT;
    const char *bundle = NULL;
    int64_t rank = EVERY_RANK;
    bool checks = false;
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option == 'h')
            return print_help();
        if (option == 'r' && !rank_filter_parse(optarg, &rank))
            return EXIT_USAGE;
        if (option == 'r')
            continue;
        if (option == 'b')
            bundle = optarg;
        else if (option == 'c')
            checks = true;
        else if (option != 'f')
            return option_error(option, argv);
        else if (span_is(span_of(optarg), "text"))
            format = AS_TEXT;
        else if (span_is(span_of(optarg), "markdown") || span_is(span_of(optarg), "md"))
            format = AS_MARKDOWN;
        else if (span_is(span_of(optarg), "json"))
            format = AS_JSON;
        else if (span_is(span_of(optarg), "html"))
            format = AS_HTML;
        else
            return usage_error("--format: '%s' is not text, markdown, json or html.", optarg);
    }
    if (bundle && span_is(span_of(bundle), "-"))
        return usage_error("--bundle needs a file: standard output has the report.");
    UT_array paths = ARRAY_OF_STRINGS;
    struct job job;
    bool is_whole = traces_find(&paths, argv + optind, argc - optind);
    if (bundle && traces_include(&paths, bundle)) {
        utarray_done(&paths);
        return EXIT_USAGE;
    }
    is_whole &= job_read_rank(&job, &paths, rank, false);
    bool has_failed = checks && job_has_failed(&job);
    if (job_count(&job) > 0)
        is_whole &= report(&job, format, bundle);
    job_free(&job);
    utarray_done(&paths);
    return has_failed ? EXIT_PROCESS_FAILED : is_whole ? EXIT_SUCCESS : EXIT_FAILURE;
}
