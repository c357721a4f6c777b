/* A toolkit's or conda's file has its whole version in its name: libcublas.so.12.4.5.8. A wheel's
 * has the first number at most, and the rest is in the name of a folder beside its package:
 * nvidia_cublas_cu12-12.4.5.8.dist-info. */
#include "machine/library_versions.h"

#include "util/folder.h"
#include "util/io.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PACKAGES "-packages/"
#define DIST_INFO ".dist-info"
#define MOST_FOUND 48

/* A PLACE is a package's folder, with its slash, or else a library's file, up to its suffix. */
static const struct row {
    char name[16];
    char place[20];
    char wheel[20];
} rows[] = {
    {"torch", "torch/", "torch"},
    {"jaxlib", "jaxlib/", "jaxlib"},
    {"tensorflow", "tensorflow/", "tensorflow"},
    {"cupy", "cupy/", "cupy"},
    {"vllm", "vllm/", "vllm"},
    {"triton", "triton/", "triton"},
    {"numba", "numba/", "numba"},
    {"taichi", "taichi/", "taichi"},
    {"warp", "warp/", "warp_lang"},
    {"pycuda", "pycuda/", "pycuda"},
    {"cuda-bindings", "cuda/bindings/", "cuda_bindings"},
    {"onnxruntime", "onnxruntime/", "onnxruntime"},
    {"tensorrt", "tensorrt_libs/", "tensorrt"},
    {"cudart", "libcudart", "nvidia_cuda_runtime"},
    {"cublas", "libcublas", "nvidia_cublas"},
    {"cudnn", "libcudnn", "nvidia_cudnn"},
    {"nccl", "libnccl", "nvidia_nccl"},
    {"cufft", "libcufft", "nvidia_cufft"},
    {"curand", "libcurand", "nvidia_curand"},
    {"cusolver", "libcusolver", "nvidia_cusolver"},
    {"cusparse", "libcusparse", "nvidia_cusparse"},
    {"nvrtc", "libnvrtc", "nvidia_cuda_nvrtc"},
    {"nvjitlink", "libnvJitLink", "nvidia_nvjitlink"},
    {"nvshmem", "libnvshmem_host", "nvidia_nvshmem"},
    {"nvinfer", "libnvinfer", ""},
    {"ggml-cuda", "libggml-cuda", ""},
};

struct found {
    const struct row *row;
    struct library_version library;
    char *packages; /* the folder that may have its wheel's version, or NULL */
    char wheel_version[sizeof(struct library_version){0}.version];
    bool is_ambiguous;
};

/* On the heap, since the program's stack may be small. */
struct search {
    struct found found[MOST_FOUND];
    size_t count;
    char previous[PATH_MAX];
    char lines[32 * KIB];
};

static const char *skip_prefix(const char *text, const char *prefix)
{
    return text && strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static bool is_package(const struct row *row)
{
    return strchr(row->place, '/');
}

/* A wheel's own copy of a library has a hash in its name: libcudart-9335f6a2.so.12. */
static bool is_of_row(const struct row *row, const char *file, const char *in_packages)
{
    if (is_package(row))
        return skip_prefix(in_packages, row->place);
    const char *rest = skip_prefix(file, row->place);
    if (rest && *rest == '-')
        rest += 1 + strspn(rest + 1, "0123456789abcdef");
    return skip_prefix(rest, ".so");
}

static void add(struct search *search, const struct row *row, const char *path,
                const char *in_packages)
{
    struct found new = {.row = row, .library.name = row->name};
    const char *number =
        is_package(row) ? NULL : skip_prefix(strstr(basename(path), ".so"), ".so.");
    if (number)
        snprintf(new.library.version, sizeof new.library.version, "%.*s",
                 (int)strspn(number, "0123456789."), number);
    for (size_t i = 0; i < search->count; i++)
        if (search->found[i].row == row &&
            strcmp(search->found[i].library.version, new.library.version) == 0)
            return;
    if (search->count == MOST_FOUND)
        return;
    struct stat status;
    if (!is_package(row) && io_stat(AT_FDCWD, path, &status, 0) == 0)
        new.library.bytes = (uint64_t)status.st_size;
    if (is_package(row) || skip_prefix(in_packages, "nvidia/"))
        new.packages = strndup(path, (size_t)(in_packages - path));
    search->found[search->count++] = new;
}

static void take_mapping(struct search *search, const char *line)
{
    const char *path = strchr(line, '/');
    if (!path || !strstr(basename(path), ".so") || strcmp(path, search->previous) == 0)
        return;
    snprintf(search->previous, sizeof search->previous, "%s", path);
    const char *in_packages = NULL;
    for (const char *at = path; (at = skip_prefix(strstr(at, PACKAGES), PACKAGES));)
        in_packages = at;
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++)
        if (is_of_row(row, basename(path), in_packages))
            add(search, row, path, in_packages);
}

