/* Follows the start and end of contexts. */
#include "state/contexts.h"

#include "util/hash.h"
#include "util/lock.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

struct green {
    CUgreenCtx handle;
    CUcontext context;
    int device;
    struct green *next;
};

static _Atomic(CUcontext) primaries[MOST_DEVICES];
static atomic_int created;
atomic_bool contexts_have_been_several;
static struct context_end latest_end; /* under LOCK_GREEN_CONTEXTS */
static struct green *greens; /* oldest first, since a handle may come back before it is removed */

/* A reset context keeps its handle, and runs again when it is next used. */
CUcontext context_primary(int device)
{
    unsigned flags;
    int is_active = 0;
    if (!is_known_device(device) || !primaries[device])
        return NULL;
    PROBE(cuDevicePrimaryCtxGetState, device, &flags, &is_active);
    return is_active ? primaries[device] : NULL;
}

unsigned context_count(void)
{
    int count = created;
    for (int device = 0; device < MOST_DEVICES; device++)
        count += primaries[device] != NULL;
    return count > 0 ? (unsigned)count : 0;
}

/* By either of its names. One that is not known has no context. */
static struct green find_green(const void *name)
{
    struct green found = {.device = -1};
    lock_take(LOCK_GREEN_CONTEXTS);
    for (const struct green *green = greens; green && !found.context; green = green->next)
        if ((const void *)green->handle == name || (const void *)green->context == name)
            found = *green;
    lock_release(LOCK_GREEN_CONTEXTS);
    return found;
}

/* A green context retains the primary one, so here one more reference starts and ends nothing. */
static void add_green(CUgreenCtx handle, int device)
{
    CUcontext primary;
    CUcontext context;
    if (!is_known_device(device) || PROBE(cuCtxFromGreenCtx, &context, handle) != CUDA_SUCCESS ||
        PROBE(cuDevicePrimaryCtxRetain, &primary, device) != CUDA_SUCCESS)
        return;
    PROBE(cuDevicePrimaryCtxRelease_v2, device);
    primaries[device] = primary;
    struct green *green = malloc(sizeof *green);
    if (!green)
        return;
    *green = (struct green){handle, context, device, NULL};
    lock_take(LOCK_GREEN_CONTEXTS);
    LL_APPEND(greens, green);
    lock_release(LOCK_GREEN_CONTEXTS);
}

/* Returns its device, or -1. */
static int remove_green(CUgreenCtx handle)
{
    struct green *green;
    lock_take(LOCK_GREEN_CONTEXTS);
    LL_SEARCH_SCALAR(greens, green, handle, handle);
    if (green)
        LL_DELETE(greens, green);
    lock_release(LOCK_GREEN_CONTEXTS);
    int device = green ? green->device : -1;
    free(green);
    return device;
}

CUcontext context_owner(CUcontext context)
{
    if (!context)
        return NULL;
    struct green green = find_green(context);
    return green.context ? primaries[green.device] : context;
}

int context_device(CUcontext context)
{
    bool has_switched = context_enter(context);
    int device = context ? current_device() : -1;
    context_leave(has_switched);
    return device;
}

int stream_device(CUstream stream)
{
    CUcontext context = NULL;
    PROBE(cuStreamGetCtx, stream, &context);
    return context_device(context);
}

CUcontext green_context_that_may_end(const struct call *call)
{
    return call->family == FAMILY_cuGreenCtxDestroy
               ? find_green(ARG(call, cuGreenCtxDestroy, hCtx)).context
               : NULL;
}

CUcontext context_that_may_end(const struct call *call)
{
    if (!function_has(call->function, TRAIT_ENDS_CONTEXT))
        return context_owner(green_context_that_may_end(call));
    if (!function_has(call->function, TRAIT_PRIMARY_CONTEXT))
        return ARG(call, any, context);
    int device = ARG(call, any, device);
    return is_known_device(device) ? primaries[device] : NULL;
}

static void note_start(const struct call *call)
{
    int device = ARG(call, any, device);
    if (call->family == FAMILY_cuGreenCtxCreate)
        add_green(OUTPUT(call, cuGreenCtxCreate, phCtx), device);
    if (!function_has(call->function, TRAIT_PRIMARY_CONTEXT))
        created++;
    else if (is_known_device(device))
        primaries[device] = (CUcontext)OUTPUT(call, any, result);
    if (context_count() > 1)
        contexts_have_been_several = true;
}

/* False if CONTEXT still runs. */
static bool note_end(const struct call *call, CUcontext context)
{
    if (call->family == FAMILY_cuGreenCtxDestroy) {
        created--;
        return !context_primary(remove_green(ARG(call, cuGreenCtxDestroy, hCtx)));
    }
    if (function_has(call->function, TRAIT_PRIMARY_CONTEXT))
        return call->family == FAMILY_cuDevicePrimaryCtxReset ||
               !context_primary(ARG(call, any, device));
    /* Only a current context can be detached, and it stays current until the last detach. */
    CUcontext current = NULL;
    if (call->family == FAMILY_cuCtxDetach)
        PROBE(cuCtxGetCurrent, &current);
    if (current == context)
        return false;
    created--;
    return true;
}

void contexts_note(struct call *call)
{
    CUcontext context = context_that_may_end(call);
    if (!may_end_context(call->function))
        note_start(call);
    else if (note_end(call, context))
        call->ended_context = context;
    if (!call->ended_context)
        return;
    lock_take(LOCK_GREEN_CONTEXTS);
    latest_end = (struct context_end){context, call->function, call->stack};
    lock_release(LOCK_GREEN_CONTEXTS);
}

struct context_end context_latest_end(void)
{
    lock_take(LOCK_GREEN_CONTEXTS);
    struct context_end end = latest_end;
    lock_release(LOCK_GREEN_CONTEXTS);
    return end;
}

struct thread_state own_calls_begin(CUcontext context)
{
    struct thread_state saved;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &saved.cancel_state);
    saved.capture_mode = capture_mode_relax();
    saved.has_switched = context && context_enter(context);
    return saved;
}

void own_calls_end(struct thread_state saved)
{
    context_leave(saved.has_switched);
    capture_mode_restore(saved.capture_mode);
    pthread_setcancelstate(saved.cancel_state, NULL);
}

void contexts_reset_in_child(void)
{
    for (int device = 0; device < MOST_DEVICES; device++)
        primaries[device] = NULL;
    created = 0;
    contexts_have_been_several = false;
    LIST_ABANDON(greens);
    latest_end = (struct context_end){0};
}
