/* Two counts, each of which waits for the other to be 0. Built without sanitizers, as dlsym.c is.
 */
#include "util/fork_guard.h"

#include "util/io.h"

#include <stdatomic.h>

#define PAUSE_NS (MILLISECOND / 10)
#define MOST_PAUSES 5000

static atomic_int guarded;
static atomic_int forking;
static THREAD_LOCAL int own_forks; /* a later fork handler may call dlopen */

void fork_guard_enter(void)
{
    guarded++;
    for (int pauses = 0; forking > own_forks && pauses < MOST_PAUSES; pauses++) {
        guarded--;
        io_sleep(PAUSE_NS, NULL);
        guarded++;
    }
}

void fork_guard_leave(void)
{
    guarded--;
}

void fork_guard_prepare(void)
{
    forking++;
    own_forks++;
    for (int pauses = 0; guarded > 0 && pauses < MOST_PAUSES; pauses++)
        io_sleep(PAUSE_NS, NULL);
}

void fork_guard_resume(void)
{
    own_forks--;
    forking--;
}

void fork_guard_reset_in_child(void)
{
    guarded = forking = own_forks = 0;
}
