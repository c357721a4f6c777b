/* IPC handles. Exporting moves an allocation's contents into a file that a peer maps through /proc.
 */
#include "sim.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define HANDLE_MAGIC UINT64_C(0x73696d2d69706321)

struct handle {
    uint64_t magic;
    uint64_t size;
    int pid;
    int fd;
};

/* Only the latest handle is known to be open. */
static struct handle latest_handle;
static CUdeviceptr latest_opened;

/* glibc 2.17 has no memfd_create. */
int create_memory_file(void)
{
    return (int)syscall(SYS_memfd_create, "simulated device memory", 1 /* MFD_CLOEXEC */);
}

static bool map_file(const struct memory *memory, int fd)
{
    return mmap((void *)memory->base, memory->size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                fd, 0) != MAP_FAILED;
}

/* Only pages that were ever touched, since a program may export most of a card. */
static bool save_contents(const struct memory *memory, int fd)
{
    size_t page_size = (size_t)getpagesize();
    unsigned char touched[4096];
    for (uint64_t start = 0; start < memory->size; start += sizeof touched * page_size) {
        uint64_t length = memory->size - start;
        length = length < sizeof touched * page_size ? length : sizeof touched * page_size;
        if (mincore((void *)(memory->base + start), length, touched) != 0)
            return false;
        for (uint64_t at = start; at < start + length; at += page_size)
            if (touched[(at - start) / page_size] & 1 &&
                pwrite(fd, (void *)(memory->base + at), page_size, (off_t)at) < 0)
                return false;
    }
    return true;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *exported, CUdeviceptr address)
{
    ENTER();
    struct memory *memory = memory_find(address);
    REQUIRE(exported && memory);
    if (memory->kind != PLAIN)
        return FAIL(CUDA_ERROR_INVALID_VALUE,
                    "Only memory from a malloc API function has a handle");
    if (!memory->shared_fd) {
        int fd = create_memory_file();
        if (fd < 0 || ftruncate(fd, (off_t)memory->size) != 0 || !save_contents(memory, fd) ||
            !map_file(memory, fd))
            return CUDA_ERROR_OPERATING_SYSTEM;
        memory->shared_fd = fd;
    }
    struct handle handle = {HANDLE_MAGIC, memory->size, getpid(), memory->shared_fd};
    memset(exported, 0, sizeof *exported);
    memcpy(exported, &handle, sizeof handle);
    return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *address, CUipcMemHandle exported, unsigned flags)
{
    ENTER();
    CUcontext context;
    TRY(current_context(&context));
    struct handle handle;
    memcpy(&handle, &exported, sizeof handle);
    REQUIRE(address && flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS && handle.magic == HANDLE_MAGIC);
    if (handle.pid == getpid())
        return CUDA_ERROR_INVALID_CONTEXT;
    const struct memory *opened = memory_find(latest_opened);
    if (opened && opened->kind == IMPORTED && opened->context != context &&
        opened->device == context->device && memcmp(&handle, &latest_handle, sizeof handle) == 0)
        return CUDA_ERROR_INVALID_HANDLE;
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", handle.pid, handle.fd);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    REQUIRE(fd >= 0);
    struct memory *memory = memory_create(handle.size, IMPORTED, context->device, context);
    bool is_mapped = memory && map_file(memory, fd);
    close(fd);
    if (!is_mapped)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *address = latest_opened = memory->base;
    latest_handle = handle;
    return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address)
{
    ENTER();
    struct memory *memory = memory_find(address);
    REQUIRE(memory && memory->kind == IMPORTED);
    memory_destroy(memory);
    return CUDA_SUCCESS;
}

CUresult cuIpcGetEventHandle(CUipcEventHandle *exported, CUevent event)
{
    ENTER();
    REQUIRE(exported && event);
    struct handle handle = {~HANDLE_MAGIC, (uintptr_t)event, getpid(), 0};
    memset(exported, 0, sizeof *exported);
    memcpy(exported, &handle, sizeof handle);
    return CUDA_SUCCESS;
}

/* The event that it gives is a new one, which the exporter's does not signal. */
CUresult cuIpcOpenEventHandle(CUevent *event, CUipcEventHandle exported)
{
    struct handle handle;
    memcpy(&handle, &exported, sizeof handle);
    REQUIRE(handle.magic == ~HANDLE_MAGIC);
    if (handle.pid == getpid())
        return CUDA_ERROR_INVALID_CONTEXT;
    return cuEventCreate(event, CU_EVENT_DISABLE_TIMING);
}
