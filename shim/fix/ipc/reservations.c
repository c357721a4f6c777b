/* An export takes a reference to each mapping's memory, which is given back at its unmap. So the
 * serving thread never goes by an address that the program may be mapping anew, and calls only
 * cuMemExportToShareableHandle, which needs no context. */
#include "fix/ipc/reservations.h"

#include "fix/ipc/lock_file.h"
#include "state/contexts.h"
#include "state/ledger.h"
#include "util/hash.h"
#include "util/io.h"
#include "util/lock.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#define LONGEST_EXIT_DELAY_MS 1000

struct mapping {
    struct extent extent;
    uint64_t made_at;
    CUmemGenericAllocationHandle retained; /* 0 until it is exported */
    enum vmm_reason obstacle;
    bool has_fabric;
};

struct reservation {
    CUdeviceptr base;
    uint64_t size;
    uint64_t made_at;
    uint64_t version;
    uint64_t first_export; /* the version then; 0 before it */
    uint64_t last_export;
    uint32_t id; /* 0 until it has a token */
    uint8_t token[TOKEN_SIZE];
    bool has_missed_mapping;
    bool has_left_out_mapping; /* of its last export, since it was being unmapped */
    size_t obstacle_count;
    size_t count;
    size_t capacity;
    struct mapping *mappings; /* by offset */
    struct reservation *prev, *next;
};

/* What an unmap took away from peers. */
struct loss {
    uint64_t bytes;
    pid_t peer;
};

static struct reservation *reservations;
static uint32_t last_id;
static atomic_bool is_exiting;
static atomic_bool is_exporting;

/* Once the driver has unmapped or freed a range, another thread may get it before we are told. So a
 * call removes only what was made before it began, by this count of additions. */
static _Atomic uint64_t additions;
static THREAD_LOCAL uint64_t additions_at_entry;

/* The unmaps that are under way. If the driver is asked for a reference to memory that it is
 * unmapping, it may give one that is no longer good, and the process crashes. */
static struct unmap {
    const struct call *call;
    CUdeviceptr address;
    uint64_t size;
    struct unmap *next;
} * unmaps;
static THREAD_LOCAL struct unmap own_unmap;

static struct reservation *find_reservation(CUdeviceptr address)
{
    struct reservation *reservation = reservations;
    while (reservation && address - reservation->base >= reservation->size)
        reservation = reservation->next;
    return reservation;
}

static uint64_t end_of(const struct mapping *mapping)
{
    return mapping->extent.offset + mapping->extent.size;
}

