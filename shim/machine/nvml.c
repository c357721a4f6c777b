/* Calls NVML by name, in the oldest forms, which every driver from 418 on has. */
#include "machine/nvml.h"

#include "driver/call.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

/* Every function here takes at most three pointers. Returns whether it succeeded. */
static bool ask(void *library, const char *name, void *first, void *second, void *third)
{
    int (*function)(void *, void *, void *) = (int (*)(void *, void *, void *))dlsym(library, name);
    return function && function(first, second, third) == 0;
}

static int compare_users(const void *left, const void *right)
{
    const struct card_user *a = left;
    const struct card_user *b = right;
    return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

static void read_device(void *library, void *handle, struct nvml_reading *reading)
{
    uint64_t total_free_used[3];
    if (ask(library, "nvmlDeviceGetMemoryInfo", handle, total_free_used, NULL)) {
        reading->total = total_free_used[0];
        reading->free = total_free_used[1];
    }
    ask(library, "nvmlDeviceGetComputeMode", handle, &reading->compute_mode, NULL);
    ask(library, "nvmlDeviceGetVirtualizationMode", handle, &reading->virtualization, NULL);
    unsigned count = MOST_CARD_USERS;
    if (ask(library, "nvmlDeviceGetComputeRunningProcesses", handle, &count, reading->users))
        reading->user_count = count;
    for (unsigned i = 0; i < reading->user_count; i++)
        if (reading->users[i].bytes == UINT64_MAX)
            reading->users[i].bytes = 0;
    qsort(reading->users, reading->user_count, sizeof *reading->users, compare_users);
}

/* By bus address, since NVML ignores CUDA_VISIBLE_DEVICES and has an order of its own. */
bool nvml_read(int device, struct nvml_reading *reading)
{
    *reading = (struct nvml_reading){0};
    static atomic_flag has_read = ATOMIC_FLAG_INIT;
    char bus[32];
    if (PROBE(cuDeviceGetPCIBusId, bus, sizeof bus, device) != CUDA_SUCCESS ||
        atomic_flag_test_and_set(&has_read))
        return false;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    bool is_known = false;
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (library && ask(library, "nvmlInit_v2", NULL, NULL, NULL)) {
        void *handle;
        is_known = ask(library, "nvmlDeviceGetHandleByPciBusId_v2", bus, &handle, NULL);
        if (is_known)
            read_device(library, handle, reading);
        ask(library, "nvmlShutdown", NULL, NULL, NULL);
    }
    if (library)
        dlclose(library);
    dlerror();
    pthread_setcancelstate(cancel_state, NULL);
    return is_known;
}
