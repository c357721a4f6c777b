/* Writing the trace holds up the exiting thread while the others run on. So it is written before
 * the exit handlers and destructors, when all that those threads use still stands. And a thread
 * that ends the process later is held up for as long as the first was: the same one wins as without
 * the shim, and a watchdog can still end an exit that hangs. */
#include "hook/exit.h"

#include "hook/failure_delay.h"
#include "machine/elf.h"
#include "machine/python.h"
#include "trace/trace_file.h"
#include "util/fork_guard.h"
#include "util/io.h"
#include "util/spare_stack.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PAUSE_NS MILLISECOND

typedef int (*main_function)(int argc, char **argv, char **environment);
typedef void (*exit_function)(int status);

static IN_EVERY_PROCESS _Atomic long process; /* 0 until its first driver call */
static IN_EVERY_PROCESS main_function program_main;

static _Atomic long first_thread; /* to begin an exit */
static atomic_int holdups;        /* of exiting threads, now */
static _Atomic uint64_t held_up_ns;
static _Atomic long final_thread; /* in _exit, after which nothing else would have run */
static atomic_int quick_status;

/* A process without CUDA makes no system call for us: its sandbox may forbid any. */
static bool is_own_process(void)
{
    return process != 0 && getpid() == process;
}

static bool is_other_thread(long thread)
{
    return thread != 0 && thread != syscall(SYS_gettid);
}

/* Never returns once another thread is in _exit. */
static void yield_to_final_thread(void)
{
    if (!is_other_thread(final_thread))
        return;
    signals_block(NULL);
    for (;;)
        io_sleep(SECOND, NULL);
}

bool exit_await_turn(void)
{
    if (!is_own_process())
        return false;
    if (first_thread == 0)
        failure_delay_await();
    if (is_other_thread(first_thread)) {
        for (uint64_t waited_ns = 0; holdups > 0 || waited_ns < held_up_ns; waited_ns += PAUSE_NS)
            io_sleep(PAUSE_NS, NULL);
    }
    yield_to_final_thread();
    return true;
}

/* Others wait meanwhile, so no signal handler may run, which might never return. */
static void hold_up_for(void (*work)(int status), int status)
{
    sigset_t mask;
    signals_block(&mask);
    uint64_t start_ns = monotonic_ns();
    holdups++;
    work(status);
    held_up_ns += saturating_sub(monotonic_ns(), start_ns);
    holdups--;
    yield_to_final_thread();
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

static void begin_exit(int status)
{
    if (!exit_await_turn())
        return;
    /* This may be a signal handler that found the interpreter halfway through a change of frame. */
    python_forget_thread();
    atomic_compare_exchange_strong(&first_thread, &(long){0}, syscall(SYS_gettid));
    hold_up_for(trace_file_begin_exit, status);
}

/* For an exit that libc calls itself, as in err() and after the last thread. */
static void begin_unseen_exit(int status, void *unused)
{
    (void)unused;
    if (process != 0 && first_thread != syscall(SYS_gettid))
        begin_exit(status);
}

static void end_exit(int status, void *unused)
{
    (void)unused;
    if (!is_own_process())
        return;
    yield_to_final_thread();
    hold_up_for(trace_file_finish, status);
}

static void end_quick_exit(void)
{
    end_exit(quick_status, NULL);
}

/* Registered before the loader's own exit handler, ours runs after every destructor, and so after
 * the driver calls that those make. */
void exit_load(void)
{
    on_exit(end_exit, NULL);
    at_quick_exit(end_quick_exit);
}

void exit_start(void)
{
    static bool is_registered;
    process = getpid();
    if (is_registered)
        return;
    is_registered = true;
    fork_guard_enter();
    on_exit(begin_unseen_exit, NULL);
    fork_guard_leave();
}

void exit_reset_in_child(void)
{
    process = 0;
    failure_delay_reset_in_child();
    first_thread = final_thread = 0;
    holdups = 0;
    held_up_ns = 0;
}

static _Noreturn void exit_through(const char *name, int status)
{
    exit_function next = (exit_function)elf_find_next(name, false);
    if (next)
        next(status);
    for (;;)
        syscall(SYS_exit_group, status);
}

EXPORTED void exit(int status)
{
    begin_exit(status);
    exit_through("exit", status);
}

EXPORTED void quick_exit(int status)
{
    begin_exit(status);
    quick_status = status;
    exit_through("quick_exit", status);
}

static void become_final_thread(void)
{
    signals_block(NULL);
    exit_await_turn();
    atomic_compare_exchange_strong(&final_thread, &(long){0}, syscall(SYS_gettid));
    yield_to_final_thread();
}

/* How Python's worker processes end. What it calls on the program's stack was called at the shim's
 * start too, so none is bound lazily here, which would take 3 KiB. */
EXPORTED void _exit(int status)
{
    if (is_own_process()) {
        become_final_thread();
        trace_file_finish(status);
    }
    exit_through("_exit", status);
}

EXPORTED void _Exit(int status)
{
    _exit(status);
}

static int run_main(int argc, char **argv, char **environment)
{
    int status = program_main(argc, argv, environment);
    begin_exit(status);
    return status;
}

/* The only way to see a return from main before the exit handlers do. */
typedef int start_function(main_function main, int argc, char **argv, void *init, void *fini,
                           void *loader_fini, void *stack_end);
EXPORTED start_function __libc_start_main; /* NOLINT: glibc's name */

int __libc_start_main(main_function main, int argc, char **argv, void *init,
                      void *fini, /* NOLINT */
                      void *loader_fini, void *stack_end)
{
    start_function *next = (start_function *)elf_find_next("__libc_start_main", false);
    program_main = main;
    return next(run_main, argc, argv, init, fini, loader_fini, stack_end);
}