/* The index of the first mapping that ends after OFFSET. */
static size_t find_index(const struct reservation *reservation, uint64_t offset)
{
    size_t low = 0;
    for (size_t high = reservation->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (end_of(&reservation->mappings[middle]) <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* For the reservation's start this is its first mapping, wherever that is. */
static const struct mapping *find_mapping(const struct reservation *reservation,
                                          CUdeviceptr address)
{
    if (!reservation)
        return NULL;
    uint64_t offset = address - reservation->base;
    size_t index = find_index(reservation, offset);
    return index < reservation->count &&
                   (offset == 0 || reservation->mappings[index].extent.offset <= offset)
               ? &reservation->mappings[index]
               : NULL;
}

static void release(struct reservation *reservation, const struct mapping *mapping,
                    struct loss *loss)
{
    reservation->obstacle_count -= mapping->obstacle != VMM_OK;
    if (!mapping->retained)
        return;
    struct thread_state saved = own_calls_begin(NULL);
    PROBE(cuMemRelease, mapping->retained);
    if (lock_file_find_peer(reservation->id, (uint32_t)mapping->extent.serial, &loss->peer))
        loss->bytes += mapping->extent.size;
    own_calls_end(saved);
}

/* Those that touch the range from START to END, and were made by MADE_BY. */
static void remove_mappings(struct reservation *reservation, CUdeviceptr start, CUdeviceptr end,
                            uint64_t made_by, struct loss *loss)
{
    struct mapping *mappings = reservation->mappings;
    size_t kept = find_index(reservation, saturating_sub(start, reservation->base));
    size_t next = kept;
    for (; next < reservation->count && reservation->base + mappings[next].extent.offset < end;
         next++) {
        if (mappings[next].made_at > made_by)
            mappings[kept++] = mappings[next];
        else
            release(reservation, &mappings[next], loss);
    }
    if (kept == next)
        return;
    memmove(&mappings[kept], &mappings[next], (reservation->count - next) * sizeof *mappings);
    reservation->count -= next - kept;
    reservation->version++;
}

static void remove_range(CUdeviceptr start, CUdeviceptr end, uint64_t made_by, bool frees,
                         struct loss *loss)
{
    struct reservation *reservation;
    struct reservation *next;
    DL_FOREACH_SAFE (reservations, reservation, next) {
        if (reservation->base >= end || reservation->base + reservation->size <= start ||
            reservation->made_at > made_by)
            continue;
        if (!frees) {
            remove_mappings(reservation, start, end, made_by, loss);
            continue;
        }
        remove_mappings(reservation, 0, UINT64_MAX, UINT64_MAX, loss);
        DL_DELETE(reservations, reservation);
        free(reservation->mappings);
        free(reservation);
    }
}

static void add_reservation(CUdeviceptr base, uint64_t size, struct loss *loss)
{
    remove_range(base, base + size, UINT64_MAX, true, loss);
    struct reservation *reservation = malloc(sizeof *reservation);
    if (!reservation)
        return;
    *reservation = (struct reservation){.base = base, .size = size, .made_at = ++additions};
    DL_PREPEND(reservations, reservation);
}

static struct mapping judge_mapping(const struct call *call)
{
    struct allocation memory;
    unsigned types;
    if (!ledger_find_physical(HANDLE_KEY(ARG(call, any, handle)), &memory, &types) ||
        memory.device < 0 || ARG(call, cuMemMap, offset) != 0)
        return (struct mapping){.obstacle = VMM_FOREIGN};
    if (memory.kind == MEMORY_SPILLED)
        return (struct mapping){.obstacle = VMM_SPILLED};
    return (struct mapping){
        .obstacle = types & CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR ? VMM_OK : VMM_NOT_EXPORTABLE,
        .has_fabric = types & CU_MEM_HANDLE_TYPE_FABRIC};
}

static bool make_room(struct reservation *reservation)
{
    if (reservation->count < reservation->capacity)
        return true;
    size_t capacity = 2 * reservation->capacity + 1;
    struct mapping *mappings = realloc(reservation->mappings, capacity * sizeof *mappings);
    if (!mappings)
        return false;
    reservation->mappings = mappings;
    reservation->capacity = capacity;
    return true;
}

static void add_mapping(CUdeviceptr address, uint64_t size, struct mapping mapping,
                        struct loss *loss)
{
    struct reservation *reservation = find_reservation(address);
    if (!reservation)
        return;
    remove_mappings(reservation, address, address + size, UINT64_MAX, loss);
    mapping.extent = (struct extent){address - reservation->base, size, ++reservation->version};
    mapping.made_at = ++additions;
    if (!make_room(reservation)) {
        reservation->has_missed_mapping = true;
        return;
    }
    size_t index = find_index(reservation, mapping.extent.offset);
    memmove(&reservation->mappings[index + 1], &reservation->mappings[index],
            (reservation->count++ - index) * sizeof mapping);
    reservation->mappings[index] = mapping;
    reservation->obstacle_count += mapping.obstacle != VMM_OK;
}

bool reservations_cover(enum function function)
{
    enum family family = function_table[function].family;
    return family == FAMILY_cuMemAddressReserve || family == FAMILY_cuMemAddressFree ||
           function_has(function, TRAIT_MAPS | TRAIT_UNMAPS);
}

void reservations_before(const struct call *call)
{
    additions_at_entry = additions;
    if (!function_has(call->function, TRAIT_UNMAPS) || own_unmap.call)
        return;
    lock_take(LOCK_IPC_OWNER);
    own_unmap = (struct unmap){call, ARG(call, any, address), ARG(call, any, size), unmaps};
    unmaps = &own_unmap;
    lock_release(LOCK_IPC_OWNER);
}

static void note_change(const struct call *call)
{
    CUdeviceptr address = ARG(call, any, address);
    uint64_t size = ARG(call, any, size);
    struct loss loss = {0};
    lock_take(LOCK_IPC_OWNER);
    if (call->family == FAMILY_cuMemAddressReserve)
        add_reservation(OUTPUT(call, any, result), size, &loss);
    else if (call->family == FAMILY_cuMemMap)
        add_mapping(address, size, judge_mapping(call), &loss);
    else
        remove_range(address, address + size, additions_at_entry,
                     call->family == FAMILY_cuMemAddressFree, &loss);
    lock_release(LOCK_IPC_OWNER);
    if (loss.bytes > 0)
        vmm_report_unmapped_while_open(call, loss.peer, loss.bytes);
}

void reservations_after(const struct call *call)
{
    if (call->result == CUDA_SUCCESS)
        note_change(call);
    if (own_unmap.call != call)
        return;
    lock_take(LOCK_IPC_OWNER);
    LL_DELETE(unmaps, &own_unmap);
    own_unmap.call = NULL;
    lock_release(LOCK_IPC_OWNER);
}

/* One mapping stands in the way of all, since a client may add any offset. */
static enum vmm_reason find_obstacle(const struct reservation *reservation)
{
    if (!reservation || reservation->has_missed_mapping || reservation->version > UINT32_MAX ||
        (!reservation->id && last_id == INT32_MAX))
        return VMM_UNTRACKED;
    for (size_t i = 0; i < reservation->count && reservation->obstacle_count > 0; i++)
        if (reservation->mappings[i].obstacle)
            return reservation->mappings[i].obstacle;
    return VMM_OK;
}

bool reservations_describe(CUdeviceptr address, struct shareable *shareable)
{
    lock_take(LOCK_IPC_OWNER);
    const struct reservation *reservation = find_reservation(address);
    const struct mapping *mapping = find_mapping(reservation, address);
    if (mapping)
        *shareable = (struct shareable){
            .obstacle = find_obstacle(reservation),
            .has_fabric = mapping->has_fabric,
            .change_count =
                reservation->first_export ? reservation->version - reservation->first_export : 0};
    lock_release(LOCK_IPC_OWNER);
    return mapping != NULL;
}

static bool is_being_unmapped(CUdeviceptr address)
{
    const struct unmap *unmap = unmaps;
    while (unmap && address - unmap->address >= unmap->size)
        unmap = unmap->next;
    return unmap != NULL;
}

/* A mapping that is being unmapped counts as gone already. */
static CUresult retain_mappings(struct reservation *reservation)
{
    bool has_left_out = false;
    for (size_t i = 0; i < reservation->count; i++) {
        struct mapping *mapping = &reservation->mappings[i];
        CUdeviceptr address = reservation->base + mapping->extent.offset;
        if (mapping->retained || is_being_unmapped(address)) {
            has_left_out |= !mapping->retained;
            continue;
        }
        CUmemGenericAllocationHandle retained;
        CUresult result = DRIVER(cuMemRetainAllocationHandle, &retained, (void *)address);
        if (result != CUDA_SUCCESS)
            return result;
        mapping->retained = retained;
    }
    reservation->has_left_out_mapping = has_left_out;
    return CUDA_SUCCESS;
}

static struct vmm_failure prepare(struct reservation *reservation)
{
    if (!reservation->id && !fill_randomly(reservation->token, TOKEN_SIZE))
        return system_failure(VMM_EXPORT_STEP, "getrandom", errno);
    if (!reservation->id)
        reservation->id = ++last_id;
    bool is_retained =
        reservation->last_export == reservation->version && !reservation->has_left_out_mapping;
    CUresult error = is_retained ? CUDA_SUCCESS : retain_mappings(reservation);
    if (error)
        return driver_failure(VMM_EXPORT_STEP, "cuMemRetainAllocationHandle", error);
    reservation->last_export = reservation->version;
    if (!reservation->first_export)
        reservation->first_export = reservation->version;
    return VMM_FAILURE(VMM_OK);
}

struct vmm_failure reservations_export(CUdeviceptr address, struct vmm_handle *handle)
{
    lock_take(LOCK_IPC_OWNER);
    struct reservation *reservation = find_reservation(address);
    const struct mapping *mapping = find_mapping(reservation, address);
    struct vmm_failure failure =
        mapping ? VMM_FAILURE(find_obstacle(reservation))
                : driver_failure(VMM_EXPORT_STEP, "finding the mapping", CUDA_ERROR_NOT_MAPPED);
    if (mapping && !failure.reason && !(failure = prepare(reservation)).reason) {
        bool is_at_start = address == reservation->base || mapping->extent.offset == 0;
        handle->mapping_count = (uint16_t)reservation->count;
        handle->reservation = reservation->id;
        handle->version = (uint32_t)reservation->version;
        handle->first_serial = is_at_start ? 0 : (uint32_t)mapping->extent.serial;
        memcpy(handle->token, reservation->token, TOKEN_SIZE);
    }
    lock_release(LOCK_IPC_OWNER);
    return failure;
}

static const struct reservation *admit(const struct vmm_handle *handle, struct reply *reply)
{
    const struct reservation *reservation;
    DL_SEARCH_SCALAR(reservations, reservation, id, handle->reservation);
    if (handle->reservation == 0 || handle->reservation > last_id ||
        (reservation && (!is_same_token(handle->token, reservation->token) ||
                         handle->version > reservation->last_export)))
        reply->status = REPLY_WRONG_TOKEN;
    else if (!reservation)
        reply->status = REPLY_FREED;
    return reply->status == REPLY_OK ? reservation : NULL;
}

static uint64_t find_end(const struct reservation *reservation, uint32_t version)
{
    size_t count = reservation->count;
    while (count > 0 && reservation->mappings[count - 1].extent.serial > version)
        count--;
    return count > 0 ? end_of(&reservation->mappings[count - 1]) : 0;
}

/* Returns the descriptor, or -1 and why. */
static int export_memory(CUmemGenericAllocationHandle memory, struct reply *reply)
{
    int fd = -1;
    is_exporting = true;
    if (is_exiting)
        reply->status = REPLY_EXITING;
    else if ((reply->error = DRIVER(cuMemExportToShareableHandle, &fd, memory,
                                    CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0)))
        reply->status = REPLY_EXPORT_FAILED;
    else
        fcntl(fd, F_SETFD, FD_CLOEXEC);
    is_exporting = false;
    return reply->status == REPLY_OK ? fd : -1;
}

/* Adds the next mapping from *FROM on. False when there is none to add. */
static bool add_next(const struct reservation *reservation, uint32_t version, uint64_t *from,
                     struct reply *reply, struct descriptors *descriptors)
{
    size_t index = find_index(reservation, *from);
    while (index < reservation->count && (reservation->mappings[index].extent.serial > version ||
                                          !reservation->mappings[index].retained))
        index++;
    reply->end = greatest(reply->end, find_end(reservation, version));
    reply->reservation_size = reservation->size;
    if (index == reservation->count)
        return false;
    const struct mapping *mapping = &reservation->mappings[index];
    int fd = export_memory(mapping->retained, reply);
    if (fd < 0)
        return false;
    descriptors->fds[descriptors->count++] = fd;
    reply->extents[reply->count++] = mapping->extent;
    *from = end_of(mapping);
    return true;
}

/* An export takes a millisecond, so the program gets a turn at the lock after each. */
void reservations_answer(const struct request *request, struct reply *reply,
                         struct descriptors *descriptors)
{
    uint64_t from = request->from;
    for (bool goes_on = true; goes_on && reply->count < BATCH_SIZE;) {
        lock_take(LOCK_IPC_OWNER);
        const struct reservation *reservation = admit(&request->handle, reply);
        goes_on = reservation && from != ASK_FOR_LOCK_FILE &&
                  add_next(reservation, request->handle.version, &from, reply, descriptors);
        lock_release(LOCK_IPC_OWNER);
    }
    /* Perhaps there were only so many descriptors to spare. If not, the next request fails. */
    if (reply->count > 0)
        reply->status = REPLY_OK;
}

void reservations_stop_answering(void)
{
    is_exiting = true;
    for (int waited = 0; is_exporting && waited < LONGEST_EXIT_DELAY_MS; waited++)
        io_sleep(MILLISECOND, NULL);
}

void reservations_reset_in_child(void)
{
    LIST_ABANDON(reservations);
    last_id = 0;
    unmaps = NULL;
    own_unmap.call = NULL;
    is_exiting = is_exporting = false;
}
