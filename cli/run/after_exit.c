/* Finishes the run's traces, and prints the verdict last on stderr. */
#include "cli/run/after_exit.h"

#include "cli/run/finish_rings.h"
#include "cli/run/print_verdict.h"
#include "cli/run/record_ending.h"
#include "cli/traces/ending.h"
#include "cli/traces/find.h"
#include "cli/traces/job.h"
#include "cli/traces/job_read.h"
#include "cli/traces/missing_ranks.h"
#include "cli/traces/verdict.h"
#include "cli/util/containers.h"
#include "cli/util/json_member.h"
#include "cli/util/messages.h"
#include "config/settings.h"
#include "util/folder.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* A forked child's question about the GPU is quiet, but not once the child has failed on it. */
static bool has_loud_cause(const struct job *job)
{
    ARRAY_FOREACH (const struct process, process, &job->processes)
        if (process_has_loud_cause(process) ||
            (process_has_failed(process) && member_is(process->cause, "id", "fork-after-init")))
            return true;
    return false;
}

/* Where it could not be recorded, as in a ring, the verdict does not have it. */
static void say_status(const struct process *process, int wait_status)
{
    if (process_has_failed_command(process))
        return;
    if (WIFSIGNALED(wait_status))
        cli_warn("the command ended on signal %d (%s).", WTERMSIG(wait_status),
                 strsignal(WTERMSIG(wait_status)));
    else if (wait_status != 0 && !process_has_failed(process))
        cli_warn("the command exited with status %d.", WEXITSTATUS(wait_status));
}

static void give_verdict(const struct job *job, int wait_status, bool is_deliberate,
                         const char *pinpoint_command)
{
    struct verdict verdict = verdict_of(job, pinpoint_command);
    /* Programs kill their idle workers, and people press Ctrl-C. */
    bool is_notable = json_array_size(verdict.waiter->waits) > 0;
    if (has_loud_cause(job) || (wait_status != 0 && (is_notable || !is_deliberate))) {
        say_status(verdict.process, wait_status);
        print_verdict(&verdict);
    }
    verdict_free(&verdict);
}

void after_exit(const char *run, time_t start, int wait_status, const char *pinpoint_command)
{
    if (settings.dump == DUMP_NEVER)
        return;
    char default_folder[sizeof settings.folder];
    settings_default_folder(default_folder);
    const char *folder = settings.folder[0] ? settings.folder : default_folder;
    bool trusts_default = folder_check_owner(default_folder) == NULL;
    UT_array paths = ARRAY_OF_STRINGS;
    if (trusts_default)
        finish_rings(default_folder, folder, run, start);
    if (settings.folder[0])
        finish_rings(folder, folder, run, start);
    if (settings.folder[0] || trusts_default)
        traces_find_run(&paths, folder, run, start);
    record_ending(&paths, run, wait_status);
    if (settings.log == LOG_QUIET) {
        utarray_done(&paths);
        return;
    }

    struct job job;
    job_read(&job, &paths, true);
    missing_ranks_excuse_peers(&job);
    bool is_deliberate = WIFSIGNALED(wait_status) &&
                         (WTERMSIG(wait_status) == SIGINT || WTERMSIG(wait_status) == SIGPIPE ||
                          WTERMSIG(wait_status) == SIGTERM || WTERMSIG(wait_status) == SIGHUP);
    if (job_count(&job) > 0)
        give_verdict(&job, wait_status, is_deliberate, pinpoint_command);
    else if (wait_status != 0 && !is_deliberate)
        cli_warn(
            "the command failed and left no trace: it never reached the CUDA driver through the "
            "shim%s. A static or setuid program, or one that clears LD_PRELOAD, cannot.",
            settings.dump == DUMP_PROBLEM ? ", or only in processes that ended well"
            : access(folder, F_OK) == 0 && access(folder, W_OK) != 0
                ? ", or could not write the trace folder"
                : "");
    job_free(&job);
    utarray_done(&paths);
}
