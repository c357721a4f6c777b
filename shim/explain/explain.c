/* The table of rules. Where two could speak, the one with the narrower evidence comes first. */
#include "explain/explain.h"

void explain(const struct call *call)
{
    static bool (*const rules[])(const struct call *) = {
        explain_missing_function,
        explain_driver_library,
        explain_fork,
        explain_kernel_fault,
        explain_no_kernel_image,
        explain_open_files,
        explain_no_device,
        explain_device_busy,
        explain_system_not_ready,
        explain_address_space,
        explain_asan,
        explain_ipc,
        explain_gl,
        explain_missing_feature,
        explain_pinned_memory,
        explain_device_memory,
        explain_unknown,
    };
    /* A polling loop's answer. */
    if (call->result == CUDA_ERROR_NOT_READY)
        return;
    for (size_t i = 0; i < COUNT_OF(rules) && !rules[i](call); i++)
        continue;
}
