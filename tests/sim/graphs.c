/* Capture, graphs and user objects. A graph is its ops in the order of their capture. */
#include "sim.h"

#include <stdlib.h>

struct CUuserObject_st {
    void *data;
    CUhostFn destroy;
    unsigned references;
};

struct CUgraph_st {
    struct op *ops; /* an OP_RELEASE is a reference to a user object */
    bool has_memory_nodes;
    bool is_moved; /* into a parent, which has its ops */
    unsigned exec_count;
    struct CUgraph_st *older;
};

struct CUgraphExec_st {
    struct op *ops;
    CUgraph source;
    cuuint64_t flags;
};

static struct capture *captures;
static CUgraph newest_graph; /* never freed, since an executable points to its source */
static _Thread_local CUstreamCaptureMode thread_mode;

struct capture *capture_find(uint64_t id)
{
    struct capture *capture;
    LL_SEARCH_SCALAR(captures, capture, id, id);
    return capture;
}

CUresult check_unsafe_call(void)
{
    CUresult result = CUDA_SUCCESS;
    for (struct capture *capture = captures; capture; capture = capture->next) {
        bool forbids = capture->thread == &thread_mode
                           ? capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED
                           : capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                                 thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
        if (forbids && thread_mode != CU_STREAM_CAPTURE_MODE_RELAXED) {
            capture->is_ruined = true;
            result = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
        }
    }
    return result;
}

