/* The table of capabilities, and the calls that ask about them. */
#include "cli/traces/capabilities.h"

#include "api/cuda_api.h"
#include "api/schema.h"
#include "cli/traces/enum_value.h"
#include "cli/util/json_member.h"

const struct capability capabilities[CAPABILITY_COUNT] = {
    {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, "memory pools"},
    {CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, "virtual memory management"},
    {CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, "managed memory"},
    {CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, "concurrent managed access"},
    {CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, "unified addressing"},
    {CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, "mapped host memory"},
    {CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, "cooperative launch"},
    {CU_DEVICE_ATTRIBUTE_IPC_EVENT_SUPPORTED, "IPC events"},
    {CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, "export to a descriptor"},
};

int call_refused_capability(const json_t *call)
{
    static struct enum_index *_Atomic attributes;
    const json_t *args = json_object_get(call, "args");
    if (!member_is(call, "fn", "cuDeviceGetAttribute") || member_is(call, "fix", "hide-vmm") ||
        !json_is_integer(json_object_get(args, "pi")) ||
        (member_number(args, "pi") != 0 && !member_is(call, "fix", "pool-advertise")))
        return -1;
    int attribute = enum_value_of(
        &attributes, param_table[function_table[FN_cuDeviceGetAttribute].first_param + 1].values,
        json_object_get(args, "attrib"));
    for (int i = 0; i < CAPABILITY_COUNT; i++)
        if (capabilities[i].attribute == attribute)
            return i;
    return -1;
}
