/* ipc and ipc-unsupported. Symptom: Realm (Legate) exports its one large block at start-up, even as
 * a single process, and aborts when WSL2 answers "out of memory".
 *
 * The program gets a handle that says what it is and that no driver opens. That is sound: no memory
 * is shared wrongly, and only a real attempt to share fails. It differs from the real thing in
 * failing then, in the peer, instead of now. */
#include "format/deferred_handle.h"
#include "config/settings.h"
#include "fix/repair.h"
#include "fix/retry/retry.h"
#include "state/findings.h"
#include "state/ledger.h"
#include "state/memory_status.h"

#include <unistd.h>

static unsigned claims(enum function function)
{
    return function_table[function].family == FAMILY_cuIpcGetMemHandle ? HOOK_FAILURE : 0;
}

/* A program that sizes its block as a share of the card takes half as much with half hidden. */
static void advise_reserving_less(struct finding_builder *builder, uint64_t size)
{
    struct card card;
    if (size > 0)
        finding_add_cause(builder, "the driver would not export a block of %s",
                          describe_size(size).text);
    else
        finding_add_cause(builder, "the driver would not export this block");
    json_put_unsigned_member(&builder->evidence, "size", size);
    uint64_t hidden_percent = 50;
    if (card_read(builder->call, &card)) {
        finding_add_cause(builder, ", with %s of %s free", describe_size(card.free).text,
                          describe_size(card.total).text);
        json_put_unsigned_member(&builder->evidence, "free", card.free);
        json_put_unsigned_member(&builder->evidence, "total", card.total);
        hidden_percent += least(headroom_of(card.total), card.total) * 49 / greatest(card.total, 1);
    }
    finding_add_cause(builder, ".");
    finding_add_advice(builder,
                       "Reserving less device memory is known to help: try CUDAFIX_HEADROOM=%u%%. ",
                       (unsigned)hidden_percent);
}

static void defer(struct call *call, enum fix fix)
{
    struct deferred_handle handle = {
        .mark = DEFERRED_HANDLE_MARK, .pid = (uint32_t)getpid(), .error = call->result};
    memcpy(ARG(call, cuIpcGetMemHandle, pHandle), &handle, sizeof handle);
    call_answer(call, fix, CUDA_SUCCESS);

    struct finding_builder builder;
    if (!finding_begin_repair(&builder, fix, call, OUTCOME_DEFERRED))
        return;
    struct allocation allocation = {0};
    ledger_find(ARG(call, any, address), &allocation);
    if (fix == FIX_IPC)
        advise_reserving_less(&builder, allocation.size);
    else
        finding_add_cause(&builder,
                          "this platform does not share device memory between processes.");
    finding_add_advice(&builder,
                       "The program got a marked handle, and goes on unless another process "
                       "needs to open it.");
    finding_store(&builder);
}

static void retry_then_defer(struct call *call)
{
    retry_call(call);
    if (call->attempts == 1 && call_issue(call) == CUDA_SUCCESS) {
        struct finding_builder builder;
        call->fix = FIX_IPC;
        if (finding_begin_repair(&builder, FIX_IPC, call, OUTCOME_REPAIRED)) {
            finding_add_cause(&builder, "it worked at the second attempt.");
            finding_add_advice(&builder, "Retried it once.");
            finding_store(&builder);
        }
    }
    if (call->latest_result == CUDA_ERROR_OUT_OF_MEMORY)
        defer(call, FIX_IPC);
    else if (call->result != CUDA_SUCCESS && !is_sticky(call->result))
        call->result = CUDA_ERROR_OUT_OF_MEMORY;
}

static void on_failure(struct call *call)
{
    if (!ARG(call, cuIpcGetMemHandle, pHandle))
        return;
    if (call->result == CUDA_ERROR_OUT_OF_MEMORY && fix_is_on(FIX_IPC))
        retry_then_defer(call);
    else if (call->result == CUDA_ERROR_NOT_SUPPORTED && fix_is_on(FIX_IPC_UNSUPPORTED))
        defer(call, FIX_IPC_UNSUPPORTED);
}

const struct repair ipc_repair = {.claims = claims, .on_failure = on_failure};
