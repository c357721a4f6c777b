/* Follows the start and end of contexts. */
#include "state/contexts.h"

#include <stdatomic.h>

static _Atomic(CUcontext) primaries[MOST_DEVICES];
static atomic_int created;

bool contexts_watch(enum family family)
{
    switch (family) {
    case FAMILY_cuCtxCreate:
    case FAMILY_cuGLCtxCreate:
    case FAMILY_cuVDPAUCtxCreate:
    case FAMILY_cuCtxDestroy:
    case FAMILY_cuCtxDetach:
    case FAMILY_cuDevicePrimaryCtxRetain:
    case FAMILY_cuDevicePrimaryCtxRelease:
    case FAMILY_cuDevicePrimaryCtxReset:
        return true;
    default:
        return false;
    }
}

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

CUcontext context_at_stake(const struct call *call)
{
    switch (call->family) {
    case FAMILY_cuCtxDestroy:
    case FAMILY_cuCtxDetach:
        return (CUcontext)call->args[0];
    case FAMILY_cuDevicePrimaryCtxRelease:
    case FAMILY_cuDevicePrimaryCtxReset:
        return is_known_device((int)call->args[0]) ? primaries[(int)call->args[0]] : NULL;
    default:
        return NULL;
    }
}

void contexts_note(struct call *call)
{
    CUcontext context = context_at_stake(call);
    CUcontext current = NULL;
    switch (call->family) {
    case FAMILY_cuCtxCreate:
    case FAMILY_cuGLCtxCreate:
    case FAMILY_cuVDPAUCtxCreate:
        created++;
        break;
    case FAMILY_cuDevicePrimaryCtxRetain:
        if (is_known_device((int)call->args[1]))
            primaries[(int)call->args[1]] = (CUcontext)call_output(call, 0);
        break;
    case FAMILY_cuCtxDetach:
    case FAMILY_cuCtxDestroy:
        /* Only a current context can be detached, and it stays current until the last detach. */
        if (call->family == FAMILY_cuCtxDetach)
            PROBE(cuCtxGetCurrent, &current);
        if (current != context) {
            call->ended_context = context;
            created--;
        }
        break;
    case FAMILY_cuDevicePrimaryCtxRelease:
        if (!context_primary((int)call->args[0]))
            call->ended_context = context;
        break;
    case FAMILY_cuDevicePrimaryCtxReset:
        call->ended_context = context;
        break;
    default:
        break;
    }
}

void contexts_reset_in_child(void)
{
    for (int device = 0; device < MOST_DEVICES; device++)
        primaries[device] = NULL;
    created = 0;
}
