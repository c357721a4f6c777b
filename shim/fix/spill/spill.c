/* Decides whether a request may be spilled, and keeps within the limits. */
#include "fix/spill/spill.h"

#include "config/settings.h"
#include "fix/spill/blocks.h"
#include "fix/spill/physical.h"
#include "fix/spill/pools.h"
#include "fix/spill/repeats.h"
#include "machine/host_memory.h"
#include "machine/libcuda_file.h"
#include "state/call_device.h"
#include "state/contexts.h"
#include "state/findings.h"
#include "state/ledger.h"
#include "state/memory_status.h"
#include "util/lock.h"
#include "util/units.h"

#include <stdlib.h>

/* CU_DEVICE_ATTRIBUTE_MPS_ENABLED, which older headers lack. */
#define MPS_ENABLED ((CUdevice_attribute)133)

#define PAGE (4 * KIB)
#define LEAST_PITCH_ALIGNMENT 512

/* The driver takes memory in steps, and keeps some for itself. */
#define SLACK (64 * MIB)

static const struct spill_refusal first_failure = {
    SPILL_NOT_YET, "first-failure",
    "this was its first failure, after which a framework frees its cache and asks again",
    "If the program does not ask again, add CUDAFIX_FIXES=spill-at-once."};
static const struct spill_refusal own_limit = {SPILL_LIMITED, "setting", "CUDAFIX_SPILL",
                                               "Or raise CUDAFIX_SPILL."};
static const struct spill_refusal own_limit_with_exports = {
    SPILL_LIMITED, "setting", "CUDAFIX_SPILL, which counts exported memory until the process ends,",
    "Or raise CUDAFIX_SPILL."};
static const struct spill_refusal cgroup_limit = {SPILL_LIMITED, "cgroup",
                                                  "the memory cgroup's limit",
                                                  "Or give the container or the job more memory."};
static const struct spill_refusal host_limit = {
    SPILL_LIMITED, "host", "the host's available memory", "Or free memory on the host."};
static const struct spill_refusal other_memory = {
    SPILL_IMPOSSIBLE, "kind",
    "only cuMemAlloc, cuMemAllocPitch, cuMemAllocAsync and cuMemCreate memory can be", ""};
static const struct spill_refusal kernel_memory = {
    SPILL_IMPOSSIBLE, "code", "a kernel's code and stack must be on the card",
    "CUDA_MODULE_LOADING=EAGER loads kernels before the card fills."};
static const struct spill_refusal graph_memory = {SPILL_IMPOSSIBLE, "graph",
                                                  "a graph's own memory must be on the card", ""};
static const struct spill_refusal capped_pool = {
    SPILL_IMPOSSIBLE, "max-size", "its pool has a maxSize, which that could pass", ""};
static const struct spill_refusal other_preload = {
    SPILL_IMPOSSIBLE, "preload",
    "another preloaded library handles this call, and may have a quota", ""};
static const struct spill_refusal other_libcuda = {
    SPILL_IMPOSSIBLE, "layer",
    "libcuda.so.1 has no NVIDIA driver's version, so it may be a layer with a quota", ""};
static const struct spill_refusal mps_limit = {SPILL_IMPOSSIBLE, "mps",
                                               "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT sets a quota", ""};
static const struct spill_refusal mps_client = {
    SPILL_IMPOSSIBLE, "mps", "the GPU is shared through MPS, whose daemon may have set a quota",
    ""};
static const struct spill_refusal card_unread = {
    SPILL_IMPOSSIBLE, "no-context",
    "cudafix found no context on that GPU in which to check that it is full", ""};
static const struct spill_refusal card_has_room = {
    SPILL_IMPOSSIBLE, "not-full", "the card has room, so some other limit refused it", ""};
static const struct spill_refusal driver_refusal = {
    SPILL_IMPOSSIBLE, "driver", "the driver would not pin that much host memory", ""};

static uint64_t round_up(uint64_t size, uint64_t step)
{
    return size > INT64_MAX ? size : (size + step - 1) / step * step;
}

static uint64_t pitch_of(const struct call *call, int device)
{
    int alignment = 0;
    PROBE(cuDeviceGetAttribute, &alignment, CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT, device);
    return round_up(ARG(call, cuMemAllocPitch, WidthInBytes),
                    greatest((unsigned)alignment, LEAST_PITCH_ALIGNMENT));
}

