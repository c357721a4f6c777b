/* address-space: "out of memory" on an empty card, because of ulimit -v or vast reservations.
 * reservation-refused: the same answer to a modest one. */
#include "config/settings.h"
#include "explain/cause.h"
#include "machine/platform.h"
#include "state/holders.h"
#include "state/ledger.h"
#include "state/memory_status.h"
#include "util/units.h"

static bool find_shortage(const struct call *call, struct address_shortage *shortage)
{
    uint64_t request = call_request_size(call);
    if (!address_shortage_find(call, shortage))
        return false;
    /* A request that the card could not hold either would fail under any limit. */
    struct card card;
    return request == 0 || !card_read(call, &card) || request <= card.free;
}

static void describe_reservations(struct finding_builder *builder)
{
    struct reservations reserved = ledger_reserved();
    if (reserved.count == 0)
        return;
    finding_add_cause(builder, " This process has reserved %s already, in %llu range%s.",
                      describe_size(reserved.bytes).text, (unsigned long long)reserved.count,
                      reserved.count == 1 ? "" : "s");
    json_put_unsigned_member(&builder->evidence, "reserved", reserved.bytes);
    json_put_unsigned_member(&builder->evidence, "reservations", reserved.count);
}

static void describe_without_limit(struct finding_builder *builder, uint64_t need)
{
    bool adds_up = need < ledger_reserved().bytes;
    finding_add_cause(builder, "it reserves %s of address space, more than a process has%s.",
                      describe_size(need).text, adds_up ? " left" : "");
    describe_reservations(builder);
    finding_add_advice(builder, adds_up ? "Reserve less each time, or give ranges back with "
                                          "cuMemAddressFree."
                                        : "Ask for a smaller reservation.");
    if (adds_up && holders_find_library(builder->call) == FRAMEWORK_PYTORCH)
        finding_add_advice(builder, " PyTorch's expandable_segments reserves for each stream: use "
                                    "fewer streams, or turn it off.");
}

static void describe(struct finding_builder *builder, const struct call *call,
                     const struct address_shortage *shortage)
{
    struct address_space space = shortage->space;
    if (space.limit == NO_LIMIT) {
        describe_without_limit(builder, shortage->need);
        return;
    }
    bool is_for_pool = function_has(call->function, TRAIT_NEEDS_POOLS) && !call->is_served_plainly;
    finding_add_cause(builder, "ulimit -v is %s, of which %s is in use, and ",
                      describe_size(space.limit).text, describe_size(space.used).text);
    if (shortage->need == 0)
        finding_add_cause(builder,
                          "the driver reserves several GiB of address space as it starts.");
    else
        finding_add_cause(builder, "%s needs %s of address space.",
                          is_for_pool ? "the driver's pool" : "this call",
                          describe_size(shortage->need).text);
    describe_reservations(builder);
    finding_add_advice(builder,
                       "The limit counts addresses, not memory. Raise it: ulimit -v unlimited, "
                       "or the batch system's virtual memory limit.");
    if (is_for_pool && !fix_is_on(FIX_POOL))
        finding_add_advice(builder, " Or leave the pool fix on.");
    if (call->family == FAMILY_cuMemAddressReserve && !fix_is_on(FIX_HIDE_VMM))
        finding_add_advice(builder, " Or try CUDAFIX_FIXES=hide-vmm.");
}

bool explain_address_space(struct explanation *explanation)
{
    const struct call *call = explanation->call;
    struct address_shortage shortage;
    if (!find_shortage(call, &shortage))
        return false;
    struct finding_builder *builder = explanation_begin(explanation);
    if (builder) {
        describe(builder, call, &shortage);
        address_shortage_put(&builder->evidence, &shortage);
    }
    return true;
}

bool explain_refused_reservation(struct explanation *explanation)
{
    struct finding_builder *builder = explanation_begin(explanation);
    if (!builder)
        return true;
    uint64_t asked = ARG(explanation->call, any, size);
    const char *platform = platform_is_wsl() ? "WSL2" : platform_is_jetson() ? "Jetson" : NULL;
    finding_add_cause(builder,
                      "the driver refused to reserve %s of addresses, which takes no memory and "
                      "is within this process's limits.",
                      describe_size(asked).text);
    json_put_unsigned_member(&builder->evidence, "asked", asked);
    describe_reservations(builder);
    if (platform)
        finding_add_cause(builder, " That is known to happen on %s.", platform);
    else
        finding_add_cause(builder, " Why is not known.");
    finding_add_advice(builder,
                       fix_is_on(FIX_HIDE_VMM)
                           ? "The program reserves in spite of hide-vmm: have it ask for less."
                           : "Try CUDAFIX_FIXES=hide-vmm: told that the device has no virtual "
                             "memory management, a program allocates plainly.");
    if (holders_find_library(explanation->call) == FRAMEWORK_LLAMA_CPP)
        finding_add_advice(builder, " Or build llama.cpp with -DGGML_CUDA_NO_VMM=ON.");
    return true;
}
