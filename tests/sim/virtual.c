/* Virtual memory management. Two mappings of one allocation share their contents only if it can be
 * exported. */
#include "sim.h"

#include <stdlib.h>
#include <sys/mman.h>

struct physical {
    struct backing backing; /* its device is -1 for the host */
    bool is_shared;         /* it is exportable or imported, and has its contents there */
    unsigned references;    /* handles and mappings */
};

static struct mapping {
    struct memory *memory;
    struct physical *physical;
    bool is_being_unmapped;
    struct mapping *next;
} * mappings;

static struct range {
    uint64_t base;
    uint64_t size;
    struct range *next;
} * ranges;

static struct range *find_range(uint64_t address)
{
    struct range *range = ranges;
    while (range && address - range->base >= range->size)
        range = range->next;
    return range;
}

void find_reserved_range(uint64_t address, uint64_t *base, uint64_t *size)
{
    const struct range *range = find_range(address);
    if (range) {
        *base = range->base;
        *size = range->size;
    }
}

static void drop(struct physical *physical)
{
    if (--physical->references > 0)
        return;
    if (physical->is_shared)
        backing_drop(&physical->backing);
    else if (physical->backing.device >= 0)
        card_give(physical->backing.device, physical->backing.size);
    free(physical);
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr wish,
                             unsigned long long flags)
{
    ENTER();
    REQUIRE(address && size % (2 * MIB) == 0 && (alignment & (alignment - 1)) == 0 && flags == 0);
    void *base =
        mmap((void *)wish, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (base == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *address = (uintptr_t)base;
    struct range *range = malloc(sizeof *range);
    *range = (struct range){*address, size, ranges};
    ranges = range;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size)
{
    ENTER();
    struct range *range = find_range(address);
    REQUIRE(range && range->base == address && range->size == size &&
            munmap((void *)address, size) == 0);
    LL_DELETE(ranges, range);
    free(range);
    return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *properties,
                                       CUmemAllocationGranularity_flags option)
{
    REQUIRE(granularity && properties && option <= CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
    *granularity = 2 * MIB;
    return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *properties, unsigned long long flags)
{
    ENTER();
    REQUIRE(handle && properties && size > 0 && size % (2 * MIB) == 0 && flags == 0);
    bool is_exportable =
        properties->requestedHandleTypes & CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    if (is_exportable && has_profile("no-export"))
        return CUDA_ERROR_NOT_SUPPORTED;
    int device = -1;
    if (properties->location.type == CU_MEM_LOCATION_TYPE_HOST) {
        REQUIRE(!properties->requestedHandleTypes);
    } else if (properties->location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA) {
        REQUIRE(properties->location.id >= 0 && !has_profile("no-numa"));
    } else {
        TRY(check_device(device = properties->location.id));
        if (size > card_free(device))
            pools_release(device, false);
        if (!card_take(device, size))
            return CUDA_ERROR_OUT_OF_MEMORY;
    }
    struct physical *physical = malloc(sizeof *physical);
    *physical = (struct physical){{.size = size, .device = device}, is_exportable, 1};
    if (is_exportable && !backing_create(&physical->backing))
        abort();
    *handle = (uintptr_t)physical;
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    ENTER();
    struct physical *physical = (void *)handle;
    REQUIRE(physical && size == physical->backing.size && offset == 0 && flags == 0 &&
            find_range(address) && find_range(address + size - 1) && !memory_find(address));
    REQUIRE(physical->is_shared ? backing_map(&physical->backing, address)
                                : mprotect((void *)address, size, PROT_READ | PROT_WRITE) == 0);
    struct mapping *mapping = malloc(sizeof *mapping);
    int device = physical->backing.device < 0 ? 0 : physical->backing.device;
    *mapping = (struct mapping){memory_enter(address, size, MAPPED, device, NULL), physical, false,
                                mappings};
    mapping->memory->is_on_host = physical->backing.device < 0;
    mapping->memory->is_usable = false;
    mappings = mapping;
    physical->references++;
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *access,
                        size_t count)
{
    ENTER();
    REQUIRE(size > 0 && access && count == 1);
    TRY(check_device(access->location.id));
    for (uint64_t done = 0; done < size;) {
        struct memory *memory = memory_find(address + done);
        REQUIRE(memory && memory->kind == MAPPED && memory->base == address + done &&
                memory->size <= size - done);
        memory->accessors &= ~(1U << access->location.id);
        if (access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
            memory->accessors |= 1U << access->location.id;
        memory->is_usable = memory->accessors != 0;
        done += memory->size;
    }
    return CUDA_SUCCESS;
}

CUresult cuMemExportToShareableHandle(void *exported, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags)
{
    ENTER();
    const struct physical *physical = (void *)handle;
    REQUIRE(exported && physical && physical->is_shared && !physical->backing.view &&
            type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && flags == 0);
    int fd = backing_export(&physical->backing);
    if (fd < 0)
        return CUDA_ERROR_OPERATING_SYSTEM;
    *(int *)exported = fd;
    return CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *exported,
                                        CUmemAllocationHandleType type)
{
    ENTER();
    REQUIRE(handle && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    struct backing backing;
    if (!backing_import(&backing, (int)(intptr_t)exported))
        return CUDA_ERROR_UNKNOWN;
    if (backing.device >= 0 && check_device(backing.device) != CUDA_SUCCESS) {
        backing_drop(&backing);
        return CUDA_ERROR_INVALID_DEVICE;
    }
    struct physical *physical = malloc(sizeof *physical);
    *physical = (struct physical){backing, true, 1};
    *handle = (uintptr_t)physical;
    return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size)
{
    ENTER();
    const struct memory *first = memory_find(address);
    const struct memory *last = memory_find(address + size - 1);
    REQUIRE((!first || first->base == address) &&
            (!last || last->base + last->size == address + size));
    struct mapping *mapping;
    struct mapping *next;
    if (has_profile("slow-unmap")) {
        LL_FOREACH (mappings, mapping)
            mapping->is_being_unmapped |= mapping->memory->base - address < size;
        sim_pause();
    }
    LL_FOREACH_SAFE (mappings, mapping, next) {
        uint64_t base = mapping->memory->base;
        if (base - address >= size)
            continue;
        memory_destroy(mapping->memory);
        (void)mmap((void *)base, mapping->physical->backing.size, PROT_NONE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
        drop(mapping->physical);
        LL_DELETE(mappings, mapping);
        free(mapping);
    }
    if (has_profile("slow-unmap"))
        sim_pause();
    return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address)
{
    ENTER();
    struct mapping *mapping;
    LL_SEARCH_SCALAR(mappings, mapping, memory, memory_find((uintptr_t)address));
    REQUIRE(handle && mapping);
    /* The real driver gives a handle then, and the process crashes later. */
    if (mapping->is_being_unmapped)
        abort();
    mapping->physical->references++;
    *handle = (uintptr_t)mapping->physical;
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    ENTER();
    REQUIRE(handle);
    drop((void *)handle);
    return CUDA_SUCCESS;
}
