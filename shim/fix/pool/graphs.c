/* What each capture holds, and what instantiating, launching and destroying do to it. */
#include "fix/pool/graphs.h"

#include "fix/pool/notices.h"
#include "state/activity.h"
#include "state/ledger.h"

#include <stdlib.h>

struct graph_use {
    struct block *block;
    struct hold *hold;
    bool is_temporary;
    uint64_t freed_on; /* of a temporary: the stream that may use the block again, or 0 */
    struct graph_use *prev, *next;
};

/* The blocks of one capture. A graph has several if it was captured into more than once. */
struct hold {
    cuuint64_t capture_id;
    CUgraph graph;    /* NULL once destroyed */
    CUgraphExec exec; /* NULL while there is none */
    bool frees_on_launch;
    atomic_bool is_gone;
    struct graph_use *kept;        /* allocated, and not freed in the graph */
    struct graph_use *temporaries; /* allocated and freed in it */
    struct graph_use *frees;       /* another graph's allocations that it frees */
    struct hold *prev, *next;
};

static struct hold *holds;
static atomic_bool has_holds;
static atomic_bool has_gone_holds;
static THREAD_LOCAL cuuint64_t ending_capture;

/* The driver calls this when the graph, its executable and their launches are all over. It may not
 * call the driver, so it takes no lock that a thread holds while doing so. */
static void note_gone(void *hold)
{
    ((struct hold *)hold)->is_gone = true;
    has_gone_holds = true;
}

static void release_uses(struct graph_use *uses)
{
    struct graph_use *use;
    struct graph_use *next;
    DL_FOREACH_SAFE (uses, use, next) {
        if (use->block->origin == use)
            use->block->origin = NULL;
        block_let_go(use->block);
        free(use);
    }
}

void graphs_collect(void)
{
    if (LIKELY(!has_gone_holds))
        return;
    has_gone_holds = false;
    struct hold *hold;
    struct hold *next;
    DL_FOREACH_SAFE (holds, hold, next) {
        if (!hold->is_gone || hold->exec)
            continue;
        release_uses(hold->kept);
        release_uses(hold->temporaries);
        release_uses(hold->frees);
        DL_DELETE(holds, hold); /* NOLINT: the analyzer loses track of the list */
        free(hold);
    }
}

static CUresult read_capture(CUstream stream, cuuint64_t *id, CUgraph *graph)
{
    CUstreamCaptureStatus status;
    *id = 0;
    return PROBE(cuStreamGetCaptureInfo_v2, stream, &status, id, graph, NULL, NULL);
}

