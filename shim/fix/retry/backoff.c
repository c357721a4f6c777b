/* A sleep cannot learn which signal's handler ended it. So the main thread sleeps with only SIGINT
 * open, and any other signal is delivered when that sleep ends, within LONGEST_STEP_NS. */
#include "fix/retry/backoff.h"

#include "util/io.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FIRST_STEP_NS (2 * MILLISECOND)
#define LONGEST_STEP_NS (100 * MILLISECOND)

void backoff_begin(struct backoff *backoff, uint64_t deadline_ns)
{
    *backoff = (struct backoff){.deadline_ns = deadline_ns, .step_ns = FIRST_STEP_NS};

    /* Held back during attempts, a Ctrl-C then ends the next sleep instead of passing unseen. */
    sigset_t interrupt;
    sigemptyset(&interrupt);
    bool is_main_thread = syscall(SYS_gettid) == getpid();
    if (is_main_thread)
        sigaddset(&interrupt, SIGINT);
    pthread_sigmask(SIG_BLOCK, &interrupt, &backoff->program_mask);
    backoff->heeds_interrupt = is_main_thread && !sigismember(&backoff->program_mask, SIGINT);
}

bool backoff_sleep(struct backoff *backoff)
{
    uint64_t now = monotonic_ns();
    if (now >= backoff->deadline_ns)
        return false;
    /* From half a step to a whole one, so that ranks that failed together do not retry together. */
    uint64_t noise = (now ^ (uint64_t)getpid()) * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    uint64_t length = backoff->step_ns - noise % (backoff->step_ns / 2);
    length = least(length, backoff->deadline_ns - now);
    backoff->step_ns = least(backoff->step_ns * 2, LONGEST_STEP_NS);

    if (!backoff->heeds_interrupt)
        return io_sleep(length, NULL);
    sigset_t mask;
    sigset_t during_attempts;
    sigfillset(&mask);
    pthread_sigmask(SIG_SETMASK, &mask, &during_attempts);
    sigdelset(&mask, SIGINT);
    backoff->is_interrupted = !io_sleep(length, &mask);
    /* The handlers run under the program's own mask, since one may exec or jump away. */
    pthread_sigmask(SIG_SETMASK, &backoff->program_mask, NULL);
    pthread_sigmask(SIG_SETMASK, &during_attempts, NULL);
    return !backoff->is_interrupted;
}

void backoff_end(struct backoff *backoff)
{
    pthread_sigmask(SIG_SETMASK, &backoff->program_mask, NULL);
}
