/* The little of NVML that the shim uses, built as libnvidia-ml.so.1. It reads SIM_CARD, and has the
 * profiles exclusive and vgpu. */
#include "../sim.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NOT_FOUND 6
#define GET_ANY_LOCK 36 /* F_OFD_GETLK, which sees our own too; glibc 2.17 has no name for it */

struct user {
    unsigned pid;
    uint64_t bytes;
};

int nvmlInit_v2(void);
int nvmlShutdown(void);
int nvmlDeviceGetHandleByPciBusId_v2(const char *bus, uintptr_t *device);
int nvmlDeviceGetComputeMode(uintptr_t device, int *mode);
int nvmlDeviceGetVirtualizationMode(uintptr_t device, int *mode);
int nvmlDeviceGetComputeRunningProcesses(uintptr_t device, unsigned *count, struct user *users);
int nvmlDeviceGetMemoryInfo(uintptr_t device, uint64_t *total_free_used);

static bool is_in_profile(const char *name)
{
    const char *profile = getenv("SIM_PROFILE");
    return profile && strstr(profile, name);
}

int nvmlInit_v2(void)
{
    return getenv("SIM_CARD") && !is_in_profile("no-nvml") ? 0 : NOT_FOUND;
}

int nvmlShutdown(void)
{
    return 0;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *bus, uintptr_t *device)
{
    *device = strtoul(bus + strlen("0000:"), NULL, 16);
    return 0;
}

int nvmlDeviceGetComputeMode(uintptr_t device, int *mode)
{
    *mode = device == 0 && is_in_profile("exclusive") ? 3 : 0;
    return 0;
}

int nvmlDeviceGetVirtualizationMode(uintptr_t device, int *mode)
{
    *mode = device == 0 && is_in_profile("vgpu") ? 2 : 0;
    return 0;
}

/* The descriptor stays open: closing any would drop this process's lock on its slot. */
int nvmlDeviceGetComputeRunningProcesses(uintptr_t device, unsigned *count, struct user *users)
{
    uint64_t slots[CARD_SLOTS][SIM_DEVICES];
    const char *card = getenv("SIM_CARD");
    int fd = open(card ? card : "", O_RDONLY | O_CLOEXEC);
    if (pread(fd, slots, sizeof slots, 0) != sizeof slots)
        return NOT_FOUND;
    *count = 0;
    for (int slot = 0; slot < CARD_SLOTS; slot++) {
        struct flock lock = {.l_type = F_WRLCK, .l_start = slot, .l_len = 1};
        if (slots[slot][device] > 0 && fcntl(fd, GET_ANY_LOCK, &lock) == 0 &&
            lock.l_type != F_UNLCK)
            users[(*count)++] = (struct user){(unsigned)lock.l_pid, slots[slot][device]};
    }
    return 0;
}

int nvmlDeviceGetMemoryInfo(uintptr_t device, uint64_t *total_free_used)
{
    struct user users[CARD_SLOTS];
    unsigned count = 0;
    int result = nvmlDeviceGetComputeRunningProcesses(device, &count, users);
    uint64_t used = 0;
    while (count > 0)
        used += users[--count].bytes;
    memcpy(total_free_used, (uint64_t[]){CARD_SIZE, CARD_SIZE - used, used}, 3 * sizeof used);
    return result;
}
