/* Stream-ordered allocation: whose call it is, and serving it. */
#include "config/settings.h"
#include "fix/pool/calls.h"
#include "fix/pool/captures.h"
#include "fix/pool/graphs.h"
#include "fix/pool/messages.h"
#include "fix/pool/release.h"
#include "fix/retry/retry.h"
#include "state/memory_status.h"

struct allocation_call {
    struct stream_info info;
    struct request request;
    CUdeviceptr address;
};

/* NULL for cuMemAllocAsync, which uses the device's current pool. */
static CUmemoryPool named_pool(const struct call *call)
{
    return ARG(call, any, pool);
}

/* On success returns with LOCK_POOL and the stream held. */
static inline CUresult begin(const struct call *call, struct allocation_call *own)
{
    CUresult result = stream_describe(&own->info, stream_of(call));
    if (result != CUDA_SUCCESS)
        return result;
    own->request = (struct request){.function = call->function,
                                    .size = ARG(call, any, size),
                                    .is_for_graph = own->info.is_capturing};
    lock_take(LOCK_POOL);
    struct stream_state *stream;
    result = stream_hold(&own->info, &stream);
    own->request.stream = stream;
    if (result != CUDA_SUCCESS)
        lock_release(LOCK_POOL);
    return result;
}

static void end(struct allocation_call *own)
{
    stream_drop(own->request.stream);
    lock_release(LOCK_POOL);
}

static struct pool *find_pool(const struct call *call, int device)
{
    return HAS_ARG(call, any, pool) ? pool_find(named_pool(call)) : pool_current(device);
}

static CUresult attempt_locked(struct allocation_call *own)
{
    struct block *block;
    captures_collect();
    CUresult result = own->info.is_capturing ? graph_allocate(&own->info, &own->request, &block)
                                             : block_policy_allocate(&own->request, &block);
    if (result == CUDA_SUCCESS)
        own->address = block->address;
    return result;
}

/* What retry_attempt repeats. */
static CUresult attempt(struct call *call, void *own)
{
    (void)call;
    lock_take(LOCK_POOL);
    CUresult result = attempt_locked(own);
    lock_release(LOCK_POOL);
    return result;
}

/* With the lock held. MAY_WAIT also allows giving idle blocks back. */
static CUresult serve(struct call *call, struct allocation_call *own, struct pool *pool,
                      bool may_wait)
{
    CUdeviceptr *output = ARG(call, any, result);
    if (!output)
        return CUDA_ERROR_INVALID_VALUE;
    call->has_stand_in_pool = true;
    call->stand_in_device = pool->device;
    own->request.pool = pool;
    own->address = 0;
    pool->users++;
    CUresult result = own->request.size == 0 ? CUDA_SUCCESS : attempt_locked(own);
    if (UNLIKELY(result == CUDA_ERROR_OUT_OF_MEMORY) && may_wait &&
        !own->request.is_over_max_size) {
        lock_release(LOCK_POOL);
        call->is_served_plainly = true;
        result = retry_attempt(call, result, attempt, own);
        lock_take(LOCK_POOL);
    }
    pool_drop(pool);
    if (result == CUDA_SUCCESS && !call->is_answered)
        *output = own->address;
    return result;
}

static void answer(struct call *call, CUresult result)
{
    if (UNLIKELY(result == CUDA_ERROR_NOT_SUPPORTED))
        refuse_peer(call, &(struct peer_refusal){.reason = PEER_NO_CONTEXT});
    else if (!call->is_answered)
        call_answer(call, FIX_POOL, result);
}

void allocate_before(struct call *call)
{
    bool is_always = fix_is_on(FIX_POOL_ALWAYS);
    if (!pool_is_active && !is_always)
        return;
    struct allocation_call own;
    CUresult result = begin(call, &own);
    bool is_ours = handle_is_emulated(named_pool(call));
    bool is_first = false;
    if (result == CUDA_SUCCESS) {
        int device = own.request.stream->device;
        is_first = is_always && !devices[device].has_no_pools;
        if (is_first)
            device_mark_without_pools(device);
        struct pool *pool = find_pool(call, device);
        is_ours |= pool && pool->stands_in;
        if (is_ours)
            result = pool ? serve(call, &own, pool, true) : CUDA_ERROR_INVALID_VALUE;
        end(&own);
    }
    if (is_ours)
        answer(call, result);
    if (is_first)
        report_stand_in(call, true);
}

/* Which pool's blocks may serve a call that the driver refused, or NULL. With the lock held. */
static struct pool *choose_stand_in(const struct call *call, int device)
{
    struct pool *pool = find_pool(call, device);
    /* A pool at its maxSize is meant to refuse, and one block is not worth peer access. */
    bool keeps_shortage = pool && (pool->max_size || (pool->peers && !pool->stands_in));
    if (pool && (pool->is_shared || (keeps_shortage && call->result == CUDA_ERROR_OUT_OF_MEMORY)))
        return NULL;
    if (call->result == CUDA_ERROR_OUT_OF_MEMORY || (!pool && HAS_ARG(call, any, pool)))
        return pool;
    if (pool)
        pool_take_over(pool);
    else
        device_mark_without_pools(device);
    return find_pool(call, device);
}

void allocate_on_failure(struct call *call)
{
    CUresult refusal = call->result;
    if (!is_pool_refusal(refusal))
        return;
    struct allocation_call own;
    CUresult result = begin(call, &own);
    if (result != CUDA_SUCCESS) {
        /* The stream's own trouble says more: the runtime makes its context when it gets 201. */
        if (!is_pool_refusal(result))
            call_answer(call, FIX_POOL, result);
        return;
    }
    int device = own.request.stream->device;
    if (refusal == CUDA_ERROR_OUT_OF_MEMORY && !named_pool(call)) {
        lock_release(LOCK_POOL);
        device_lacks_pools(device);
        lock_take(LOCK_POOL);
    }
    struct pool *pool = choose_stand_in(call, device);
    bool is_permanent = pool && pool->stands_in;
    const struct pool *asked = find_pool(call, device);
    bool is_remote = pool && pool->device != device;
    bool is_capped = asked && asked->max_size;
    if (pool) {
        pool_is_active = true;
        /* A working pool that is full gets this one chance, and then the usual wait. */
        result = serve(call, &own, pool, is_permanent);
    }
    end(&own);

    struct card card;
    call->result = refusal;
    if (pool && result == CUDA_SUCCESS) {
        call_answer(call, call->is_answered ? call->fix : FIX_POOL, result);
        report_stand_in(call, is_permanent);
    } else if (is_permanent && (is_capped || (is_remote && result == CUDA_ERROR_NOT_SUPPORTED))) {
        answer(call, result);
    } else if (is_permanent) {
        call->is_answered = true;
        report_no_block(call, result);
    } else if (is_capped && card_read(call, &card) && card.free > ARG(call, any, size)) {
        call->is_answered = true; /* It is the pool's own limit, which no wait will lift. */
    } else {
        retry_call(call);
    }
}