static CUresult open_hold(const struct target *target, struct hold **opened)
{
    cuuint64_t id;
    CUgraph graph;
    CUresult result = read_capture(target->stream, &id, &graph);
    if (result != CUDA_SUCCESS)
        return result;
    struct hold *hold;
    DL_SEARCH_SCALAR(holds, *opened, capture_id, id);
    if (*opened)
        return CUDA_SUCCESS;

    CUuserObject object;
    hold = calloc(1, sizeof *hold);
    result = hold ? DRIVER(cuUserObjectCreate, &object, hold, note_gone, 1,
                           CU_USER_OBJECT_NO_DESTRUCTOR_SYNC)
                  : CUDA_ERROR_OUT_OF_MEMORY;
    if (result != CUDA_SUCCESS) {
        free(hold);
        return result;
    }
    DL_PREPEND(holds, hold);
    has_holds = true;
    result = DRIVER(cuGraphRetainUserObject, graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
    if (result != CUDA_SUCCESS) {
        PROBE(cuUserObjectRelease, object, 1);
        return result;
    }
    hold->capture_id = id;
    hold->graph = graph;
    *opened = hold;
    return CUDA_SUCCESS;
}

/* Within one stream of a capture, what comes later depends on what came before. */
static struct graph_use *find_temporary(const struct hold *hold, const struct target *target,
                                        const struct request *request)
{
    uint64_t largest = supply_largest_fit(request->pool, plain_footprint(request->size));
    struct graph_use *best = NULL;
    struct graph_use *use;
    DL_FOREACH (hold->temporaries, use) {
        const struct block *block = use->block;
        if (use->freed_on == target->key.identity && block->state == BLOCK_RESTING &&
            block->pool == request->pool && block->capacity >= request->size &&
            block->capacity <= largest && (!best || block->capacity < best->block->capacity))
            best = use;
    }
    return best;
}

CUresult graph_allocate(const struct target *target, struct request *request, struct block **block)
{
    struct hold *hold;
    CUresult result = open_hold(target, &hold);
    if (result != CUDA_SUCCESS)
        return result;
    struct graph_use *use = find_temporary(hold, target, request);
    if (use) {
        DL_DELETE(hold->temporaries, use);
        use->is_temporary = false;
        block_set_size(use->block, greatest(use->block->size, request->size));
    } else {
        use = calloc(1, sizeof *use);
        result = use ? supply_block(request, &use->block) : CUDA_ERROR_OUT_OF_MEMORY;
        /* The lock was let go meanwhile, and another thread may have ended the capture. */
        if (result == CUDA_SUCCESS && (result = open_hold(target, &hold)) != CUDA_SUCCESS)
            block_shelve(use->block);
        if (result != CUDA_SUCCESS) {
            free(use);
            return result;
        }
        use->hold = hold;
        use->block->origin = use;
        use->block->hold_count++;
        use->block->is_from_graph = true;
    }
    DL_APPEND(hold->kept, use);
    use->block->state = BLOCK_CAPTURED;
    *block = use->block;
    return CUDA_SUCCESS;
}

CUresult graph_free(const struct target *target, struct block *block)
{
    if (!block->is_from_graph || (block->origin && block->origin->is_temporary))
        return CUDA_ERROR_INVALID_VALUE;
    struct hold *hold;
    CUresult result = open_hold(target, &hold);
    if (result != CUDA_SUCCESS)
        return result;
    struct graph_use *use = block->origin;
    if (use && use->hold == hold) {
        DL_DELETE(hold->kept, use);
        DL_APPEND(hold->temporaries, use);
        use->freed_on = target->key.identity;
        use->is_temporary = true;
        block->state = BLOCK_RESTING;
        return CUDA_SUCCESS;
    }
    use = calloc(1, sizeof *use);
    if (!use)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *use = (struct graph_use){.block = block, .hold = hold};
    block->hold_count++;
    DL_APPEND(hold->frees, use);
    return CUDA_SUCCESS;
}

void graphs_forget_order(uint64_t stream_identity)
{
    struct hold *hold;
    struct graph_use *use;
    DL_FOREACH (holds, hold)
        if (hold->graph && !hold->exec)
            DL_FOREACH (hold->temporaries, use)
                if (use->freed_on == stream_identity)
                    use->freed_on = 0;
}

enum step {
    NO_STEP,
    INSTANTIATE,
    UPDATE,
    LAUNCH,
    DESTROY_EXEC,
    DESTROY,
    COPY,
    REORDER,
    END_CAPTURE
};

/* Where a call names an executable, that is argument 0. */
static const struct {
    uint8_t step;
    uint8_t graph_param;
} steps[FAMILY_COUNT] = {
    [FAMILY_cuGraphInstantiate] = {INSTANTIATE, 1},
    [FAMILY_cuGraphInstantiateWithFlags] = {INSTANTIATE, 1},
    [FAMILY_cuGraphInstantiateWithParams] = {INSTANTIATE, 1},
    [FAMILY_cuGraphExecUpdate] = {UPDATE, 1},
    [FAMILY_cuGraphLaunch] = {LAUNCH, 0},
    [FAMILY_cuGraphExecDestroy] = {DESTROY_EXEC, 0},
    [FAMILY_cuGraphDestroy] = {DESTROY, 0},
    [FAMILY_cuGraphClone] = {COPY, 1},
    [FAMILY_cuGraphAddChildGraphNode] = {COPY, 4},
    [FAMILY_cuGraphAddNode] = {COPY, 0},
    [FAMILY_cuGraphExecChildGraphNodeSetParams] = {COPY, 2},
    [FAMILY_cuGraphRemoveDependencies] = {COPY, 0},
    [FAMILY_cuStreamUpdateCaptureDependencies] = {REORDER, 0},
    [FAMILY_cuStreamEndCapture] = {END_CAPTURE, 0},
};

bool graphs_watch(enum family family)
{
    return steps[family].step != NO_STEP;
}

static CUgraph graph_of(const struct call *call)
{
    if (call->family != FAMILY_cuGraphAddNode)
        return (CUgraph)call->args[steps[call->family].graph_param];
    const CUgraphNodeParams *node =
        (const void *)call->args[function_table[call->function].param_count - 1];
    return node && node->type == CU_GRAPH_NODE_TYPE_GRAPH ? node->graph.graph : NULL;
}

static bool has_unfreed_allocation(const struct hold *hold)
{
    const struct graph_use *use;
    DL_FOREACH (hold->kept, use)
        if (use->block->state == BLOCK_LOST ||
            (use->block->state == BLOCK_LIVE && !hold->frees_on_launch))
            return true;
    return false;
}

/* Destruction is noted first, since afterwards the handle may be another thread's new graph. */
static CUresult begin_step(const struct call *call, struct hold *hold)
{
    CUgraphExec exec = (CUgraphExec)call->args[0];
    bool is_its_exec = hold->exec && hold->exec == exec;
    bool is_its_graph = hold->graph && hold->graph == graph_of(call) && !hold->is_gone;
    switch (steps[call->family].step) {
    case INSTANTIATE:
        return is_its_graph && hold->exec ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
    case UPDATE:
        return is_its_graph && hold->exec && !is_its_exec ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
    case COPY:
        return is_its_graph ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
    case LAUNCH:
        return is_its_exec && has_unfreed_allocation(hold) ? CUDA_ERROR_INVALID_VALUE
                                                           : CUDA_SUCCESS;
    case DESTROY_EXEC:
        if (is_its_exec) {
            hold->exec = NULL;
            has_gone_holds = true;
        }
        return CUDA_SUCCESS;
    case DESTROY:
        hold->graph = is_its_graph ? NULL : hold->graph;
        return CUDA_SUCCESS;
    default:
        return CUDA_SUCCESS;
    }
}

void graphs_before(struct call *call)
{
    if (!has_holds)
        return;
    enum step step = steps[call->family].step;
    if (step == END_CAPTURE)
        read_capture(function_stream(call->function, call->args), &ending_capture, NULL);
    CUresult refusal = CUDA_SUCCESS;
    pthread_mutex_lock(&pool_lock);
    if (step == REORDER)
        graphs_forget_order(stream_identity(function_stream(call->function, call->args)));
    for (struct hold *hold = holds; hold && refusal == CUDA_SUCCESS; hold = hold->next)
        refusal = begin_step(call, hold);
    pthread_mutex_unlock(&pool_lock);

    if (refusal == CUDA_ERROR_NOT_SUPPORTED)
        refuse(call, REFUSAL_GRAPH);
    else if (refusal != CUDA_SUCCESS)
        call_answer(call, FIX_POOL, refusal);
}

static bool asks_to_free_on_launch(const struct call *call)
{
    cuuint64_t flags = 0;
    if (call->family == FAMILY_cuGraphInstantiateWithFlags)
        flags = call->args[2];
    else if (call->family == FAMILY_cuGraphInstantiateWithParams)
        flags = ((const CUDA_GRAPH_INSTANTIATE_PARAMS *)call->args[2])->flags;
    else if (call->family == FAMILY_cuGraphExecUpdate)
        PROBE(cuGraphExecGetFlags, (CUgraphExec)call->args[0], &flags);
    return flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
}

static void set_states(const struct graph_use *uses, enum block_state state)
{
    for (; uses; uses = uses->next)
        if (uses->block->state != BLOCK_LOST)
            uses->block->state = state;
}

static void end_step(const struct call *call, struct hold *hold)
{
    enum step step = steps[call->family].step;
    CUgraphExec exec = (CUgraphExec)(step == INSTANTIATE ? call_output(call, 0) : call->args[0]);
    if (step == LAUNCH && hold->exec == exec) {
        set_states(hold->kept, BLOCK_LIVE);
        set_states(hold->frees, BLOCK_RESTING);
    } else if ((step == INSTANTIATE || step == UPDATE) && hold->graph == graph_of(call) &&
               !hold->is_gone) {
        hold->exec = exec;
        hold->frees_on_launch = asks_to_free_on_launch(call);
    } else if (step == UPDATE && hold->exec == exec) {
        hold->exec = NULL;
        has_gone_holds = true;
    }
}

void graphs_after(struct call *call)
{
    if (!has_holds)
        return;
    /* The driver destroys the graph of a capture that fails. */
    bool is_ruined = steps[call->family].step == END_CAPTURE &&
                     call->result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    pthread_mutex_lock(&pool_lock);
    for (struct hold *hold = holds; hold; hold = hold->next) {
        if (call->result == CUDA_SUCCESS)
            end_step(call, hold);
        else if (is_ruined && hold->capture_id == ending_capture)
            hold->graph = NULL;
    }
    pthread_mutex_unlock(&pool_lock);
}

void graphs_reset_in_child(void)
{
    holds = NULL;
    has_holds = has_gone_holds = false;
}
