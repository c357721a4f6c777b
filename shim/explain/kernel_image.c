/* no-kernel-image and bad-image: device code that cannot run here. */
#include "api/results.h"
#include "explain/cause.h"
#include "machine/elf.h"
#include "machine/gpu_image.h"
#include "state/call_device.h"
#include "state/images.h"

#include <stdio.h>

/* What device code has to suit. */
struct target {
    int driver_cuda;
    int major;
    int minor;
};

static const char *find_path(const struct call *call)
{
    return call->family == FAMILY_cuModuleLoad ? ARG(call, cuModuleLoad, fname)
           : call->family == FAMILY_cuLibraryLoadFromFile
               ? ARG(call, cuLibraryLoadFromFile, fileName)
               : NULL;
}

/* Says whose code it is, and leaves the sentence open. */
static struct target describe_code(struct finding_builder *builder, struct gpu_image *image)
{
    const struct call *call = builder->call;
    struct target target = {0};
    char caller[LIBRARY_NAME_SIZE];
    char holder[LIBRARY_NAME_SIZE] = "";
    char compute[24];
    PROBE(cuDriverGetVersion, &target.driver_cuda);
    PROBE(cuDeviceComputeCapability, &target.major, &target.minor, call_device(call));
    snprintf(compute, sizeof compute, "%d.%d", target.major, target.minor);
    elf_name_holder(call->caller, caller, sizeof caller);
    const char *path = find_path(call);
    const void *address = images_find(call);
    if (path)
        gpu_image_read_file(image, path);
    else
        gpu_image_read_memory(image, address);
    if (address)
        elf_name_holder(address, holder, sizeof holder);
    if (path || (holder[0] && strcmp(holder, caller) != 0))
        finding_add_cause(builder, "the code in %.200s ", path ? basename(path) : holder);
    else if (caller[0] && strncmp(caller, "libffi", strlen("libffi")) != 0)
        finding_add_cause(builder, "the code that %s loads ", caller);
    else
        finding_add_cause(builder, "the code that the program loads ");
    json_put_string_member(&builder->evidence, "compute", compute);
    json_put_unsigned_member(&builder->evidence, "driver_cuda", (uint64_t)target.driver_cuda);
    json_put_string_member(&builder->evidence, "caller", caller);
    if (image->targets[0])
        json_put_string_member(&builder->evidence, "built_for", image->targets);
    return target;
}

static void describe_targets(struct finding_builder *builder, const struct gpu_image *image)
{
    if (image->targets[0])
        finding_add_cause(builder, " It has %s.", image->targets);
}

static void describe_machine(struct finding_builder *builder, struct target target)
{
    finding_add_cause(builder, " This GPU is sm_%d%d, and the driver has CUDA %d.%d.", target.major,
                      target.minor, target.driver_cuda / 1000, target.driver_cuda % 1000 / 10);
}

static void advise_build(struct finding_builder *builder, struct target target)
{
    finding_add_advice(builder,
                       "Install a build for this GPU, or compile with -arch=sm_%d%d. cuobjdump "
                       "--list-elf shows what a binary has.",
                       target.major, target.minor);
}

bool explain_no_binary(struct explanation *explanation)
{
    struct finding_builder *builder = explanation_begin(explanation);
    if (!builder)
        return true;
    struct gpu_image image;
    struct target target = describe_code(builder, &image);
    finding_add_cause(builder, "has nothing for this GPU, whose compute capability is %d.%d.",
                      target.major, target.minor);
    describe_targets(builder, &image);
    advise_build(builder, target);
    return true;
}

/* Libraries look for kernels that may be there for other GPUs only, as NCCL does when it starts.
 * The CUDA runtime makes the same call for a kernel that the program is about to launch, and that
 * has a C++ name. */
bool explain_kernel_probe(struct explanation *explanation)
{
    char caller[LIBRARY_NAME_SIZE];
    const char *name = ARG(explanation->call, any, name);
    elf_name_holder(explanation->call->caller, caller, sizeof caller);
    bool is_for_launch = name && strncmp(name, "_Z", 2) == 0 && !strstr(name, "nccl") &&
                         strncmp(caller, "libnccl", strlen("libnccl")) != 0;
    return !is_for_launch && explain_no_binary(explanation);
}

bool explain_newer_ptx(struct explanation *explanation)
{
    struct finding_builder *builder = explanation_begin(explanation);
    if (!builder)
        return true;
    struct gpu_image image;
    struct target target = describe_code(builder, &image);
    int version = target.driver_cuda;
    finding_add_cause(builder, "is PTX from a toolkit newer than this driver (CUDA %d.%d).",
                      version / 1000, version % 1000 / 10);
    describe_targets(builder, &image);
    finding_add_advice(
        builder,
        "Upgrade the driver, or install a build for CUDA %d.%d or older, or one with "
        "a cubin for this GPU (sm_%d%d).",
        version / 1000, version % 1000 / 10, target.major, target.minor);
    return true;
}

/* False if the image's own header shows no fault. */
static bool describe_damage(struct finding_builder *builder, const struct gpu_image *image)
{
    if (image->kind == IMAGE_HOST_CODE) {
        finding_add_cause(builder, "is not a valid image: it is host code.");
        finding_add_advice(builder, "Give the driver what nvcc -cubin, -fatbin or -ptx makes.");
        return true;
    }
    if (!image->is_cut_short && image->kind != IMAGE_OTHER)
        return false;
    finding_add_cause(builder, "%s",
                      image->is_cut_short
                          ? "is not a valid image: the file is truncated."
                          : "is not a valid image: it starts as no cubin, fatbin or "
                            "PTX does, so it may be corrupt.");
    finding_add_advice(builder, "Build or download it again. If it comes from a kernel cache, such "
                                "as ~/.triton/cache or ~/.cupy/kernel_cache, delete that.");
    return true;
}

bool explain_bad_image(struct explanation *explanation)
{
    CUresult error = explanation->call->result;
    struct finding_builder *builder = explanation_begin(explanation);
    if (!builder)
        return true;
    struct gpu_image image;
    struct target target = describe_code(builder, &image);
    bool is_invalid = error == CUDA_ERROR_INVALID_IMAGE || error == CUDA_ERROR_INVALID_PTX ||
                      error == CUDA_ERROR_INVALID_SOURCE;
    if (is_invalid && describe_damage(builder, &image))
        return true;
    if (is_invalid && target.major > 0 &&
        image.lowest_arch > (unsigned)(target.major * 10 + target.minor)) {
        finding_add_cause(builder, "was built for a newer GPU than this one.");
        advise_build(builder, target);
    } else {
        finding_add_cause(builder, "did not load: ");
        explanation_put_meaning(builder);
    }
    describe_targets(builder, &image);
    describe_machine(builder, target);
    return true;
}
