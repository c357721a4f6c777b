/* device-memory and pinned-memory: which memory ran out, and who has it. */
#include "explain/cause.h"
#include "explain/full_card.h"
#include "machine/platform.h"
#include "state/call_device.h"
#include "state/ledger.h"
#include "util/hash_word.h"
#include "util/io.h"
#include "util/units.h"

#include <stdlib.h>
#include <sys/resource.h>

/* The driver takes memory in steps, and keeps some for itself. */
#define SLACK (64 * MIB)

/* What a context, a module or a launch may take, whose size no argument gives. */
#define UNSIZED_NEED GIB

/* Where the card cannot be read again, an earlier text is true only for the same figures. */
static uint64_t hash_figures(uint64_t asked, int device)
{
    return hash_mix(hash_mix(hash_mix(0, asked), ledger_held(device)), (unsigned)device + 1);
}

bool explain_device_memory(struct explanation *explanation)
{
    const struct call *call = explanation->call;
    int device = call_device(call);
    if (device < 0 || function_has(call->function, TRAIT_MANAGED_MEMORY) ||
        call->family == FAMILY_cuMemAddressReserve)
        return false;
    static _Atomic uint64_t described;
    uint64_t asked = call_request_size(call);
    struct card card;
    uint64_t began_ns = monotonic_ns();
    if (!card_read(call, &card) && !card_read_without_context(device, &card))
        return described == hash_figures(asked, device) && explanation_count_again(explanation);
    if (saturating_sub(card.free, asked ? SLACK : UNSIZED_NEED) > asked)
        return false;

    struct finding_builder *builder = explanation_begin(explanation);
    if (!builder)
        return true;
    described = hash_figures(asked, device);
    if (asked > 0) {
        finding_add_cause(builder, "it asked for %s", describe_size(asked).text);
        finding_add_place(builder, " at ", call->stack);
        finding_add_cause(builder, ", and ");
        json_put_unsigned_member(&builder->evidence, "asked", asked);
    }
    finding_add_cause(builder, "GPU %d has %s of %s free.", device, describe_size(card.free).text,
                      describe_size(card.total).text);
    /* NVML's one reading is kept for a failure that others may have a part in. */
    struct card_account account;
    card_account_read(&account, card, asked <= card.total, began_ns);
    card_account_describe(&account, builder);
    full_card_explain(&account, builder);
    return true;
}

/* NO_LIMIT if it is not known. */
static uint64_t read_available(void)
{
    char meminfo[256];
    io_read_start("/proc/meminfo", meminfo, sizeof meminfo);
    const char *line = strstr(meminfo, "MemAvailable:");
    return line ? strtoull(line + strlen("MemAvailable:"), NULL, 10) * KIB : NO_LIMIT;
}

bool explain_pinned_memory(struct explanation *explanation)
{
    const struct call *call = explanation->call;
    struct finding_builder *builder = explanation_begin(explanation);
    if (!builder)
        return true;
    uint64_t asked = ARG(call, any, size);
    uint64_t pinned = ledger_pinned();
    uint64_t available = read_available();
    finding_add_cause(builder,
                      "it asked for %s of page-locked host memory, not of the card's. This process "
                      "has pinned %s.",
                      describe_size(asked).text, describe_size(pinned).text);
    json_put_unsigned_member(&builder->evidence, "asked", asked);
    json_put_unsigned_member(&builder->evidence, "pinned", pinned);
    if (available != NO_LIMIT) {
        finding_add_cause(builder, " The host has %s available.", describe_size(available).text);
        json_put_unsigned_member(&builder->evidence, "available", available);
    }
    uint64_t limit = limit_of(RLIMIT_MEMLOCK);
    if (limit != NO_LIMIT)
        json_put_unsigned_member(&builder->evidence, "locked_memory_limit", limit);
    bool is_capped = asked < available && platform_is_wsl();
    if (is_capped)
        finding_add_cause(builder, " WSL2 caps pinned memory, however much the host has.");
    finding_set_reason(builder, is_capped ? "wsl-cap" : "host");
    finding_add_advice(
        builder, "Pin less (in PyTorch: pin_memory=False, or fewer loader workers), or %s.",
        is_capped ? "run outside WSL2" : "give the host or the container more memory");
    return true;
}