/* Pool memory outlives its context and pinned memory does not, so the primary one is preferred. */
static const struct spill_refusal *read_ordered(const struct call *call,
                                                struct spill_request *request)
{
    CUstreamCaptureStatus status;
    request->stream = args_stream(call->function, call->args);
    if (PROBE(cuStreamIsCapturing, request->stream, &status) != CUDA_SUCCESS ||
        status != CU_STREAM_CAPTURE_STATUS_NONE)
        return &graph_memory;
    PROBE(cuStreamGetCtx, request->stream, &request->context);
    request->context = context_owner(request->context);
    struct spill_pool pool = spill_pools_find(call, request->device);
    CUcontext primary = context_primary(pool.device);
    request->context = primary ? primary : request->context;
    request->device = pool.device;
    request->pool = pool.handle;
    return pool.has_max_size ? &capped_pool : pool.device < 0 ? &other_memory : NULL;
}

/* The first versions of the plain calls have 32-bit addresses. */
static const struct spill_refusal *read_request(const struct call *call,
                                                struct spill_request *request)
{
    if (HAS_ARG(call, any, graph) || HAS_ARG(call, any, executable))
        return &graph_memory;
    if (function_has(call->function, TRAIT_LOADS_CODE | TRAIT_FINDS_KERNEL | TRAIT_LAUNCHES))
        return &kernel_memory;
    if (request->size == 0 || !ARG(call, any, result) ||
        OUTPUT_WIDTH(call, any, result) < sizeof(CUdeviceptr) ||
        function_has(call->function, TRAIT_ARRAY_MEMORY))
        return &other_memory;
    if (call->family == FAMILY_cuMemAllocPitch &&
        __builtin_mul_overflow(pitch_of(call, request->device), ARG(call, cuMemAllocPitch, Height),
                               &request->size))
        request->size = UINT64_MAX;
    request->capacity = round_up(request->size, PAGE);
    if (function_has(call->function, TRAIT_POOL_MEMORY))
        return read_ordered(call, request);
    if (function_has(call->function, TRAIT_PHYSICAL_MEMORY)) {
        const CUmemAllocationProp *props = ARG(call, any, allocation_props);
        return !props || props->allocFlags.usage & CU_MEM_CREATE_USAGE_TILE_POOL ? &other_memory
                                                                                 : NULL;
    }
    PROBE(cuCtxGetCurrent, &request->context);
    request->context = context_owner(request->context);
    return NULL;
}

/* Beside NVIDIA's kernel module, its own library has a version in its name or inside. */
static bool libcuda_may_be_layer(void)
{
    static _Atomic enum { UNEXAMINED, NO_LAYER, LAYER } kind;
    if (kind == UNEXAMINED) {
        struct libcuda_file file = libcuda_examine_briefly(library_path());
        kind = file.module[0] && !file.version[0] ? LAYER : NO_LAYER;
        free(file.path);
    }
    return kind == LAYER;
}

/* A quota that is a preload or a layer also makes the card read as full, so its presence alone must
 * do. An injected failure stands for a full card. */
static const struct spill_refusal *find_quota(const struct call *call,
                                              const struct spill_request *request)
{
    struct card card;
    const char *mps = getenv("CUDA_MPS_PINNED_DEVICE_MEM_LIMIT");
    if (!library_directs[call->function] ||
        (call->is_served_plainly && !library_directs[FN_cuMemAlloc_v2]))
        return &other_preload;
    if (libcuda_may_be_layer())
        return &other_libcuda;
    if (mps && mps[0])
        return &mps_limit;
    int uses_mps = 0;
    PROBE(cuDeviceGetAttribute, &uses_mps, MPS_ENABLED, request->device);
    if (uses_mps)
        return &mps_client;
    bool is_injected =
        call->is_injected || (call->is_served_plainly && inject_covers(FN_cuMemAlloc_v2));
    if (is_injected)
        return NULL;
    if (!card_read(call, &card))
        return &card_unread;
    return saturating_sub(card.free, SLACK) > request->size ? &card_has_room : NULL;
}