static void read_mappings(struct search *search)
{
    int fd = io_open("/proc/self/maps", O_RDONLY);
    if (fd < 0)
        return;
    char *lines = search->lines;
    size_t held = 0;
    for (ssize_t count; (count = read(fd, lines + held, sizeof search->lines - 1 - held)) > 0;) {
        lines[held + (size_t)count] = '\0';
        char *line = lines;
        for (char *end; (end = strchr(line, '\n')); line = end + 1) {
            *end = '\0';
            take_mapping(search, line);
        }
        held = strlen(line);
        memmove(lines, line, held);
    }
    close(fd);
}

/* Each CUDA release has a wheel of its own: cupy_cuda12x, nvidia_nccl_cu13, onnxruntime_gpu. */
static const char *find_wheel_version(const char *entry, const struct row *row)
{
    const char *rest = skip_prefix(entry, row->wheel);
    const char *release = skip_prefix(rest, "_cu");
    if (skip_prefix(release, "da"))
        release += strlen("da");
    if ((release && *release >= '0' && *release <= '9') || skip_prefix(rest, "_gpu-"))
        rest = strchr(rest, '-');
    return skip_prefix(rest, "-");
}

/* Wheels for two releases of CUDA can share a folder, and an upgrade can leave an old name. */
static void take_wheel(struct found *found, const char *entry)
{
    const char *start = find_wheel_version(entry, found->row);
    const char *known = found->library.version;
    size_t major = strcspn(known, ".");
    if (!start || (major > 0 && (strncmp(start, known, major) != 0 || start[major] != '.')))
        return;
    char version[sizeof found->wheel_version];
    snprintf(version, sizeof version, "%.*s", (int)(strlen(start) - strlen(DIST_INFO)), start);
    found->is_ambiguous |= found->wheel_version[0] && strcmp(found->wheel_version, version) != 0;
    memcpy(found->wheel_version, version, sizeof version);
}

static bool is_in(const struct found *found, const char *packages)
{
    return found->packages && strcmp(found->packages, packages) == 0;
}

/* Lists the folder once, for FIRST and all those after it that are there too. */
static void read_wheels(struct found *first, const struct found *end)
{
    char *packages = first->packages;
    DIR *folder = opendir(packages);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        for (struct found *found = first; found < end && name_ends_with(entry->d_name, DIST_INFO);
             found++)
            if (is_in(found, packages))
                take_wheel(found, entry->d_name);
    if (folder)
        closedir(folder);
    for (struct found *found = first + 1; found < end; found++) {
        if (is_in(found, packages)) {
            free(found->packages);
            found->packages = NULL;
        }
    }
    free(packages);
}

void library_versions_read(void (*take)(const struct library_version *library, void *data),
                           void *data)
{
    struct search *search = calloc(1, sizeof *search);
    if (!search)
        return;
    read_mappings(search);
    const struct found *end = search->found + search->count;
    for (struct found *found = search->found; found < end; found++) {
        struct library_version *library = &found->library;
        if (found->packages)
            read_wheels(found, end);
        if (found->wheel_version[0] && !found->is_ambiguous)
            memcpy(library->version, found->wheel_version, sizeof library->version);
        if (strchr(library->version, '.'))
            library->bytes = 0;
        take(library, data);
    }
    free(search);
}

/* The size of all libraries' code. */
uint64_t library_versions_stamp(void)
{
    const size_t size = 16 * KIB; /* a user's groups come first */
    char *status = malloc(size);
    if (!status)
        return 0;
    io_read_start("/proc/self/status", status, size);
    const char *figure = skip_prefix(strstr(status, "\nVmLib:"), "\nVmLib:");
    uint64_t stamp = figure ? strtoull(figure, NULL, 10) : 0;
    free(status);
    return stamp;
}
