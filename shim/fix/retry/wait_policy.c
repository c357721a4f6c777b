/* Tells memory that another process holds from memory that this one does, and remembers waits in
 * vain. */
#include "fix/retry/wait_policy.h"

#include "api/results.h"
#include "fix/retry/wait_budget.h"
#include "machine/platform.h"
#include "state/call_device.h"
#include "state/ledger.h"

#include <stdatomic.h>

/* A context, its modules and their stacks are not in the ledger: 0.5 to 1.5 GiB of an 80 GiB card.
 * So much of what is missing is taken for our own, not a neighbour's. */
#define UNSEEN_SHARE 32

atomic_bool has_waited_in_vain[NEED_COUNT];

static struct failed_wait {
    _Atomic uint64_t level;  /* what the process would have held; 0 without such a wait */
    _Atomic uint64_t others; /* what was held beyond its own */
} failed_waits[MOST_DEVICES];

static enum need need_of(enum function function)
{
    enum family family = function_table[function].family;
    /* gl-interop makes a layered image's arrays when the program asks for them. */
    if (family == FAMILY_cuGraphicsSubResourceGetMappedArray ||
        family == FAMILY_cuGraphicsResourceGetMappedMipmappedArray)
        return NEED_MEMORY;
    return function_has(function, TRAIT_ALLOCATES | TRAIT_MAPS_RESOURCE) ? NEED_MEMORY
           : function_has(function, TRAIT_MAKES_CONTEXT)                 ? NEED_CONTEXT
           : family == FAMILY_cuInit                                     ? NEED_START
           : family == FAMILY_cuIpcGetMemHandle                          ? NEED_EXPORT
                                                                         : NEED_NOTHING;
}

bool wait_policy_covers(enum function function)
{
    return need_of(function) != NEED_NOTHING;
}

bool error_is_of_boot(CUresult error)
{
    return error == CUDA_ERROR_SYSTEM_NOT_READY || error == CUDA_ERROR_FABRIC_NOT_READY;
}

bool error_may_pass(const struct call *call, CUresult error)
{
    switch (need_of(call->function)) {
    case NEED_START:
        return error_is_of_boot(error) || error == CUDA_ERROR_OUT_OF_MEMORY;
    case NEED_CONTEXT:
        return error == CUDA_ERROR_OUT_OF_MEMORY || error == CUDA_ERROR_DEVICE_UNAVAILABLE ||
               error_is_of_boot(error);
    case NEED_MEMORY:
    case NEED_EXPORT:
        return error == CUDA_ERROR_OUT_OF_MEMORY;
    default:
        return false;
    }
}

static uint64_t held_by_others(const struct card *card)
{
    return saturating_sub(card->total - card->free, card->own + card->withheld);
}

/* cuMemCreate needs no context on its device, and without one only the ledger tells anything. */
static bool exceeds_what_own_memory_leaves(const struct call *call)
{
    int device = call_device(call);
    size_t total;
    return PROBE(cuDeviceTotalMem_v2, &total, device) == CUDA_SUCCESS &&
           call_request_size(call) >=
               saturating_sub(total - total / UNSEEN_SHARE, ledger_held(device));
}

static bool could_fit(const struct call *call)
{
    struct card card;
    if (!card_read(call, &card) || !is_known_device(card.device))
        return call_device(call) >= 0 && !has_waited_in_vain[NEED_MEMORY] &&
               !exceeds_what_own_memory_leaves(call);
    uint64_t unseen = card.total / UNSEEN_SHARE;
    uint64_t others = held_by_others(&card);
    struct failed_wait *failed = &failed_waits[card.device];
    if (failed->level != 0 && others + unseen > failed->others && others < failed->others + unseen)
        return false;
    uint64_t room =
        saturating_sub(card.total - card.withheld, card.own + (others > unseen ? 0 : unseen));
    return call_request_size(call) <= room;
}

bool waiting_could_help(const struct call *call, CUresult error)
{
    enum need need = need_of(call->function);
    struct address_shortage shortage;
    if (error == CUDA_ERROR_OUT_OF_MEMORY && address_shortage_find(call, &shortage))
        return false;
    if (need == NEED_START && error == CUDA_ERROR_OUT_OF_MEMORY && platform_has_shadow_gap())
        return false;
    if (need == NEED_MEMORY)
        return could_fit(call);
    if (need == NEED_CONTEXT && error == CUDA_ERROR_OUT_OF_MEMORY &&
        exceeds_what_own_memory_leaves(call))
        return false;
    return !has_waited_in_vain[need];
}

void wait_policy_note_failure(const struct call *call)
{
    enum need need = need_of(call->function);
    struct card card;
    if (need == NEED_MEMORY && card_read(call, &card) && is_known_device(card.device)) {
        failed_waits[card.device].others = held_by_others(&card);
        failed_waits[card.device].level =
            ledger_held(card.device) + greatest(call_request_size(call), 1);
    }
    has_waited_in_vain[need] = true;
}

/* A smaller allocation that works proves nothing; holding what was refused does. */
void wait_policy_note_success(const struct call *call)
{
    enum need need = need_of(call->function);
    if (LIKELY(!has_waited_in_vain[need]))
        return;
    int device = need == NEED_MEMORY ? call_device(call) : -1;
    if (need != NEED_MEMORY)
        has_waited_in_vain[need] = false;
    else if (is_known_device(device) && ledger_held(device) >= failed_waits[device].level)
        failed_waits[device].level = 0;
}

void wait_policy_reset_in_child(void)
{
    wait_budget_reset_in_child();
    for (size_t i = 0; i < COUNT_OF(has_waited_in_vain); i++)
        has_waited_in_vain[i] = false;
    for (size_t i = 0; i < COUNT_OF(failed_waits); i++)
        failed_waits[i].level = 0;
}
