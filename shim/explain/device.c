/* no-device and device-busy: why the GPU cannot be had. */
#include "explain/cause.h"
#include "explain/device_files.h"
#include "machine/nvml.h"
#include "machine/platform.h"
#include "state/call_device.h"
#include "util/units.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SLURMS_NONE "NoDevFiles"
#define LICENCE_ADVICE "See the licence status in nvidia-smi -q."

/* The driver reads the list up to its first bad item. Whether a UUID is bad, only it knows. */
static bool hides_every_gpu(const char *visible)
{
    struct span rest = {visible, strlen(visible)};
    struct span first;
    uint64_t index;
    span_next(&rest, ',', &first);
    if (!parse_count(first, &index))
        return strncmp(first.start, "GPU-", 4) != 0 && strncmp(first.start, "MIG-", 4) != 0;
    unsigned gpus = platform_count_gpu_nodes();
    return gpus > 0 && index >= gpus;
}

/* 0, or why the driver cannot open its control node or any GPU's, which PATH then names. A job's
 * cgroup leaves other jobs' GPUs in /dev, and denies them. */
static int check_nodes(char path[32])
{
    snprintf(path, 32, CONTROL_NODE);
    int error = device_files_are_used() ? device_file_check(path) : 0;
    if (error != 0 || !device_files_are_used())
        return error;
    int refusal = ENOENT;
    snprintf(path, 32, "/dev/nvidia0 or its like");
    for (int minor = 0; minor < MOST_DEVICES && refusal != 0; minor++) {
        char node[32];
        snprintf(node, sizeof node, "/dev/nvidia%d", minor);
        error = device_file_check(node);
        if (error == 0 || (error != ENOENT && refusal == ENOENT)) {
            refusal = error;
            memcpy(path, node, sizeof node);
        }
    }
    return refusal;
}

static void describe_nodes(struct finding_builder *builder, const char *path, int error)
{
    if (error != ENOENT) {
        device_file_describe_refusal(builder, path, error);
        return;
    }
    bool is_container = platform_is_container();
    finding_add_cause(builder, "this %s has no %s.", is_container ? "container" : "system", path);
    finding_add_advice(builder, is_container
                                    ? "Start it with a GPU: docker run --gpus all, podman run "
                                      "--device nvidia.com/gpu=all, or apptainer --nv."
                                    : "See whether nvidia-smi finds a GPU and the kernel module; "
                                      "in a pod or a job, ask for a GPU.");
}

static void describe_list(struct finding_builder *builder, const char *visible, const char *fault)
{
    finding_add_cause(builder, "CUDA_VISIBLE_DEVICES is \"%.200s\", which %s.", visible, fault);
    if (strcmp(visible, SLURMS_NONE) == 0)
        finding_add_advice(
            builder,
            "Slurm sets that in a job that has no GPU. Ask for one, with --gres=gpu:1 or --gpus.");
    else
        finding_add_advice(builder,
                           "Unless that is meant, unset it, or list each GPU once, counting "
                           "from 0 among those that this job or container has.");
}

static void put_no_device(struct text *evidence, const char *cause)
{
    json_put_string_member(evidence, "cause", cause);
    json_put_unsigned_member(evidence, "gpu_nodes", platform_count_gpu_nodes());
}

static bool explain_hidden_gpus(struct explanation *explanation, const char *visible)
{
    struct finding_builder *builder = explanation_begin(explanation);
    if (builder) {
        describe_list(builder, visible, "hides every GPU");
        put_no_device(&builder->evidence, "hidden");
    }
    return true;
}

/* The usual ways to keep a process on the CPU. */
bool explain_gpus_hidden_on_purpose(struct explanation *explanation)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    return visible &&
           (visible[0] == '\0' || strcmp(visible, "-1") == 0 ||
            strcmp(visible, SLURMS_NONE) == 0) &&
           explain_hidden_gpus(explanation, visible);
}

bool explain_no_device(struct explanation *explanation)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible && hides_every_gpu(visible))
        return explain_hidden_gpus(explanation, visible);
    char path[32];
    int error = check_nodes(path);
    struct finding_builder *builder = error ? explanation_begin(explanation) : NULL;
    if (builder) {
        describe_nodes(builder, path, error);
        put_no_device(&builder->evidence, "no-nodes");
    }
    return error != 0;
}

bool explain_no_mig_instance(struct explanation *explanation)
{
    if (explanation_count_again(explanation))
        return true;
    struct gpu_counts gpus = nvml_count_gpus();
    if (gpus.in_mig_mode == 0)
        return false;
    struct finding_builder *builder = explanation_begin(explanation);
    if (builder) {
        finding_add_cause(builder,
                          "MIG is on, on %u of %u GPUs, and there is no instance that this process "
                          "may use.",
                          gpus.in_mig_mode, gpus.all);
        finding_add_advice(builder,
                           "nvidia-smi -L lists the instances, which a reboot removes. Root makes "
                           "one with nvidia-smi mig -cgi PROFILE -C, or turns MIG off with "
                           "nvidia-smi -mig 0.");
        put_no_device(&builder->evidence, "mig");
    }
    return true;
}

bool explain_refused_device_list(struct explanation *explanation)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (!visible)
        return false;
    struct finding_builder *builder = explanation_begin(explanation);
    if (builder) {
        describe_list(builder, visible, "the driver refuses");
        put_no_device(&builder->evidence, "hidden");
    }
    return true;
}

/* All zeros where NVML cannot tell. */
static const struct nvml_reading *read_mode(struct text *evidence, int device)
{
    static const struct nvml_reading nothing;
    const struct nvml_reading *reading = device_read_nvml(device);
    if (!reading)
        return &nothing;
    json_put_unsigned_member(evidence, "compute_mode", (uint64_t)reading->compute_mode);
    return reading;
}

bool explain_device_busy(struct explanation *explanation)
{
    const struct call *call = explanation->call;
    struct finding_builder *builder = explanation_begin(explanation);
    if (!builder)
        return true;
    const struct nvml_reading *reading = read_mode(&builder->evidence, call_device(call));
    if (reading->compute_mode == COMPUTE_EXCLUSIVE) {
        finding_add_cause(builder, "the GPU is in exclusive mode, and has %u process%s on it.",
                          reading->compute_count, reading->compute_count == 1 ? "" : "es");
        finding_add_advice(builder,
                           "Give each process a GPU of its own, share through MPS, or have root "
                           "run nvidia-smi -c DEFAULT.");
    } else if (reading->compute_mode == COMPUTE_PROHIBITED) {
        finding_add_cause(builder, "the GPU's compute mode prohibits contexts.");
        finding_add_advice(builder, "Use another GPU, or have root run nvidia-smi -c DEFAULT.");
    } else if (reading->virtualization == VIRTUAL_GPU) {
        finding_add_cause(builder, "this is a vGPU, which answers so without a licence.");
        finding_add_advice(builder, LICENCE_ADVICE);
    } else {
        finding_add_cause(builder,
                          "the GPU takes no new context, and cudafix has no evidence of why.");
        finding_add_advice(builder,
                           "Known causes: exclusive mode, a vGPU without a licence, a resume from "
                           "suspend, or a GPU that needs a reset. See nvidia-smi -q.");
    }
    return true;
}

bool explain_no_licence(struct explanation *explanation)
{
    const struct call *call = explanation->call;
    struct finding_builder *builder = explanation_begin(explanation);
    if (builder) {
        read_mode(&builder->evidence, call_device(call));
        finding_add_cause(builder, "the device has no licence.");
        finding_add_advice(builder, LICENCE_ADVICE);
    }
    return true;
}
