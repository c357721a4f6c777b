/* cudafix doctor: runs each probe under the shim, without and with the fixes. */
#include "cli.h"
#include "flags.h"
#include "page.h"
#include "probes.h"
#include "verdict.h"

#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct attempt {
    const char *result; /* works, fails, crashes or hangs */
    char detail[256];
    json_t *findings;
};

static uint64_t limit_ns = 30 * SECOND;

static int print_help(void)
{
    puts("Usage: cudafix doctor [--format text|json] [--timeout TIME]\n\n"
         "Tries the driver on the first visible GPU: library, init, context, allocation, pools, "
         "VMM,\n"
         "IPC between two processes, managed memory and GL, each without and with the fixes.\n"
         "The CUDAFIX_ settings apply.\n\n"
         "  --timeout TIME   the limit for each try (default: 30s)\n\n"
         "Exit status: 0 if CUDA is usable, which takes the first four; 1 if not; 2 for a bad "
         "flag.");
    return EXIT_SUCCESS;
}

/* In a group of its own, so that a probe's second process can be ended with it. */
static _Noreturn void become_probe(const char *name, bool with_fixes, const char *folder,
                                   int output)
{
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(output, STDOUT_FILENO);
    dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
    if (!with_fixes)
        setenv("CUDAFIX_FIXES", "none", 1);
    setenv("CUDAFIX_DIR", folder, 1);
    setenv("CUDAFIX_DUMP", "always", 1);
    setenv("CUDAFIX_RING", "64K", 1);
    char *self = realpath("/proc/self/exe", NULL);
    execl(self ? self : "", "cudafix", "doctor", "--probe", name, NULL);
    _exit(EXIT_CANNOT_RUN);
}

/* Until every process of the probe has ended. False if the time ran out first. */
static bool read_detail(int input, struct attempt *attempt)
{
    uint64_t deadline = monotonic_ns() + limit_ns;
    for (size_t length = 0;;) {
        char part[sizeof attempt->detail];
        uint64_t left_ms = saturating_sub(deadline, monotonic_ns()) / MILLISECOND;
        if (poll(&(struct pollfd){input, POLLIN, 0}, 1, (int)least(left_ms, INT_MAX)) == 0)
            return false;
        ssize_t count = read(input, part, sizeof part);
        if (count <= 0)
            return true;
        size_t kept = least((size_t)count, sizeof attempt->detail - 1 - length);
        memcpy(attempt->detail + length, part, kept);
        length += kept;
    }
}

/* Empties FOLDER. */
static json_t *collect_findings(const char *folder, const char *run)
{
    struct sources sources = {0};
    struct job job;
    json_t *findings = json_array();
    sources_add_run(&sources, folder, run, 0);
    job_read(&job, &sources, true);
    for (size_t i = 0; i < job.count; i++)
        json_array_extend(findings, job.processes[i].findings);
    job_free(&job);
    /* A ring hides its earlier dump until it is gone. */
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < sources.count; i++)
            unlink(sources.paths[i]);
        sources_add_run(&sources, folder, run, 0);
    }
    sources_free(&sources);
    return findings;
}

static struct attempt try_probe(const char *name, bool with_fixes, const char *folder)
{
    struct attempt attempt = {.result = "fails"};
    int channel[2];
    int status;
    fflush(stdout);
    pid_t pid = pipe2(channel, O_CLOEXEC) == 0 ? fork() : -1;
    if (pid < 0) {
        cli_warn("cannot start a probe: %s.", strerror(errno));
        exit(EXIT_CANNOT_START);
    }
    if (pid == 0)
        become_probe(name, with_fixes, folder, channel[1]);
    close(channel[1]);
    /* A process that is stuck in the driver may not die, so it is not waited for. */
    if (!read_detail(channel[0], &attempt)) {
        kill(-pid, SIGKILL);
        attempt.result = "hangs";
        snprintf(attempt.detail, sizeof attempt.detail, "no answer in %s",
                 describe_duration(limit_ns).text);
    } else if (waitpid(pid, &status, 0) == pid && WIFSIGNALED(status)) {
        attempt.result = "crashes";
        snprintf(attempt.detail, sizeof attempt.detail, "%s", strsignal(WTERMSIG(status)));
    } else if (status == 0) {
        attempt.result = "works";
    }
    close(channel[0]);
    attempt.findings = collect_findings(folder, getenv(RUN_VARIABLE));
    return attempt;
}

