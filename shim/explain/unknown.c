/* unknown-cause and driver-error: a grave or an ordinary failure for which no other cause has
 * evidence. What the code means, and its known causes, are all that can be said. */
#include "explain/cause.h"
#include "state/call_device.h"
#include "state/ledger.h"
#include "state/memory_status.h"
#include "util/units.h"

#include <stdlib.h>

static void describe_shortage(struct finding_builder *builder, const struct call *call)
{
    struct card card;
    bool has_card = card_read(call, &card);
    int device = call_resident_device(call);
    bool is_unread = device >= 0 && !has_card;
    if (device >= 0)
        json_put_unsigned_member(&builder->evidence, "device", (uint64_t)device);
    if (!is_unread)
        finding_add_cause(builder, "cudafix found no shortage that explains it.");
    else
        finding_add_cause(
            builder,
            "cudafix cannot tell what is free on GPU %d, where this process has allocated %s.",
            device, describe_size(ledger_held(device)).text);
    uint64_t asked = call_request_size(call);
    if (asked > 0) {
        finding_add_cause(builder, " It asked for %s.", describe_size(asked).text);
        json_put_unsigned_member(&builder->evidence, "asked", asked);
    }
    if (has_card) {
        finding_add_cause(builder, " GPU %d has %s of %s free.", card.device,
                          describe_size(card.free).text, describe_size(card.total).text);
        json_put_unsigned_member(&builder->evidence, "free", card.free);
        json_put_unsigned_member(&builder->evidence, "total", card.total);
    }
    if (is_unread)
        finding_add_advice(builder, "See nvidia-smi for whether that GPU is full. ");
    if (call->family == FAMILY_cuGraphLaunch || call->family == FAMILY_cuGraphUpload)
        finding_add_advice(builder, "A graph's own allocations are made now, and may need more. ");
    if (function_has_all(call->function, TRAIT_ALLOCATES | TRAIT_TAKES_POOL))
        finding_add_advice(builder, "A pool also answers so at its maxSize. ");
    finding_add_advice(builder,
                       "Known causes: memory that was freed a moment later, a limit of MPS, "
                       "a vGPU or a container's quota, or too little host memory.");
}

bool explain_unknown(struct explanation *explanation)
{
    const struct call *call = explanation->call;
    /* A fix that gave up has said why, except when it passes on a shortage. */
    bool is_shortage = call->result == CUDA_ERROR_OUT_OF_MEMORY;
    if (call->is_answered && !is_shortage)
        return true;
    struct finding_builder *builder = explanation_begin(explanation);
    if (!builder)
        return true;
    if (is_shortage) {
        describe_shortage(builder, call);
    } else {
        explanation_put_meaning(builder);
        finding_add_cause(builder, " cudafix has no evidence of why.");
        const char *visible = getenv("CUDA_VISIBLE_DEVICES");
        if (visible && call->result == CUDA_ERROR_NO_DEVICE)
            finding_add_cause(
                builder, " CUDA_VISIBLE_DEVICES is \"%.200s\": see that nvidia-smi -L has that.",
                visible);
    }
    finding_add_advice(builder, " 'cudafix doctor' tries this machine.");
    return true;
}

bool explain_by_code(struct explanation *explanation)
{
    struct finding_builder *builder = explanation_begin(explanation);
    if (builder)
        explanation_put_meaning(builder);
    return true;
}
