/* Virtual memory management, with one mapping for each allocation. */
#include "sim.h"

#include <stdlib.h>
#include <sys/mman.h>

struct physical {
    uint64_t size;
    int device;
};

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
    TRY(check_device(properties->location.id));
    if (!card_take(properties->location.id, size))
        return CUDA_ERROR_OUT_OF_MEMORY;
    struct physical *physical = malloc(sizeof *physical);
    *physical = (struct physical){size, properties->location.id};
    *handle = (uintptr_t)physical;
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    ENTER();
    const struct physical *physical = (const void *)handle;
    REQUIRE(physical && size == physical->size && offset == 0 && flags == 0 &&
            !memory_find(address) && mprotect((void *)address, size, PROT_READ | PROT_WRITE) == 0);
    memory_enter(address, size, MAPPED, physical->device, NULL)->is_usable = false;
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *access,
                        size_t count)
{
    ENTER();
    struct memory *memory = memory_find(address);
    REQUIRE(memory && memory->kind == MAPPED && size == memory->size && access && count == 1);
    memory->is_usable = access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    return CUDA_SUCCESS;
}

/* The card gets its memory back when the process ends. */
CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    REQUIRE(handle);
    free((void *)handle);
    return CUDA_SUCCESS;
}
