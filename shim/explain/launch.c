/* launch-limit: which limit a launch's grid, block or shared memory passes. */
#include "api/results.h"
#include "explain/cause.h"
#include "state/call_device.h"

#include <inttypes.h>

struct shape {
    unsigned grid[3];
    unsigned block[3];
    unsigned shared;
};

/* What was asked for, against what is allowed. */
struct excess {
    enum {
        NO_EXCESS,
        EMPTY,
        GRID_SIDE,
        BLOCK_SIDE,
        THREADS,
        KERNEL_THREADS,
        SHARED,
        KERNEL_SHARED
    } kind;
    char axis;
    uint64_t asked;
    uint64_t most;
};

#define SHAPE_OF(call, family)                                                                     \
    (struct shape)                                                                                 \
    {                                                                                              \
        {ARG(call, family, gridDimX), ARG(call, family, gridDimY), ARG(call, family, gridDimZ)},   \
            {ARG(call, family, blockDimX), ARG(call, family, blockDimY),                           \
             ARG(call, family, blockDimZ)},                                                        \
            ARG(call, family, sharedMemBytes)                                                      \
    }

static bool read_shape(const struct call *call, struct shape *shape)
{
    const CUlaunchConfig *config = ARG(call, any, config);
    if (call->family == FAMILY_cuLaunchKernel)
        *shape = SHAPE_OF(call, cuLaunchKernel);
    else if (call->family == FAMILY_cuLaunchCooperativeKernel)
        *shape = SHAPE_OF(call, cuLaunchCooperativeKernel);
    else if (config)
        *shape = (struct shape){{config->gridDimX, config->gridDimY, config->gridDimZ},
                                {config->blockDimX, config->blockDimY, config->blockDimZ},
                                config->sharedMemBytes};
    else
        return false;
    return true;
}

/* These two give 0 where the driver does not tell. */
static uint64_t device_limit(const struct call *call, int attribute)
{
    int value = 0;
    PROBE(cuDeviceGetAttribute, &value, (CUdevice_attribute)attribute, call_device(call));
    return value > 0 ? (uint64_t)value : 0;
}

/* A launch takes a CUkernel in place of a CUfunction too. */
static uint64_t kernel_attribute(const struct call *call, CUfunction_attribute attribute)
{
    int value = 0;
    CUfunction kernel = ARG(call, any, kernel);
    if (kernel && PROBE(cuFuncGetAttribute, &value, attribute, kernel) != CUDA_SUCCESS)
        PROBE(cuKernelGetAttribute, &value, attribute, (CUkernel)kernel, call_device(call));
    return value > 0 ? (uint64_t)value : 0;
}

static bool passes(struct excess *excess, struct excess candidate)
{
    if (candidate.most > 0 && candidate.asked > candidate.most)
        *excess = candidate;
    return excess->kind != NO_EXCESS;
}