CUresult check_legacy_use(const struct stream *stream, bool ruins)
{
    for (struct capture *capture = captures; capture; capture = capture->next) {
        if (capture->origin->is_blocking && capture->origin->context->legacy == stream) {
            capture->is_ruined |= ruins;
            return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
        }
    }
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    CUstreamCaptureMode previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

static void append(struct op **ops, struct op op)
{
    struct op *added = malloc(sizeof *added);
    *added = op;
    DL_APPEND(*ops, added);
    if (op.kind == OP_RELEASE)
        op.object->references++;
}

static struct op *copy_ops(const struct op *ops)
{
    struct op *copy = NULL;
    for (; ops; ops = ops->next)
        append(&copy, *ops);
    return copy;
}

static void free_ops(struct op **ops)
{
    struct op *op;
    struct op *next;
    DL_FOREACH_SAFE (*ops, op, next) {
        if (op->kind == OP_RELEASE)
            object_release(op->object);
        free(op);
    }
    *ops = NULL;
}

void graph_add(CUgraph graph, struct op op)
{
    graph->has_memory_nodes |= op.memory != NULL;
    append(&graph->ops, op);
}

static CUgraph create_graph(void)
{
    CUgraph graph = calloc(1, sizeof *graph);
    graph->older = newest_graph;
    return newest_graph = graph;
}

static CUresult begin_capture(CUstream handle, CUstreamCaptureMode mode)
{
    static uint64_t last_id;
    struct stream *stream;
    TRY(stream_resolve(handle, &stream));
    if (stream == stream->context->legacy)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (stream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    stream->capture = malloc(sizeof *stream->capture);
    *stream->capture =
        (struct capture){++last_id, create_graph(), mode, stream, &thread_mode, false, captures};
    captures = stream->capture;
    return CUDA_SUCCESS;
}

static CUresult end_capture(CUstream handle, CUgraph *graph)
{
    struct stream *stream;
    TRY(stream_resolve(handle, &stream));
    struct capture *capture = stream->capture;
    if (!capture || capture->origin != stream)
        return CUDA_ERROR_ILLEGAL_STATE;
    streams_leave_capture(capture);
    LL_DELETE(captures, capture);
    *graph = capture->is_ruined ? NULL : capture->graph;
    if (!*graph)
        free_ops(&capture->graph->ops);
    free(capture);
    return *graph ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

static CUresult describe_capture(CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id,
                                 CUgraph *graph)
{
    struct stream *stream;
    TRY(stream_resolve(handle, &stream));
    TRY(check_legacy_use(stream, false));
    const struct capture *capture = stream->capture;
    *status = !capture             ? CU_STREAM_CAPTURE_STATUS_NONE
              : capture->is_ruined ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                   : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    if (*status == CU_STREAM_CAPTURE_STATUS_ACTIVE && id)
        *id = capture->id;
    if (*status == CU_STREAM_CAPTURE_STATUS_ACTIVE && graph)
        *graph = capture->graph;
    return CUDA_SUCCESS;
}

static bool is_freed_later(const struct op *allocation)
{
    for (const struct op *op = allocation->next; op; op = op->next)
        if (op->memory == allocation->memory)
            return true;
    return false;
}

static CUresult launch(CUgraphExec exec, CUstream handle)
{
    struct stream *stream;
    TRY(stream_resolve(handle, &stream));
    for (const struct op *op = exec->ops; op; op = op->next)
        REQUIRE(op->kind != OP_ALLOCATE || !op->memory->is_allocated || is_freed_later(op) ||
                exec->flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH);
    for (const struct op *op = exec->ops; op; op = op->next)
        if (op->kind == OP_ALLOCATE && !graph_memory_map(op->memory))
            return CUDA_ERROR_OUT_OF_MEMORY;
    for (int releases = 0; releases <= 1; releases++) {
        for (const struct op *op = exec->ops; op; op = op->next) {
            if ((op->kind == OP_RELEASE) != releases)
                continue;
            TRY(stream_submit(stream, *op));
            if (op->memory)
                op->memory->is_allocated = op->kind == OP_ALLOCATE;
            if (op->kind == OP_RELEASE)
                op->object->references++;
        }
    }
    return CUDA_SUCCESS;
}

BOTH_FLAVOURS(cuStreamBeginCapture_v2, (CUstream stream, CUstreamCaptureMode mode),
              begin_capture(stream, mode))
BOTH_FLAVOURS(cuStreamEndCapture, (CUstream stream, CUgraph *graph), end_capture(stream, graph))
BOTH_FLAVOURS(cuStreamIsCapturing, (CUstream stream, CUstreamCaptureStatus *status),
              describe_capture(stream, status, NULL, NULL))
BOTH_FLAVOURS(cuStreamGetCaptureInfo_v2,
              (CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
               const CUgraphNode **nodes, size_t *node_count),
              nodes || node_count ? CUDA_ERROR_NOT_SUPPORTED
                                  : describe_capture(stream, status, id, graph))
BOTH_FLAVOURS(cuGraphLaunch, (CUgraphExec exec, CUstream stream), launch(exec, stream))

CUresult cuGraphInstantiateWithFlags(CUgraphExec *exec, CUgraph graph, unsigned long long flags)
{
    ENTER();
    REQUIRE(exec && graph);
    if (graph->is_moved || (graph->has_memory_nodes && graph->exec_count > 0))
        return CUDA_ERROR_NOT_SUPPORTED;
    *exec = malloc(sizeof **exec);
    **exec = (struct CUgraphExec_st){copy_ops(graph->ops), graph, flags};
    graph->exec_count++;
    return CUDA_SUCCESS;
}

CUresult cuGraphExecUpdate_v2(CUgraphExec exec, CUgraph graph, CUgraphExecUpdateResultInfo *info)
{
    ENTER();
    *info = (CUgraphExecUpdateResultInfo){CU_GRAPH_EXEC_UPDATE_SUCCESS, NULL, NULL};
    struct op *replaced = exec->ops;
    exec->ops = copy_ops(graph->ops);
    free_ops(&replaced);
    exec->source->exec_count--;
    exec->source = graph;
    graph->exec_count++;
    return CUDA_SUCCESS;
}

CUresult cuGraphExecGetFlags(CUgraphExec exec, cuuint64_t *flags)
{
    *flags = exec->flags;
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec exec)
{
    ENTER();
    exec->source->exec_count--;
    free_ops(&exec->ops);
    free(exec);
    return CUDA_SUCCESS;
}

CUresult cuGraphClone(CUgraph *clone, CUgraph graph)
{
    ENTER();
    if (graph->has_memory_nodes)
        return CUDA_ERROR_NOT_SUPPORTED;
    *clone = create_graph();
    (*clone)->ops = copy_ops(graph->ops);
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph)
{
    ENTER();
    REQUIRE(graph && !graph->is_moved);
    free_ops(&graph->ops);
    return CUDA_SUCCESS;
}

CUresult cuGraphCreate(CUgraph *graph, unsigned flags)
{
    ENTER();
    REQUIRE(graph && flags == 0);
    *graph = create_graph();
    return CUDA_SUCCESS;
}

/* Only child graphs, which run in the order in which they were added. */
CUresult cuGraphAddNode_v2(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies,
                           const CUgraphEdgeData *edges, size_t count, CUgraphNodeParams *params)
{
    ENTER();
    REQUIRE(node && graph && (dependencies || count == 0) && !edges && params &&
            params->type == CU_GRAPH_NODE_TYPE_GRAPH);
    CUgraph child = params->graph.graph;
    bool moves = false;
#if CUDA_VERSION >= 12090
    moves = params->graph.ownership == CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE;
#endif
    if (child->is_moved || (child->has_memory_nodes && (!moves || child->exec_count > 0)))
        return CUDA_ERROR_NOT_SUPPORTED;
    for (const struct op *op = child->ops; op; op = op->next)
        graph_add(graph, *op);
    if (moves)
        free_ops(&child->ops);
    child->is_moved = moves;
    *node = (CUgraphNode)child;
    return CUDA_SUCCESS;
}

CUresult cuGraphAddChildGraphNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies,
                                  size_t count, CUgraph child)
{
    CUgraphNodeParams params = {.type = CU_GRAPH_NODE_TYPE_GRAPH, .graph.graph = child};
    return cuGraphAddNode_v2(node, graph, dependencies, NULL, count, &params);
}

CUresult cuGraphAddKernelNode_v2(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies,
                                 size_t count, const CUDA_KERNEL_NODE_PARAMS *params)
{
    ENTER();
    REQUIRE(node && graph && (dependencies || count == 0) && params && params->func);
    graph_add(graph, kernel_op(params->func, params->kernelParams));
    *node = (CUgraphNode)graph->ops->prev;
    return CUDA_SUCCESS;
}

void object_release(CUuserObject object)
{
    if (--object->references > 0)
        return;
    object->destroy(object->data);
    free(object);
}

CUresult cuUserObjectCreate(CUuserObject *object, void *data, CUhostFn destroy, unsigned references,
                            unsigned flags)
{
    ENTER();
    REQUIRE(object && destroy && references > 0 && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    *object = malloc(sizeof **object);
    **object = (struct CUuserObject_st){data, destroy, references};
    return CUDA_SUCCESS;
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned count)
{
    ENTER();
    REQUIRE(count == 1);
    object_release(object);
    return CUDA_SUCCESS;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count, unsigned flags)
{
    ENTER();
    REQUIRE(graph && count == 1);
    append(&graph->ops, (struct op){.kind = OP_RELEASE, .object = object});
    object->references -= flags & CU_GRAPH_USER_OBJECT_MOVE;
    return CUDA_SUCCESS;
}
