/* Load, start and fork. */
#include "hook/lifecycle.h"

#include "config/settings.h"
#include "driver/fast_paths.h"
#include "driver/inject.h"
#include "fix/repair.h"
#include "hook/exit.h"
#include "hook/loader/wrap_address.h"
#include "state/call_counts.h"
#include "state/card_room.h"
#include "state/contexts.h"
#include "state/driver_pools.h"
#include "state/findings.h"
#include "state/graph_contents.h"
#include "state/holders.h"
#include "state/images.h"
#include "state/ipc_handles.h"
#include "state/ledger.h"
#include "state/suspects.h"
#include "trace/pinpoint.h"
#include "trace/stacks.h"
#include "trace/trace_file.h"
#include "trace/writer.h"
#include "util/fork_guard.h"
#include "util/lock.h"
#include "util/spare_stack.h"
#include "util/stderr.h"

#include <pthread.h>
#include <unistd.h>

enum phase { ASLEEP, RUNNING, STANDING_ASIDE };

static _Atomic enum phase phase;
static pid_t owner;

static void report_setting(const char *variable, const char *complaint)
{
    stderr_printf("ignoring %s: %s.", variable, complaint);
}

static void open_ring(void *ring)
{
    stderr_set_quiet(false);
    settings_load(&settings, report_setting);
    stderr_set_quiet(settings.log == LOG_QUIET);
    *(struct ring **)ring = trace_file_start();
}

static void load(void);

static enum phase start(void)
{
    struct ring *ring;
    load();
    owner = getpid();
    exit_start();
    run_on_spare_stack(open_ring, &ring);
    if (!ring || !writer_start(ring)) {
        stderr_printf("no memory for the ring: this process runs without tracing or repairs.");
        return STANDING_ASIDE;
    }
    stacks_start(ring);
    findings_start(ring);
    call_counts_start(ring);
    suspects_start(ring);
    pinpoint_start(ring);
    holders_start(ring);
    wrap_start(ring);
    inject_start();
    card_room_start();
    repairs_start();
    return RUNNING;
}

bool lifecycle_start(void)
{
    if (phase == ASLEEP) {
        lock_take(LOCK_START);
        if (phase == ASLEEP)
            phase = start();
        lock_release(LOCK_START);
    }
    return phase == RUNNING;
}

/* The parent's other threads are gone, perhaps in the middle of a change, so each part starts
 * afresh. */
static void fall_asleep_in_child(void)
{
    locks_reset_in_child();
    fork_guard_reset_in_child();
    wrap_reset_in_child();
    if (owner == 0)
        return;
    owner = 0;
    exit_reset_in_child();
    trace_file_reset_in_child();
    if (phase != RUNNING)
        return;
    phase = ASLEEP;
    fast_paths_forget();
    writer_reset_in_child();
    ledger_reset_in_child();
    driver_pools_reset_in_child();
    contexts_reset_in_child();
    graph_contents_reset_in_child();
    images_reset_in_child();
    ipc_handles_reset_in_child();
    repairs_reset_in_child();
}

/* A vfork child shares our memory, and so our phase, but must leave the ring alone. */
bool lifecycle_is_running(void)
{
    return phase == RUNNING && getpid() == owner;
}

/* Another library's constructor may call the driver before ours has run. */
__attribute__((constructor)) static void load(void)
{
    static IN_EVERY_PROCESS atomic_flag is_loaded = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&is_loaded))
        return;
    stderr_note_original();
    exit_load();
    pthread_atfork(fork_guard_prepare, fork_guard_resume, fall_asleep_in_child);
}
