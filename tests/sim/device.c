/* The lock, start-up and devices. */
#include "sim.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static atomic_bool is_started;
static bool is_forked;

CUresult sim_enter(void)
{
    if (pthread_mutex_lock(&lock) != 0) {
        fputs("simulated driver: called from inside a user object's destructor\n", stderr);
        abort();
    }
    return is_started ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

void sim_leave(const CUresult *unused)
{
    (void)unused;
    pthread_mutex_unlock(&lock);
}

void sim_sleep(unsigned microseconds)
{
    pthread_mutex_unlock(&lock);
    usleep(microseconds);
    pthread_mutex_lock(&lock);
}

void sim_pause(void)
{
    sim_sleep(200);
}

bool has_profile(const char *name)
{
    const char *profile = getenv("SIM_PROFILE");
    return profile && strstr(profile, name);
}

static int count_devices(void)
{
    return has_profile("two-devices") ? 2 : 1;
}

CUresult check_device(int device)
{
    return device >= 0 && device < count_devices() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

/* A real reservation, so that the real ulimit -v refuses it. */
bool reserve_addresses(uint64_t size)
{
    return mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) !=
           MAP_FAILED;
}

static void disown_in_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    is_started = false;
    is_forked = true;
}

CUresult cuInit(unsigned flags)
{
    __attribute__((cleanup(sim_leave))) CUresult entered = sim_enter();
    REQUIRE(flags == 0);
    if (entered == CUDA_SUCCESS || is_forked)
        return entered;
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur <= 12) {
        errno = EMFILE;
        return CUDA_ERROR_NO_DEVICE;
    }
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible && visible[0] != '0')
        return CUDA_ERROR_NO_DEVICE;
    if (visible && strcmp(visible, "0,0") == 0)
        return CUDA_ERROR_INVALID_DEVICE;
    void *low = (void *)(MIB * MIB);
    if (has_profile("low-addresses") &&
        mmap(low, MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != low)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (!reserve_addresses(9216 * MIB))
        return CUDA_ERROR_OUT_OF_MEMORY;
    card_open();
    pthread_atfork(NULL, NULL, disown_in_child);
    is_started = true;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
    REQUIRE(version);
    const char *claimed = getenv("SIM_CLAIMS_VERSION");
    *version = claimed ? (int)strtol(claimed, NULL, 10) : SIM_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    ENTER();
    REQUIRE(count);
    *count = count_devices();
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    ENTER();
    TRY(check_device(ordinal));
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device)
{
    ENTER();
    TRY(check_device(device));
    const char *claimed = getenv("SIM_CLAIMS_NAME");
    snprintf(name, (size_t)length, "%s", claimed ? claimed : "Simulated GPU");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    ENTER();
    for (int i = 0; i < 16; i++)
        uuid->bytes[i] = (char)(i < 15 ? 0xf0 + i : device);
    return check_device(device);
}

CUresult cuDeviceGetPCIBusId(char *bus, int length, CUdevice device)
{
    ENTER();
    snprintf(bus, (size_t)length, "0000:%02x:00.0", (unsigned)device);
    return check_device(device);
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device)
{
    ENTER();
    TRY(check_device(device));
    *bytes = CARD_SIZE;
    return CUDA_SUCCESS;
}

CUresult cuDeviceComputeCapability(int *major, int *minor, CUdevice device)
{
    ENTER();
    *major = 9;
    *minor = 0;
    return check_device(device);
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    ENTER();
    TRY(check_device(device));
    REQUIRE(value && attribute > 0 && attribute < (SIM_VERSION < 11020 ? 102 : 148));
    static const int limits[] = {0, 1024, 1024, 1024, 64, INT32_MAX, 65535, 65535, 49152};
    if (attribute <= CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)
        *value = limits[attribute];
    else if (attribute == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
        *value = 232448;
    else if (attribute == CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)
        *value = !has_profile("no-pools");
    else if (attribute == CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)
        *value = !has_profile("no-hints");
    else if ((int)attribute == 133) /* MPS_ENABLED, which older headers lack */
        *value = 0;
    else
        *value = 1;
    return CUDA_SUCCESS;
}