static bool passes_shared_memory(struct excess *excess, const struct call *call, uint64_t dynamic)
{
    uint64_t most =
        greatest(device_limit(call, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
                 device_limit(call, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK));
    uint64_t asked = dynamic + kernel_attribute(call, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
    return passes(excess, (struct excess){SHARED, 0, asked, most});
}

static struct excess find_excess(const struct call *call, const struct shape *shape)
{
    struct excess excess = {0};
    for (int i = 0; i < 3; i++) {
        char axis = "xyz"[i];
        if (shape->grid[i] == 0 || shape->block[i] == 0)
            return (struct excess){.kind = EMPTY};
        if (passes(&excess,
                   (struct excess){GRID_SIDE, axis, shape->grid[i],
                                   device_limit(call, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X + i)}) ||
            passes(&excess,
                   (struct excess){BLOCK_SIDE, axis, shape->block[i],
                                   device_limit(call, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X + i)}))
            return excess;
    }
    uint64_t threads = (uint64_t)shape->block[0] * shape->block[1] * shape->block[2];
    if (!passes(&excess,
                (struct excess){THREADS, 0, threads,
                                device_limit(call, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)}) &&
        !passes(&excess,
                (struct excess){KERNEL_THREADS, 0, threads,
                                kernel_attribute(call, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)}) &&
        !passes_shared_memory(&excess, call, shape->shared))
        passes(&excess,
               (struct excess){
                   KERNEL_SHARED, 0, shape->shared,
                   kernel_attribute(call, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)});
    return excess;
}

static void describe_excess(struct finding_builder *builder, struct excess excess)
{
    static const struct {
        char name[16];
        char asked[48];
        char whose[16];
        char advice[152];
    } kinds[] = {
        [GRID_SIDE] = {"grid", "blocks along the grid's ", "this GPU",
                       "Split the work, as into smaller batches, or put the long side on x. A "
                       "huge figure may be a negative one."},
        [BLOCK_SIDE] = {"block", "threads along the block's ", "this GPU",
                        "Use smaller blocks, and see that the grid and the block are not swapped."},
        [THREADS] = {"threads", "threads in a block", "this GPU",
                     "Use smaller blocks, and see that the grid and the block are not swapped."},
        [KERNEL_THREADS] = {"kernel-threads", "threads in a block", "this kernel",
                            "Its registers or its launch bounds set that. Use smaller blocks, or "
                            "compile it with __launch_bounds__ or -maxrregcount, and without -G."},
        [SHARED] = {"shared", "bytes of shared memory for a block", "this GPU",
                    "The kernel was made for a GPU with more. Use smaller tiles or fewer stages, "
                    "or another back end."},
        [KERNEL_SHARED] =
            {"kernel-shared", "bytes of dynamic shared memory", "this kernel",
             "The GPU itself allows more. Before the launch, and on each GPU, raise the "
             "kernel's cudaFuncAttributeMaxDynamicSharedMemorySize."},
    };
    finding_add_cause(builder, "it asked for %" PRIu64 " %s%.1s, and %s allows %" PRIu64 ".",
                      excess.asked, kinds[excess.kind].asked, &excess.axis,
                      kinds[excess.kind].whose, excess.most);
    if (excess.kind == KERNEL_THREADS)
        finding_add_cause(builder, " Each of its threads takes %" PRIu64 " registers.",
                          kernel_attribute(builder->call, CU_FUNC_ATTRIBUTE_NUM_REGS));
    finding_add_advice(builder, "%s", kinds[excess.kind].advice);
    json_put_string_member(&builder->evidence, "limit", kinds[excess.kind].name);
    json_put_unsigned_member(&builder->evidence, "wanted", excess.asked);
    json_put_unsigned_member(&builder->evidence, "most", excess.most);
}

bool explain_launch_limit(struct explanation *explanation)
{
    const struct call *call = explanation->call;
    struct shape shape;
    if (!read_shape(call, &shape))
        return false;
    struct finding_builder *builder = explanation_begin(explanation);
    if (!builder)
        return true;
    struct excess excess = find_excess(call, &shape);
    if (excess.kind == EMPTY) {
        finding_add_cause(builder, "the launch is empty: no side of its grid or block may be 0.");
        finding_add_advice(builder, "Its input was probably empty, or a division rounded down.");
        json_put_string_member(&builder->evidence, "limit", "empty");
    } else if (excess.kind != NO_EXCESS) {
        describe_excess(builder, excess);
    } else if (call->result == CUDA_ERROR_INVALID_VALUE) {
        finding_add_cause(builder, "the driver refused the launch, which passes none of the limits "
                                   "that cudafix knows.");
        finding_add_advice(builder,
                           "Known causes: arguments that are not the kernel's own, a block "
                           "of another size than the kernel requires, or a launch "
                           "attribute that this GPU lacks.");
    } else {
        explanation_put_meaning(builder);
    }
    finding_add_cause(builder, " The grid is (%u, %u, %u) and the block (%u, %u, %u).",
                      shape.grid[0], shape.grid[1], shape.grid[2], shape.block[0], shape.block[1],
                      shape.block[2]);
    return true;
}

bool explain_shared_memory_limit(struct explanation *explanation)
{
    const struct call *call = explanation->call;
    bool is_function = call->family == FAMILY_cuFuncSetAttribute;
    CUfunction_attribute attribute = is_function ? ARG(call, cuFuncSetAttribute, attrib)
                                                 : ARG(call, cuKernelSetAttribute, attrib);
    int bytes =
        is_function ? ARG(call, cuFuncSetAttribute, value) : ARG(call, cuKernelSetAttribute, val);
    struct excess excess = {0};
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || bytes < 0 ||
        !passes_shared_memory(&excess, call, (uint64_t)bytes))
        return false;
    struct finding_builder *builder = explanation_begin(explanation);
    if (builder)
        describe_excess(builder, excess);
    return true;
}