/* Returns the tightest limit. */
static const struct spill_refusal *measure_room(uint64_t *room)
{
    uint64_t spilled = ledger_spilled();
    uint64_t exported = spill_physical_count_released_exports();
    uint64_t own = saturating_sub(settings.spill_bytes, spilled + exported);
    uint64_t cgroup = cgroup_memory_room(spilled);
    uint64_t host = host_memory_room();
    *room = least(own, least(cgroup, host));
    if (*room == own)
        return exported ? &own_limit_with_exports : &own_limit;
    return *room == cgroup ? &cgroup_limit : &host_limit;
}

/* With the lock held. An idle block is released only if that is enough, and no other will do. */
static const struct spill_refusal *allocate(struct call *call, const struct spill_request *request)
{
    const struct spill_refusal *limit = NULL;
    uint64_t room = 0;
    CUdeviceptr address = spill_blocks_reuse(request, false);
    if (!address) {
        limit = measure_room(&room);
        address = room < request->capacity ? spill_blocks_reuse(request, true) : 0;
    }
    while (!address && room < request->capacity) {
        call->spill_room = room + spill_blocks_idle_bytes();
        if (call->spill_room < request->capacity || !spill_blocks_release_one())
            return limit;
        limit = measure_room(&room);
    }
    if (function_has(call->function, TRAIT_PHYSICAL_MEMORY))
        return spill_physical_create(call, request->device) == CUDA_SUCCESS ? NULL
                                                                            : &driver_refusal;
    if (!address && spill_blocks_pin(request, &address) != CUDA_SUCCESS)
        return &driver_refusal;
    SET_OUTPUT(call, any, result, address);
    if (call->family == FAMILY_cuMemAllocPitch)
        SET_OUTPUT(call, cuMemAllocPitch, pPitch, pitch_of(call, request->device));
    return NULL;
}

static void report(const struct call *call, const struct spill_request *request)
{
    struct finding_builder builder;
    if (!finding_begin_repair(&builder, FIX_SPILL, call, OUTCOME_REPAIRED))
        return;
    finding_add_cause(&builder, "GPU %d is full, so %s", request->device,
                      describe_size(request->size).text);
    finding_add_place(&builder, " for ", call->stack);
    finding_add_cause(&builder, " is in host memory instead.");
    finding_add_advice(&builder,
                       "This is slow: kernels reach that memory over the bus. More may follow, up "
                       "to %s; 'cudafix report' has the peak.",
                       describe_size(settings.spill_bytes).text);
    json_put_unsigned_member(&builder.evidence, "device", (uint64_t)request->device);
    json_put_unsigned_member(&builder.evidence, "asked", request->size);
    json_put_unsigned_member(&builder.evidence, "limit", settings.spill_bytes);
    finding_store(&builder);
}

/* A request that is over the limit is told so at once: asking again will not help it. */
static const struct spill_refusal *check_turn(const struct call *call,
                                              const struct spill_request *request)
{
    if (request->stream || fix_is_on(FIX_SPILL_AT_ONCE) || repeats_note_failure(call) ||
        request->capacity > settings.spill_bytes)
        return NULL;
    return &first_failure;
}

bool spill_serve(struct call *call)
{
    if (!fix_is_on(FIX_SPILL))
        return false;
    struct address_shortage shortage;
    struct spill_request request = {.function = call->function,
                                    .device = call_resident_device(call),
                                    .size = call_request_size(call)};
    if (request.device < 0 || address_shortage_find(call, &shortage))
        return false;
    struct thread_state saved = own_calls_begin(NULL);
    const struct spill_refusal *refusal = read_request(call, &request);
    refusal = refusal ? refusal : find_quota(call, &request);
    refusal = refusal ? refusal : check_turn(call, &request);
    if (!refusal) {
        lock_take(LOCK_SPILL);
        refusal = allocate(call, &request);
        lock_release(LOCK_SPILL);
    }
    if (!refusal) {
        call_answer(call, FIX_SPILL, CUDA_SUCCESS);
        report(call, &request);
        findings_raise_peak(FIX_SPILL, ledger_spilled());
    }
    own_calls_end(saved);
    call->spill_refusal = refusal;
    return !refusal;
}
