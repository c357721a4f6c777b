/* spill and spill-at-once. Symptom: a job that is a little too large for the card dies of it.
 *
 * The request is served from pinned host memory, which kernels and copies reach at the same
 * address. That is sound since only speed tells the two apart on the device. docs/spill.md lists
 * how it differs from the real thing. This file follows the program's calls; retry/retry.c says
 * when to spill. */
#include "fix/repair.h"
#include "config/settings.h"
#include "fix/retry/retry.h"
#include "fix/spill/blocks.h"
#include "fix/spill/physical.h"
#include "fix/spill/pointers.h"
#include "fix/spill/pools.h"
#include "fix/spill/repeats.h"
#include "state/contexts.h"
#include "state/driver_pools.h"
#include "state/ledger.h"

static bool frees_address(enum function function)
{
    return (function_has(function, TRAIT_FREES) &&
            function_has(function, TRAIT_PLAIN_MEMORY | TRAIT_POOL_MEMORY)) ||
           function_table[function].family == FAMILY_cuMemFreeHost;
}

static bool finishes_context(enum function function)
{
    return function_has_all(function, TRAIT_SYNCHRONIZES | TRAIT_WHOLE_CONTEXT);
}

static unsigned claims(enum function function)
{
    if (!fix_is_on(FIX_SPILL))
        return 0;
    bool has_both = may_end_context(function) || spill_pointers_cover(function);
    return (has_both || frees_address(function) ? HOOK_BEFORE : 0) |
           (function_has(function, TRAIT_REPEATABLE) ? HOOK_FAILURE : 0) |
           (has_both || finishes_context(function) || driver_pools_watch(function) ||
                    repeats_cover(function) ||
                    function_table[function].family == FAMILY_cuMemExportToShareableHandle
                ? HOOK_AFTER
                : 0);
}

static void before(struct call *call)
{
    if (may_end_context(call->function))
        spill_blocks_before_context_end(call);
    else if (ledger_spilled() == 0)
        return;
    else if (frees_address(call->function))
        spill_blocks_free(call);
    else
        spill_pointers_before(call);
}

static void on_failure(struct call *call)
{
    if (call->family == FAMILY_cuMemSetAccess && spill_physical_set_access(call))
        return;
    if (call->result == CUDA_ERROR_OUT_OF_MEMORY)
        retry_call(call);
}

static void after(struct call *call)
{
    if (may_end_context(call->function))
        spill_blocks_after_context_end(call);
    else if (call->result != CUDA_SUCCESS)
        return;
    else if (repeats_cover(call->function))
        repeats_note_success(call);
    else if (driver_pools_watch(call->function))
        spill_pools_note(call);
    else if (call->family == FAMILY_cuMemExportToShareableHandle)
        spill_physical_note_export(call);
    else if (ledger_spilled() > 0 && finishes_context(call->function))
        spill_blocks_release_stale(call);
    else if (ledger_spilled() > 0)
        spill_pointers_after(call);
}

static void reset_in_child(void)
{
    spill_blocks_reset_in_child();
    spill_physical_reset_in_child();
    spill_pools_reset_in_child();
    repeats_reset_in_child();
}

const struct repair spill_repair = {.claims = claims,
                                    .before = before,
                                    .on_failure = on_failure,
                                    .after = after,
                                    .reset_in_child = reset_in_child};
