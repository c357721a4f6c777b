/* The shim handles no signal, so a process cannot record what killed it. The evidence is from
 * outside: what "cudafix run" added to the summary, and the counter of the process's cgroup. */
#include "cli/traces/ending.h"

#include "cli/util/json_member.h"
#include "format/oom_kills.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A shell exits with this plus the signal that ended its child. */
#define SHELL_SIGNALS 128

static int signal_in(const json_t *object)
{
    uint64_t number = member_number(object, "signal");
    return number < NSIG ? (int)number : 0;
}

bool process_has_died(const struct process *process)
{
    return member_is(process->summary, "ended", "died");
}

int process_signal(const struct process *process)
{
    return process_has_died(process) ? signal_in(process->summary) : 0;
}

bool process_met_oom_killer(const struct process *process)
{
    return process_has_died(process) && member_number(process->summary, "oom_kills") > 0 &&
           (process_signal(process) == 0 || process_signal(process) == SIGKILL);
}

bool process_has_failed_command(const struct process *process)
{
    const json_t *command = json_object_get(process->summary, "command");
    return signal_in(command) != 0 || member_number(command, "exit_status") != 0;
}

bool ending_count_oom_kills(const json_t *header, uint64_t *count)
{
    const json_t *start = json_object_get(header, "oom_kills");
    struct oom_counter counter = {.inode = member_number(start, "inode")};
    snprintf(counter.file, sizeof counter.file, "%s", member_text(start, "file"));
    snprintf(counter.boot_id, sizeof counter.boot_id, "%s", member_text(start, "boot_id"));
    if (!oom_kills_read(&counter, count))
        return false;
    *count = saturating_sub(*count, member_number(start, "count"));
    return true;
}

char *process_name(const struct process *process)
{
    const json_t *header = process->header;
    char rank[32] = "";
    if (json_object_get(header, "rank"))
        snprintf(rank, sizeof rank, "rank %" PRIu64 ", ", member_number(header, "rank"));
    return xasprintf("%.64s (%spid %" PRIu64 " on %.64s)", member_text(header, "program"), rank,
                     member_number(header, "pid"), member_text(header, "host"));
}

/* A live process's other threads are in some quick call at any moment. NULL if there is none. */
static const json_t *find_open_call(const struct process *process)
{
    if (!member_is(process->summary, "ended", "running"))
        return json_array_get(process->in_flight, 0);
    const json_t *wait = json_array_get(process->waits, 0);
    return json_object_get(wait, "polls") ? NULL : wait;
}

char *ending_describe(const struct process *process)
{
    const char *inside = member_text(find_open_call(process), "fn");
    if (member_is(process->summary, "ended", "exit"))
        return xasprintf("exited with status %" PRIu64,
                         member_number(process->summary, "exit_status"));
    if (member_is(process->summary, "ended", "exec"))
        return xstrdup("went on as another program, by exec");
    return xasprintf("%s%s%.96s",
                     !process->summary           ? "has a trace that is cut short"
                     : process_has_died(process) ? "crashed or was killed"
                                                 : "was still running",
                     *inside ? ", inside " : "", inside);
}

char *ending_abbreviate(const struct process *process)
{
    if (member_is(process->summary, "ended", "exit"))
        return xasprintf("exit %" PRIu64, member_number(process->summary, "exit_status"));
    if (process_signal(process))
        return xasprintf("signal %d", process_signal(process));
    return xstrdup(!process->summary                              ? "cut short"
                   : process_has_died(process)                    ? "died"
                   : member_is(process->summary, "ended", "exec") ? "exec"
                                                                  : "running");
}

/* The counter does not say whom it ended. */
static char *describe_oom_killer(const struct process *process)
{
    uint64_t count = member_number(process->summary, "oom_kills");
    return xasprintf("The kernel's out-of-memory killer has ended %" PRIu64
                     " process%s in its cgroup since it started, so it probably ran out of host "
                     "memory. Use less, or ask for more (Slurm's --mem, a container's limit). To "
                     "be sure: dmesg | grep 'Killed process'",
                     count, count == 1 ? "" : "es");
}

char *ending_describe_kill(const struct process *process)
{
    int number = process_signal(process);
    char *killer = process_met_oom_killer(process) ? describe_oom_killer(process) : NULL;
    if (number == 0)
        return killer;
    char *text = xasprintf("It ended on signal %d (%s).%s%s", number, strsignal(number),
                           killer ? " " : "", killer ? killer : "");
    free(killer);
    return text;
}

static int signal_by_shell(const json_t *command)
{
    uint64_t status = member_number(command, "exit_status");
    return status > SHELL_SIGNALS && status <= SHELL_SIGNALS + SIGTERM ? (int)status - SHELL_SIGNALS
                                                                       : 0;
}

int process_probable_signal(const struct process *process)
{
    const json_t *command = json_object_get(process->summary, "command");
    if (!process_has_died(process) || process_signal(process))
        return process_signal(process);
    return signal_in(command) ? signal_in(command) : signal_by_shell(command);
}

bool ending_command_tells_of_signal(const struct process *process)
{
    const json_t *command = json_object_get(process->summary, "command");
    return !process_signal(process) &&
           (signal_in(command) || (process_has_died(process) && signal_by_shell(command)));
}

char *ending_describe_command(const struct process *process)
{
    const json_t *command = json_object_get(process->summary, "command");
    uint64_t status = member_number(command, "exit_status");
    int number = signal_in(command);
    if (number != 0)
        return xasprintf("ended on signal %d (%s)", number, strsignal(number));
    number = signal_by_shell(command);
    if (number == 0)
        return xasprintf("exited with status %" PRIu64, status);
    return xasprintf("exited with status %" PRIu64
                     ", as a shell does when its child ends on signal %d (%s)",
                     status, number, strsignal(number));
}
