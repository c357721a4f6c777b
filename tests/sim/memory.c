/* Allocations, copies, questions about pointers, and hints. */
#include "peers.h"
#include "sim.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* The driver reserves addresses for a large block in steps, and puts later ones in what is left
 * over. The whole range then stays reserved until the last of them is freed. */
#define RESERVATION_STEP (32 * MIB)

struct reservation {
    uint64_t base;
    uint64_t size;
    uint64_t used;
    unsigned users;
    struct reservation *prev, *next;
};

static struct reservation *reservations;
static void *tree;
static struct memory *all;

static int compare_ranges(const void *left, const void *right)
{
    const struct memory *a = left;
    const struct memory *b = right;
    return a->base + a->size <= b->base ? -1 : b->base + b->size <= a->base;
}

static uint64_t charge_of(uint64_t size, enum memory_kind kind)
{
    uint64_t step = size > MIB ? 2 * MIB : 512;
    return kind == PLAIN ? (size + step - 1) / step * step : 0;
}

static void *map_memory(uint64_t address, uint64_t size)
{
    return mmap((void *)address, size, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED : 0), -1, 0);
}

static struct reservation *find_reservation(uint64_t size)
{
    struct reservation *reservation;
    DL_FOREACH (reservations, reservation)
        if (size <= reservation->size - reservation->used)
            return reservation;
    uint64_t rounded = (size + RESERVATION_STEP - 1) / RESERVATION_STEP * RESERVATION_STEP;
    void *base = size > RESERVATION_STEP ? map_memory(0, rounded) : MAP_FAILED;
    if (base == MAP_FAILED)
        return NULL;
    reservation = malloc(sizeof *reservation);
    *reservation = (struct reservation){.base = (uintptr_t)base, .size = rounded};
    DL_APPEND(reservations, reservation);
    return reservation;
}

static void unmap_memory(const struct memory *memory)
{
    struct reservation *reservation = memory->reservation;
    if (!reservation) {
        munmap((void *)memory->base, memory->size);
    } else if (--reservation->users > 0) {
        map_memory(memory->base, memory->size);
    } else {
        munmap((void *)reservation->base, reservation->size);
        DL_DELETE(reservations, reservation);
        free(reservation);
    }
}

struct memory *memory_create(uint64_t size, enum memory_kind kind, int device, CUcontext context)
{
    if (size > 4 * CARD_SIZE)
        return NULL;
    uint64_t charge = charge_of(size, kind);
    if (charge > card_free(device))
        pools_release(device, false);
    if (!card_take(device, charge))
        return NULL;
    struct reservation *reservation = charge > MIB ? find_reservation(charge) : NULL;
    if (reservation) {
        struct memory *memory =
            memory_enter(reservation->base + reservation->used, size, kind, device, context);
        memory->reservation = reservation;
        reservation->used += charge;
        reservation->users++;
        return memory;
    }
    void *base = map_memory(0, size);
    if (base == MAP_FAILED) {
        card_give(device, charge);
        return NULL;
    }
    return memory_enter((uintptr_t)base, size, kind, device, context);
}

struct memory *memory_enter(uint64_t base, uint64_t size, enum memory_kind kind, int device,
                            CUcontext context)
{
    static uint64_t last_id;
    struct memory *memory = malloc(sizeof *memory);
    *memory = (struct memory){.id = ++last_id,
                              .base = base,
                              .size = size,
                              .kind = kind,
                              .device = device,
                              .context = context,
                              .is_on_host = kind == HOST,
                              .is_allocated = true,
                              .is_usable = true};
    tsearch(memory, &tree, compare_ranges);
    DL_APPEND(all, memory);
    return memory;
}

struct memory *memory_find(uint64_t address)
{
    struct memory **found =
        tfind(&(struct memory){.base = address, .size = 1}, &tree, compare_ranges);
    return found ? *found : NULL;
}

void memory_destroy(struct memory *memory)
{
    tdelete(memory, &tree, compare_ranges);
    DL_DELETE(all, memory);
    if (!memory->is_registered && memory->kind != MAPPED)
        unmap_memory(memory);
    card_give(memory->device, charge_of(memory->size, memory->kind));
    if (memory->shared_fd)
        close(memory->shared_fd);
    free(memory);
}

void memory_end_context(CUcontext context)
{
    struct memory *memory;
    struct memory *next;
    DL_FOREACH_SAFE (all, memory, next)
        if (memory->context == context)
            memory_destroy(memory);
}

static bool is_reachable(const struct memory *memory, CUcontext context)
{
    if (memory->kind == MAPPED)
        return memory->accessors >> context->device & 1;
    return memory->device == context->device || memory->is_on_host;
}

/* Only mappings join up. */
void *memory_touch(uint64_t address, uint64_t size, CUcontext context)
{
    const struct memory *memory = memory_find(address);
    while (memory && memory->is_usable &&
           (is_reachable(memory, context) || peer_may_touch(context, memory))) {
        if (address + size <= memory->base + memory->size)
            return (void *)address;
        memory = memory->kind == MAPPED ? memory_find(memory->base + memory->size) : NULL;
    }
    context->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    return NULL;
}

static CUresult allocate(CUdeviceptr *address, uint64_t size, enum memory_kind kind)
{
    ENTER();
    CUcontext context;
    TRY(current_context(&context));
    TRY(check_unsafe_call());
    REQUIRE(address && size > 0);
    if (kind == PLAIN && size > 1024 * MIB && has_profile("quota"))
        return CUDA_ERROR_OUT_OF_MEMORY;
    const struct memory *memory = memory_create(size, kind, context->device, context);
    *address = memory ? memory->base : 0;
    return memory ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size)
{
    return allocate(address, size, PLAIN);
}

