/* Load, start, fork and exit. */
#include "hook/lifecycle.h"

#include "common/say.h"
#include "common/settings.h"
#include "driver/inject.h"
#include "driver/library.h"
#include "driver/objects.h"
#include "fix/fix.h"
#include "hook/deepbind.h"
#include "hook/dispatch.h"
#include "hook/swap.h"
#include "state/contexts.h"
#include "state/findings.h"
#include "state/history.h"
#include "state/ledger.h"
#include "trace/facts.h"
#include "trace/store.h"
#include "trace/writer.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum phase { ASLEEP, RUNNING, STANDING_ASIDE };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic enum phase phase;
static pid_t owner;

static void report_setting(const char *variable, const char *complaint)
{
    say("ignoring %s: %s.", variable, complaint);
}

static enum phase start(void)
{
    say_note_stderr();
    say_set_quiet(false);
    settings_load(&settings, report_setting);
    say_set_quiet(settings.log == LOG_QUIET);

    char stem[STEM_SIZE];
    facts_name_process(stem);
    struct ring *ring = store_open(stem);
    if (!ring || !writer_start(ring)) {
        say("no memory for the ring: this process runs without tracing or repairs.");
        return STANDING_ASIDE;
    }
    owner = getpid();
    facts_record_process(ring, stem);
    store_prune(); /* A program in a crash loop never gets to exit. */
    findings_start(ring);
    history_start(ring);
    ledger_start(ring->header);
    swap_start(ring);
    inject_start();
    fixes_start();
    return RUNNING;
}

bool lifecycle_start(void)
{
    if (phase == ASLEEP) {
        int cancel_state;
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
        pthread_mutex_lock(&lock);
        if (phase == ASLEEP)
            phase = start();
        pthread_mutex_unlock(&lock);
        pthread_setcancelstate(cancel_state, NULL);
    }
    return phase == RUNNING;
}

/* The parent's other threads are gone, perhaps with locks held, so each part starts afresh. */
static void fall_asleep_in_child(void)
{
    pthread_mutex_init(&lock, NULL);
    library_reset_in_child();
    deepbind_reset_in_child();
    swap_reset_in_child();
    if (phase != RUNNING)
        return;
    phase = ASLEEP;
    dispatch_forget_shortcuts();
    store_abandon();
    writer_reset_in_child();
    ledger_reset_in_child();
    contexts_reset_in_child();
    fixes_reset_in_child();
}

/* A vfork child shares our memory, and so our phase, but must leave the ring alone. */
bool lifecycle_is_running(void)
{
    return phase == RUNNING && syscall(SYS_getpid) == owner;
}

static bool finish(int status)
{
    return lifecycle_is_running() && store_finish(status);
}

static void finish_and_prune(int status, void *unused)
{
    (void)unused;
    if (finish(status))
        store_prune();
}

/* Found at load: exit is no time to walk a list that another thread may be changing. */
static void (*next_exit)(int);

/* Registered before the loader's own exit handler, ours runs after every destructor, and so after
 * the driver calls that those make. */
__attribute__((constructor)) static void load(void)
{
    say_note_stderr();
    next_exit = (void (*)(int))objects_find_next("_exit", true);
    on_exit(finish_and_prune, NULL);
    pthread_atfork(NULL, NULL, fall_asleep_in_child);
}

/* How Python's worker processes end. */
EXPORTED void _exit(int status)
{
    finish(status);
    if (next_exit)
        next_exit(status);
    for (;;)
        syscall(SYS_exit_group, status);
}

EXPORTED void _Exit(int status)
{
    _exit(status);
}
