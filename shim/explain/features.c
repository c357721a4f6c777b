/* no-pools, no-vmm, no-managed-memory, host-register and host-memory-handle: the device lacks what
 * the program uses. */
#include "config/settings.h"
#include "explain/cause.h"
#include "machine/platform.h"
#include "state/call_device.h"
#include "util/units.h"

struct feature {
    CUdevice_attribute attribute;
    const char *name;
    int is_claimed; /* the attribute's value */
};

/* Programs try a kind of handle or of location, and take 801 for an answer. So a refusal counts
 * only if the device denies the whole feature, or if the call has no such choice. */
static bool is_missing(struct feature *feature, const struct call *call)
{
    if (call->is_answered)
        return false;
    int device = call_device(call);
    PROBE(cuDeviceGetAttribute, &feature->is_claimed, feature->attribute, device < 0 ? 0 : device);
    return !feature->is_claimed || !function_has(call->function, TRAIT_HAS_CHOICES);
}

static void describe(struct finding_builder *builder, const struct feature *feature)
{
    finding_add_cause(builder, "the driver has no %s for this device, %s attribute %d reads %d.",
                      feature->name, feature->is_claimed ? "though" : "and",
                      (int)feature->attribute, feature->is_claimed);
    finding_add_advice(builder, " On a vGPU, the host's administrator can enable unified memory.");
    json_put_unsigned_member(&builder->evidence, "attribute", feature->attribute);
    json_put_unsigned_member(&builder->evidence, "value", (uint64_t)feature->is_claimed);
}

bool explain_no_pools(struct explanation *explanation)
{
    const struct call *call = explanation->call;
    struct feature pools = {.attribute = CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED,
                            .name = "stream-ordered allocator"};
    if (!is_missing(&pools, call))
        return false;
    struct finding_builder *builder = explanation_begin(explanation);
    if (builder) {
        finding_add_advice(builder, "Use the program's other allocator%s.",
                           fix_is_on(FIX_POOL) ? "" : ", or leave the pool fix on");
        describe(builder, &pools);
    }
    return true;
}

bool explain_no_vmm(struct explanation *explanation)
{
    const struct call *call = explanation->call;
    struct feature vmm = {.attribute = CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED,
                          .name = "virtual memory management"};
    if (!is_missing(&vmm, call))
        return false;
    struct finding_builder *builder = explanation_begin(explanation);
    if (builder) {
        finding_add_advice(builder,
                           "Turn off its use (PyTorch: expandable_segments; NCCL: "
                           "NCCL_CUMEM_ENABLE=0).%s",
                           vmm.is_claimed ? " Or try CUDAFIX_FIXES=hide-vmm." : "");
        describe(builder, &vmm);
    }
    return true;
}

bool explain_no_managed_memory(struct explanation *explanation)
{
    struct finding_builder *builder = explanation_begin(explanation);
    if (!builder)
        return true;
    const struct nvml_reading *reading = device_read_nvml(call_device(explanation->call));
    bool is_virtual = reading && reading->virtualization == VIRTUAL_GPU;
    finding_add_cause(builder, "%s",
                      is_virtual ? "this is a vGPU, and unified memory is off for it, as it is by "
                                   "default."
                      : reading  ? "the driver has no managed memory for this device."
                                 : "the driver has no managed memory for this device. A vGPU has "
                                   "none by default.");
    finding_add_advice(builder, "Turn off the program's use of managed memory.%s",
                       is_virtual || !reading
                           ? " Or have the host's administrator set enable_uvm=1 for this vGPU."
                           : "");
    json_put_unsigned_member(&builder->evidence, "is_vgpu", is_virtual);
    return true;
}

bool explain_host_register(struct explanation *explanation)
{
    struct finding_builder *builder = explanation_begin(explanation);
    if (!builder)
        return true;
    finding_add_cause(builder, "the driver would not pin %s of the program's own memory%s.",
                      describe_size(ARG(explanation->call, any, size)).text,
                      platform_is_jetson() ? ", on Jetson, where older models never do" : "");
    finding_add_advice(
        builder,
        "Known causes: it is a file's mapping, is read-only, or is not all mapped; it is pinned "
        "already; or it is in a /dev/shm that is too small (docker run --shm-size). Copy it into "
        "memory from cudaHostAlloc, or turn off the program's pinning.");
    return true;
}

bool explain_host_memory_handle(struct explanation *explanation)
{
    const struct call *call = explanation->call;
    if (!ARG(call, any, allocation_props) || call_device(call) >= 0)
        return false;
    struct finding_builder *builder = explanation_begin(explanation);
    if (builder) {
        finding_add_cause(builder, "the driver would not make %s of host memory by that call.",
                          describe_size(ARG(call, any, size)).text);
        finding_add_advice(
            builder,
            "Known causes: a container without NUMA calls (docker run --cap-add SYS_NICE), a "
            "virtual machine, "
            "or a NUMA node with too little memory. For NCCL, set NCCL_CUMEM_HOST_ENABLE=0.");
    }
    return true;
}
