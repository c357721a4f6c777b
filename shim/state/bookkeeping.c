/* Which calls make and end allocations, and where their arguments are. */
#include "state/bookkeeping.h"

#include "state/contexts.h"

enum effect { NO_EFFECT, MAKES, ENDS, MAPS, UNMAPS };

/* The thing made is output 0; the thing ended is argument 0. */
static const struct rule {
    uint8_t effect;
    uint8_t kind;
    bool outlives_context;
} rules[FAMILY_COUNT] = {
    [FAMILY_cuMemAlloc] = {MAKES, MEMORY_PLAIN, false},
    [FAMILY_cuMemAllocPitch] = {MAKES, MEMORY_PLAIN, false},
    [FAMILY_cuMemAllocManaged] = {MAKES, MEMORY_MANAGED, false},
    [FAMILY_cuMemAllocAsync] = {MAKES, MEMORY_POOL, true},
    [FAMILY_cuMemAllocFromPoolAsync] = {MAKES, MEMORY_POOL, true},
    [FAMILY_cuMemCreate] = {MAKES, MEMORY_UNMAPPED, true},
    [FAMILY_cuArrayCreate] = {MAKES, MEMORY_UNMAPPED, false},
    [FAMILY_cuArray3DCreate] = {MAKES, MEMORY_UNMAPPED, false},
    [FAMILY_cuMipmappedArrayCreate] = {MAKES, MEMORY_UNMAPPED, false},
    [FAMILY_cuMemFree] = {ENDS, MEMORY_PLAIN, false},
    [FAMILY_cuMemFreeAsync] = {ENDS, MEMORY_POOL, false},
    [FAMILY_cuMemRelease] = {ENDS, MEMORY_UNMAPPED, false},
    [FAMILY_cuArrayDestroy] = {ENDS, MEMORY_UNMAPPED, false},
    [FAMILY_cuMipmappedArrayDestroy] = {ENDS, MEMORY_UNMAPPED, false},
    [FAMILY_cuMemMap] = {MAPS, MEMORY_MAPPED, true},
    [FAMILY_cuMemUnmap] = {UNMAPS, MEMORY_MAPPED, true},
};

bool books_watch(enum family family)
{
    return rules[family].effect != NO_EFFECT || contexts_watch(family);
}

static uint64_t key_of(const struct rule *rule, uint64_t value)
{
    return rule->kind == MEMORY_UNMAPPED ? HANDLE_KEY(value) : value;
}

void books_issue(struct call *call)
{
    const struct rule *rule = &rules[call->family];
    struct allocation removed;
    bool was_known = rule->effect == ENDS && ledger_remove(key_of(rule, call->args[0]), &removed);
    if (call_issue(call) != CUDA_SUCCESS && was_known)
        ledger_add(&removed);
}

static void note_allocation(const struct call *call, const struct rule *rule)
{
    uint64_t value = call_output(call, 0);
    struct allocation allocation = {
        key_of(rule, value), call_request_size(call), NULL, current_device(),
        rule->kind,          call->function};
    if (!rule->outlives_context)
        PROBE(cuCtxGetCurrent, &allocation.context);
    if (call->family == FAMILY_cuMemCreate) {
        CUmemLocation location = ((const CUmemAllocationProp *)call->args[2])->location;
        allocation.device = location.type == CU_MEM_LOCATION_TYPE_DEVICE ? location.id : -1;
    }
    if (value != 0)
        ledger_add(&allocation);
}

/* Programs release a handle as soon as it is mapped, so its bytes move to the mapping. */
static void note_mapping(const struct call *call)
{
    struct allocation handle;
    bool is_first = ledger_remove(HANDLE_KEY(call->args[3]), &handle);
    ledger_add(&(struct allocation){call->args[0], call->args[1], NULL,
                                    is_first ? handle.device : -1, MEMORY_MAPPED, call->function});
}

static void note_unmapping(const struct call *call)
{
    struct allocation mapping;
    uint64_t end = call->args[0] + call->args[1];
    for (uint64_t at = call->args[0]; at < end && ledger_remove(at, &mapping);)
        at += mapping.size;
}

void books_note(struct call *call)
{
    if (contexts_watch(call->family))
        contexts_note(call);
    if (call->ended_context)
        ledger_remove_context(call->ended_context);

    /* A fix that answers for the driver enters its own memory. */
    const struct rule *rule = &rules[call->family];
    if (call->is_answered)
        return;
    if (rule->effect == MAKES)
        note_allocation(call, rule);
    else if (rule->effect == MAPS)
        note_mapping(call);
    else if (rule->effect == UNMAPS)
        note_unmapping(call);
}
