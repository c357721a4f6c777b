/* Runs a probe in a child, with a time limit and a trace folder that lasts only as long. */
#include "cli/doctor/probe_runner.h"

#include "cli/traces/find.h"
#include "cli/traces/job.h"
#include "cli/traces/job_read.h"
#include "cli/util/containers.h"
#include "cli/util/exit_status.h"
#include "cli/util/json_member.h"
#include "cli/util/messages.h"
#include "cli/util/terminal.h"
#include "cli/util/xalloc.h"
#include "config/settings.h"
#include "util/units.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define KILL_WAIT_NS (3 * SECOND)
#define LOOK_EVERY_MS 2

struct outcome {
    const char *result; /* works, fails, crashes, hangs or not offered */
    char detail[256];
    json_t *findings;
};

/* In a group of its own, so that a probe's second process can be ended with it. */
static _Noreturn void exec_probe(struct probe_target target, bool with_fixes, const char *folder,
                                 int output)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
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
    execl(self ? self : "", "cudafix", "doctor", "--probe",
          xasprintf("%s:%d:%d", target.name, target.device, target.peer), NULL);
    _exit(EXIT_CANNOT_RUN);
}

/* It stays a zombie, so that the number of its group is not given to another. */
static bool has_ended(pid_t pid, siginfo_t *end)
{
    end->si_pid = 0;
    return waitid(P_PID, (id_t)pid, end, WEXITED | WNOHANG | WNOWAIT) != 0 || end->si_pid != 0;
}

/* INPUT does not block. False at its end. */
static bool read_detail(int input, struct outcome *outcome)
{
    char part[sizeof outcome->detail];
    size_t length = strlen(outcome->detail);
    ssize_t count = read(input, part, sizeof part);
    if (count > 0)
        memcpy(outcome->detail + length, part,
               least((size_t)count, sizeof outcome->detail - 1 - length));
    return count != 0;
}

/* False if the time ran out or a signal came first. The end of its output says nothing: a driver
 * may close that, or start a helper that keeps it. */
static bool await_probe(pid_t pid, int input, int signals, uint64_t limit_ns,
                        struct outcome *outcome, siginfo_t *end)
{
    uint64_t start_ns = monotonic_ns();
    struct pollfd watched[] = {{input, POLLIN, 0}, {signals, POLLIN, 0}};
    while (!has_ended(pid, end)) {
        poll(watched, COUNT_OF(watched), LOOK_EVERY_MS);
        /* Ctrl-Z stops us and not the probe, which may have ended long since. */
        if (watched[1].revents || (monotonic_ns() - start_ns > limit_ns && !has_ended(pid, end)))
            return false;
        if (watched[0].revents && !read_detail(input, outcome))
            watched[0].fd = -1;
    }
    read_detail(input, outcome);
    return true;
}

/* Its orphans are our children. One that is stuck in the driver may not die, so their end is
 * awaited only briefly. */
static void end_group(pid_t group)
{
    kill(-group, SIGKILL);
    uint64_t deadline_ns = monotonic_ns() + KILL_WAIT_NS;
    for (pid_t ended;
         (ended = waitpid(-group, NULL, WNOHANG)) >= 0 && monotonic_ns() < deadline_ns;)
        if (ended == 0)
            poll(NULL, 0, LOOK_EVERY_MS);
}

/* With the note that a probe which HAS_FAILED ended on. */
static json_t *collect_findings(const char *folder, const char *run, bool has_failed)
{
    UT_array paths = ARRAY_OF_STRINGS;
    struct job job;
    json_t *findings = json_array();
    traces_find_run(&paths, folder, run, 0);
    job_read(&job, &paths, true);
    ARRAY_FOREACH (const struct process, process, &job.processes) {
        json_array_extend(findings, process->findings);
        if (has_failed && member_is(process->cause, "type", "note")) {
            json_t *note = json_copy((json_t *)process->cause);
            json_object_set_new(note, "outcome", json_string("unrepaired"));
            json_array_append_new(findings, note);
        }
    }
    job_free(&job);
    utarray_done(&paths);
    return findings;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    remove(path);
    return 0;
}

static void remove_folder(const char *folder)
{
    nftw(folder, remove_entry, 1, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

static struct outcome try_probe(struct probe_target target, bool with_fixes, const char *folder,
                                int signals, uint64_t limit_ns)
{
    struct outcome outcome = {.result = "fails"};
    int channel[2];
    siginfo_t end = {0};
    pid_t pid = pipe2(channel, O_CLOEXEC) == 0 ? fork() : -1;
    if (pid < 0) {
        cli_warn("cannot start a probe: %s.", strerror(errno));
        remove_folder(folder);
        exit(EXIT_CANNOT_START);
    }
    if (pid == 0)
        exec_probe(target, with_fixes, folder, channel[1]);
    setpgid(pid, 0);
    close(channel[1]);
    fcntl(channel[0], F_SETFL, O_NONBLOCK);
    if (!await_probe(pid, channel[0], signals, limit_ns, &outcome, &end)) {
        outcome.result = "hangs";
        snprintf(outcome.detail, sizeof outcome.detail, "no answer in %s",
                 describe_duration(limit_ns).text);
    } else if (end.si_code != CLD_EXITED) {
        outcome.result = "crashes";
        snprintf(outcome.detail, sizeof outcome.detail, "%s", strsignal(end.si_status));
    } else if (end.si_status == 0) {
        outcome.result = "works";
    } else if (end.si_status == EXIT_NOT_OFFERED && strcmp(target.name, "peer") == 0) {
        outcome.result = "not offered";
    }
    end_group(pid);
    close(channel[0]);
    outcome.findings =
        collect_findings(folder, getenv(RUN_VARIABLE), strcmp(outcome.result, "fails") == 0);
    return outcome;
}

static char *make_folder(void)
{
    static bool has_warned;
    char stem[sizeof settings.folder];
    settings_default_folder(stem);
    char *folder = xasprintf("%s.doctor-XXXXXX", stem);
    if (!mkdtemp(folder) && !has_warned) {
        cli_warn("warning: no explanations, since %s cannot be made: %s.", folder, strerror(errno));
        has_warned = true;
    }
    return folder;
}

/* Blocks the signals that would end us, and returns a descriptor that they make readable. */
static int block_fatal_signals(sigset_t *before)
{
    static const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    sigset_t blocked;
    sigemptyset(&blocked);
    sigprocmask(SIG_BLOCK, NULL, before);
    for (size_t i = 0; i < COUNT_OF(fatal); i++) {
        struct sigaction action;
        sigaction(fatal[i], NULL, &action);
        if (action.sa_handler != SIG_IGN && !sigismember(before, fatal[i]))
            sigaddset(&blocked, fatal[i]);
    }
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    return signalfd(-1, &blocked, SFD_CLOEXEC);
}

json_t *probe_run_in_child(struct probe_target target, bool with_fixes, uint64_t limit_ns)
{
    sigset_t mask;
    fflush(stdout);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    int signals = block_fatal_signals(&mask);
    char *folder = make_folder();
    struct outcome outcome = try_probe(target, with_fixes, folder, signals, limit_ns);
    remove_folder(folder);
    free(folder);
    close(signals);
    sigprocmask(SIG_SETMASK, &mask, NULL);

    char *detail = terminal_escape(outcome.detail);
    json_t *json = json_pack("{s:s,s:s,s:o}", "result", outcome.result, "detail", detail,
                             "findings", outcome.findings);
    free(detail);
    return json;
}