CUresult cuMemAllocPitch_v2(CUdeviceptr *address, size_t *pitch, size_t width, size_t height,
                            unsigned element_size)
{
    REQUIRE(pitch && (element_size == 4 || element_size == 8 || element_size == 16));
    size_t padded = (width + 511) / 512 * 512;
    TRY(allocate(address, padded * height, PLAIN));
    *pitch = padded;
    return CUDA_SUCCESS;
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags)
{
    REQUIRE(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST);
    return allocate(address, size, MANAGED);
}

CUresult cuMemAllocHost_v2(void **address, size_t size)
{
    CUdeviceptr base;
    TRY(allocate(&base, size, HOST));
    *address = (void *)base;
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **address, size_t size, unsigned flags)
{
    REQUIRE(flags < 8);
    return cuMemAllocHost_v2(address, size);
}

static CUresult free_memory(CUdeviceptr address, bool is_pinned)
{
    ENTER();
    TRY(check_unsafe_call());
    if (address == 0)
        return CUDA_SUCCESS;
    struct memory *memory = memory_find(address);
    REQUIRE(memory && memory->base == address && memory->is_allocated &&
            (memory->kind == HOST) == is_pinned);
    memory->is_allocated = false;
    if (memory->context)
        context_finish(memory->context);
    pool_note_free(memory);
    if (memory->kind == IN_GRAPH)
        memory->is_usable = false;
    else
        memory_destroy(memory);
    return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr address)
{
    return free_memory(address, false);
}

CUresult cuMemFreeHost(void *address)
{
    return free_memory((uintptr_t)address, true);
}

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes)
{
    ENTER();
    CUcontext context;
    TRY(current_context(&context));
    if (free_bytes)
        *free_bytes = card_free(context->device);
    if (total_bytes)
        *total_bytes = CARD_SIZE;
    return CUDA_SUCCESS;
}

static CUresult copy(void *to, const void *from, uint64_t device_address, size_t size)
{
    ENTER();
    struct stream *legacy;
    TRY(stream_resolve(NULL, &legacy));
    TRY(stream_submit(legacy, (struct op){.kind = OP_WAIT}));
    stream_finish(legacy);
    TRY(legacy->context->fault);
    const struct memory *memory = memory_find(device_address);
    REQUIRE(memory && memory->is_usable && device_address + size <= memory->base + memory->size);
    memcpy(to, from, size);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size)
{
    return copy((void *)to, from, to, size);
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size)
{
    return copy(to, (const void *)from, from, size);
}

static CUresult describe(void *value, CUpointer_attribute attribute, const struct memory *memory,
                         uint64_t address)
{
    uint64_t range_base = memory->base;
    uint64_t range_size = memory->size;
    if (memory->kind == MAPPED)
        find_reserved_range(address, &range_base, &range_size);
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        *(unsigned long long *)value = memory->id;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
        *(unsigned *)value = memory->size && memory->kind == PLAIN;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)value = !memory->size        ? 0
                             : memory->is_on_host ? CU_MEMORYTYPE_HOST
                                                  : CU_MEMORYTYPE_DEVICE;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        *(uint64_t *)value = memory->kind == HOST ? address : 0;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        *(uint64_t *)value = memory->size ? address : 0;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(unsigned *)value = memory->kind == MANAGED;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(CUdeviceptr *)value = range_base;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *(size_t *)value = range_size;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
        *(CUmemoryPool *)value = memory->pool;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(CUcontext *)value = memory->context;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value = memory->device;
        return CUDA_SUCCESS;
    default:
        return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address)
{
    ENTER();
    const struct memory *memory = memory_find(address);
    REQUIRE(memory && value);
    REQUIRE(attribute != CU_POINTER_ATTRIBUTE_HOST_POINTER || memory->kind == HOST);
    return describe(value, attribute, memory, address);
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values,
                                CUdeviceptr address)
{
    ENTER();
    const struct memory *memory = memory_find(address);
    for (unsigned i = 0; i < count; i++)
        TRY(describe(values[i], attributes[i], memory ? memory : &(struct memory){0}, address));
    return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *base, size_t *size, CUdeviceptr address)
{
    ENTER();
    const struct memory *memory = memory_find(address);
    if (!memory)
        return CUDA_ERROR_NOT_FOUND;
    if (base)
        *base = memory->base;
    if (size)
        *size = memory->size;
    return CUDA_SUCCESS;
}

static CUresult hint(CUdeviceptr address, size_t size, CUdevice device)
{
    if (device != CU_DEVICE_CPU)
        TRY(check_device(device));
    if (has_profile("no-hints"))
        return CUDA_ERROR_INVALID_DEVICE;
    const struct memory *memory = memory_find(address);
    REQUIRE(memory && memory->kind == MANAGED && address + size <= memory->base + memory->size);
    return CUDA_SUCCESS;
}

CUresult cuMemPrefetchAsync(CUdeviceptr address, size_t size, CUdevice device, CUstream stream)
{
    ENTER();
    struct stream *resolved;
    TRY(stream_resolve(stream, &resolved));
    return hint(address, size, device);
}

CUresult cuMemAdvise_v2(CUdeviceptr address, size_t size, CUmem_advise advice,
                        CUmemLocation location)
{
    ENTER();
    REQUIRE(advice >= CU_MEM_ADVISE_SET_READ_MOSTLY);
    return hint(address, size,
                location.type == CU_MEM_LOCATION_TYPE_DEVICE ? location.id : CU_DEVICE_CPU);
}