static json_t *attempt_to_json(struct attempt attempt)
{
    char *detail = cli_printable(attempt.detail);
    json_t *json = json_pack("{s:s,s:s,s:o}", "result", attempt.result, "detail", detail,
                             "findings", attempt.findings);
    free(detail);
    return json;
}

static json_t *examine(const struct probe *probe, const char *folder)
{
    json_t *without = attempt_to_json(try_probe(probe->name, false, folder));
    json_t *with = attempt_to_json(try_probe(probe->name, true, folder));
    const char *status = !member_is(with, "result", "works")                      ? "fails"
                         : member_is(without, "result", "works")                  ? "works"
                         : json_array_size(json_object_get(with, "findings")) > 0 ? "repaired"
                                                                                  : "flaky";
    return json_pack("{s:s,s:s,s:o,s:o}", "name", probe->name, "status", status, "without_fixes",
                     without, "with_fixes", with);
}

static void print_row(const json_t *row)
{
    const json_t *with = json_object_get(row, "with_fixes");
    const json_t *findings = json_object_get(with, "findings");
    bool works = member_is(row, "status", "works");
    bool fails = member_is(row, "status", "fails");
    struct page page = page_open(false);
    page_label(&page, member_text(row, "name"),
               works   ? STYLE_GOOD
               : fails ? STYLE_BAD
                       : STYLE_NOTABLE);
    page_put(&page, 3,
             cli_format("%s%s%s", member_text(fails ? with : row, fails ? "result" : "status"),
                        *member_text(with, "detail") ? ": " : "", member_text(with, "detail")));
    if (member_is(row, "status", "flaky"))
        page_put(&page, 3,
                 cli_format("At the first try: %s",
                            member_text(json_object_get(row, "without_fixes"), "detail")));
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *finding = json_array_get(findings, i);
        page_put(&page, 12,
                 cli_format("[%s] %s %s", member_text(finding, "id"),
                            member_text(finding, "message"), member_text(finding, "advice")));
    }
    if (fails && member_is(row, "name", "library") && json_array_size(findings) == 0)
        page_put(&page, 3,
                 cli_format("Install NVIDIA's driver; give a container the GPU with --gpus all."));
}

static int examine_all(bool as_json, const char *folder)
{
    json_t *rows = json_array();
    bool is_usable = true;
    for (const struct probe *probe = probes; probe < probes + PROBE_COUNT; probe++) {
        json_t *row = is_usable
                          ? examine(probe, folder)
                          : json_pack("{s:s,s:s}", "name", probe->name, "status", "not tried");
        is_usable &= !probe->is_essential || !member_is(row, "status", "fails");
        if (!as_json)
            print_row(row);
        json_array_append_new(rows, row);
    }
    json_t *all = json_pack("{s:b,s:o}", "usable", is_usable, "probes", rows);
    if (as_json)
        json_dumpf(all, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    puts(as_json ? "" : is_usable ? "\nCUDA is usable." : "\nCUDA is not usable.");
    json_decref(all);
    return is_usable ? EXIT_SUCCESS : EXIT_FAILURE;
}

int verb_doctor(int argc, char **argv)
{
    static const struct option options[] = {{"format", required_argument, NULL, 'f'},
                                            {"timeout", required_argument, NULL, 't'},
                                            {"probe", required_argument, NULL, 'p'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    bool as_json = false;
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option == 'h')
            return print_help();
        if (option == 'p')
            return probe_run(optarg);
        if (option != 'f' && option != 't')
            return cli_refuse_option(option, argv);
        if (option == 't' && (!parse_duration(span_of(optarg), &limit_ns) || limit_ns == 0))
            return cli_refuse("--timeout: '%s' is not a duration such as 30s.", optarg);
        if (option == 'f' && !(as_json = span_is(span_of(optarg), "json")) &&
            !span_is(span_of(optarg), "text"))
            return cli_refuse("--format: '%s' is not text or json.", optarg);
    }
    if (optind < argc)
        return cli_refuse("'cudafix doctor' takes no program; that is 'cudafix run'.");
    if (!flags_load_settings())
        return EXIT_USAGE;
    if (!preload_library())
        return EXIT_CANNOT_START;
    setenv(RUN_VARIABLE, "doctor", 1);
    signal(SIGCHLD, SIG_DFL);
    settings_default_folder(settings.folder);
    char *folder = cli_format("%s.doctor-XXXXXX", settings.folder);
    if (!mkdtemp(folder))
        cli_warn("warning: no explanations, since %s cannot be made: %s.", folder, strerror(errno));
    int status = examine_all(as_json, folder);
    rmdir(folder);
    free(folder);
    return status;
}
