/* The program shares our process group, so the terminal and job control treat it as ever. We block
 * every signal and pass on those that were sent to us alone.
 *
 * A signal does not say whether it went to the group, as Ctrl-C and killpg do, and the program must
 * not get those twice. So a second child, the witness, sits in the group and is asked whether it
 * has the signal too. Linux signals a group's newest members first, so by then it does. */
#include "cli/run/child.h"

#include "cli/util/exit_status.h"
#include "cli/util/messages.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define SYS_CLOSE_RANGE 436 /* on every architecture; older headers lack it */

static pid_t started_program;

static sigset_t sigset_of(int signal_number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal_number);
    return set;
}

/* If we held a pipe that the program closes, its other end would not notice. Linux 5.9 is needed
 * for those past stderr. */
static void close_descriptors_but(int kept)
{
    int nothing = open("/dev/null", O_RDWR);
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDOUT_FILENO);
    syscall(SYS_CLOSE_RANGE, STDERR_FILENO + 1, kept - 1, 0);
    syscall(SYS_CLOSE_RANGE, kept + 1, ~0U, 0);
}

/* Under another name, or pkill cudafix would look like a signal to the group. */
static _Noreturn void run_witness(int channel, char **command)
{
    prctl(PR_SET_NAME, "witness");
    while (command[1])
        command++;
    char *end = *command + strlen(*command);
    memset(program_invocation_name, 0, (size_t)(end - program_invocation_name));
    close_descriptors_but(channel);
    for (unsigned char question; read(channel, &question, 1) == 1;) {
        sigset_t set = sigset_of(question);
        bool has_it = sigtimedwait(&set, NULL, &(struct timespec){0}) > 0;
        if (write(channel, &has_it, 1) != 1)
            break;
    }
    _exit(EXIT_SUCCESS);
}

static bool went_to_group(int channel, int signal_number)
{
    bool has_it = false;
    return send(channel, &(unsigned char){(unsigned char)signal_number}, 1, MSG_NOSIGNAL) == 1 &&
           read(channel, &has_it, 1) == 1 && has_it;
}

static void take_default_action(int signal_number)
{
    sigset_t set = sigset_of(signal_number);
    signal(signal_number, SIG_DFL);
    raise(signal_number);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    sigprocmask(SIG_BLOCK, &set, NULL);
}

/* As pid 1 of a container we inherit orphans too. After a SIGSTOP we keep going: whoever sent it to
 * the program will not think of continuing us. */
static bool reap(pid_t program, int *wait_status)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
        if (pid == program && !WIFSTOPPED(status)) {
            *wait_status = status;
            return true;
        }
        if (pid == program && WSTOPSIG(status) != SIGSTOP)
            take_default_action(WSTOPSIG(status));
    }
    return false;
}

static int await_program(pid_t program, int channel, struct periodic periodic)
{
    sigset_t all;
    sigfillset(&all);
    uint64_t due_ns = monotonic_ns() + periodic.interval_ns;
    for (int wait_status;;) {
        if (periodic.interval_ns > 0 && monotonic_ns() >= due_ns) {
            periodic.work(periodic.data);
            due_ns = monotonic_ns() + periodic.interval_ns;
        }
        uint64_t left_ns = saturating_sub(due_ns, monotonic_ns());
        struct timespec left = {(time_t)(left_ns / SECOND), (long)(left_ns % SECOND)};
        int signal_number = sigtimedwait(&all, NULL, periodic.interval_ns > 0 ? &left : NULL);
        if (signal_number == SIGCHLD && reap(program, &wait_status))
            return wait_status;
        if (signal_number > 0 && signal_number != SIGCHLD &&
            !(went_to_group(channel, signal_number) && getpgid(program) == getpgrp()))
            kill(program, signal_number);
    }
}

/* Returns 0 once the program has been executed, or else an errno. */
static int start_program(char **command, const sigset_t *mask, sighandler_t on_child,
                         pid_t *program)
{
    int error_pipe[2];
    int error = 0;
    pid_t parent = getpid();
    if (pipe2(error_pipe, O_CLOEXEC) != 0 || (*program = fork()) < 0)
        return errno;
    if (*program == 0) {
        /* SIGKILL is the one signal that we cannot pass on. */
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != parent)
            raise(SIGKILL);
        signal(SIGCHLD, on_child);
        sigprocmask(SIG_SETMASK, mask, NULL);
        execvp(command[0], command);
        error = errno;
        _exit(write(error_pipe[1], &error, sizeof error) < 0);
    }
    close(error_pipe[1]);
    if (read(error_pipe[0], &error, sizeof error) != sizeof error)
        error = 0;
    close(error_pipe[0]);
    return error;
}

/* Our descriptors stay clear of the standard ones, which the program may have been given closed. */
static pid_t start_witness(char **command, int *channel)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    pid_t witness = fork();
    *channel = fcntl(ends[witness == 0], F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(ends[0]);
    close(ends[1]);
    if (witness == 0)
        run_witness(*channel, command);
    return witness;
}

int child_run(char **command, struct periodic periodic, int *wait_status)
{
    sigset_t all;
    sigset_t mask;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &mask);
    sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
    pid_t program = -1;
    int error = start_program(command, &mask, on_child, &program);
    if (error) {
        cli_warn("cannot run '%s': %s.", command[0], strerror(error));
        return program < 0 ? EXIT_CANNOT_START : error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    }
    started_program = program;
    /* Without a witness every signal is passed on. */
    int channel = -1;
    pid_t witness = start_witness(command, &channel);
    if (channel >= 0)
        close_descriptors_but(channel);
    *wait_status = await_program(program, channel, periodic);
    shutdown(channel, SHUT_RDWR); /* A child that names kernels has a copy. */
    close(channel);
    if (witness > 0)
        waitpid(witness, NULL, WUNTRACED);
    return 0;
}

pid_t child_pid(void)
{
    return started_program;
}

int exit_like_child(int wait_status)
{
    if (WIFEXITED(wait_status))
        return WEXITSTATUS(wait_status);
    /* The program's core is the one to keep. Pid 1 cannot die of its own signal. */
    prctl(PR_SET_DUMPABLE, 0);
    take_default_action(WTERMSIG(wait_status));
    return 128 + WTERMSIG(wait_status);
}
