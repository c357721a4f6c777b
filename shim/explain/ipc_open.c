/* ipc-open and ipc-platform: why a handle did not open, as far as this process can tell. The
 * command adds what the exporter's trace shows. */
#include "explain/cause.h"
#include "format/deferred_handle.h"
#include "format/handle_digest.h"
#include "machine/platform.h"
#include "state/call_device.h"
#include "state/contexts.h"
#include "state/ipc_handles.h"

#include <inttypes.h>
#include <stdio.h>

static struct finding_builder *begin(struct explanation *explanation, const char *reason)
{
    struct finding_builder *builder = explanation_begin(explanation);
    if (builder) {
        char digest[16];
        snprintf(digest, sizeof digest, "%012" PRIx64,
                 handle_digest(ipc_handle_to_open(explanation->call)));
        json_put_string_member(&builder->evidence, "handle_digest", digest);
        json_put_string_member(&builder->evidence, "reason", reason);
    }
    return builder;
}

/* Without a context the runtime makes one, and calls again. */
static bool find_known(const struct call *call, struct ipc_handle *known)
{
    return current_device() >= 0 &&
           ipc_handles_find(handle_digest(ipc_handle_to_open(call)), known);
}

bool explain_own_handle(struct explanation *explanation)
{
    struct ipc_handle known;
    if (!find_known(explanation->call, &known) || known.opened_in)
        return false;
    struct finding_builder *builder = begin(explanation, "own");
    if (builder) {
        finding_add_cause(builder, "the process opened its own handle, which the driver refuses.");
        finding_add_advice(builder, "Within one process, pass the pointer or the event itself.");
    }
    return true;
}

bool explain_deferred_handle(struct explanation *explanation)
{
    struct deferred_handle handle;
    memcpy(&handle, ipc_handle_to_open(explanation->call), sizeof handle);
    if (memcmp(handle.mark, DEFERRED_HANDLE_MARK, sizeof DEFERRED_HANDLE_MARK) != 0)
        return false;
    struct finding_builder *builder = explanation_begin(explanation);
    if (!builder)
        return true;
    finding_add_cause(builder,
                      "this is a marked handle. Process %u could not export the memory (%s), "
                      "and cudafix deferred that failure until now.",
                      handle.pid, result_name((int)handle.error));
    finding_add_advice(builder,
                       handle.error == CUDA_ERROR_OUT_OF_MEMORY
                           ? "Have that process reserve less device memory (CUDAFIX_HEADROOM)."
                           : "Run as one process, or turn off the program's use of CUDA IPC.");
    json_put_unsigned_member(&builder->evidence, "exporter_pid", handle.pid);
    json_put_unsigned_member(&builder->evidence, "exporter_error", handle.error);
    return true;
}

bool explain_blank_handle(struct explanation *explanation)
{
    static const char zeros[CU_IPC_HANDLE_SIZE];
    if (current_device() < 0 ||
        memcmp(ipc_handle_to_open(explanation->call), zeros, sizeof zeros) != 0)
        return false;
    struct finding_builder *builder = begin(explanation, "zeros");
    if (builder) {
        finding_add_cause(builder, "the handle is all zeros, so it was never filled in.");
        finding_add_advice(builder, "See that the export succeeded in the other process, and that "
                                    "its 64 bytes had arrived before this call.");
    }
    return true;
}

bool explain_open_elsewhere(struct explanation *explanation)
{
    struct ipc_handle known;
    CUcontext current = NULL;
    PROBE(cuCtxGetCurrent, &current);
    if (!find_known(explanation->call, &known) || !known.opened_in || known.opened_in == current)
        return false;
    struct finding_builder *builder = begin(explanation, "other-context");
    if (builder) {
        finding_add_cause(builder, "this process has the handle open already, in another context.");
        finding_add_advice(builder,
                           "Open it once and pass the pointer on, or close it there first.");
    }
    return true;
}

static void describe_possibilities(struct finding_builder *builder)
{
    const char *platform = platform_is_wsl() ? "WSL2" : platform_is_jetson() ? "Jetson" : NULL;
    if (builder->call->result == CUDA_ERROR_PEER_ACCESS_UNSUPPORTED) {
        finding_add_cause(builder, "the memory is on another GPU, which GPU %d cannot reach.",
                          call_device(builder->call));
        finding_add_advice(builder,
                           "Open it on the exporter's GPU, or turn off the program's use of "
                           "CUDA IPC between GPUs. See nvidia-smi topo -p2p r.");
        return;
    }
    finding_add_cause(builder, "the driver did not accept the handle%s%s.", platform ? ", on " : "",
                      platform ? platform : "");
    if (platform)
        finding_add_advice(builder,
                           "%s If it fails for every handle, turn off the program's use of "
                           "CUDA IPC (in PyTorch, send tensors through the CPU). ",
                           platform_is_wsl() ? "WSL2 has CUDA IPC only from Windows driver R510 on."
                                             : "Most Jetsons have no CUDA IPC for memory.");
    finding_add_advice(builder,
                       "Known causes: its maker has ended or freed the memory; its GPU is not "
                       "visible here; it is from another host, or a container without --ipc=host "
                       "and --pid=host; or its 64 bytes were cut short as a string.");
}

bool explain_ipc_open(struct explanation *explanation)
{
    if (current_device() < 0)
        return false;
    struct finding_builder *builder = begin(explanation, "unknown");
    if (builder)
        describe_possibilities(builder);
    return true;
}
