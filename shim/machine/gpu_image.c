/* Reads headers only. Memory is read through /proc, where a bad address is an error. */
#include "machine/gpu_image.h"

#include "util/io.h"

#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CUDA_MACHINE 190
#define FIRST_ABI_WITH_ARCH_IN_SECOND_BYTE 8
#define FATBIN_MAGIC 0xba55ed50
#define WRAPPER_MAGIC 0x466243b1
#define MOST_ENTRIES 256
#define HEAD_SIZE 2048

/* What nvcc puts in a program, and the runtime passes on. */
struct fatbin_wrapper {
    uint32_t magic;
    uint32_t version;
    uint64_t fatbin;
};

struct fatbin_header {
    uint32_t magic;
    uint16_t version;
    uint16_t header_size;
    uint64_t size;
};

struct fatbin_entry {
    uint16_t kind;
    uint16_t version;
    uint32_t header_size;
    uint64_t size;
    uint64_t unused;
    uint16_t minor;
    uint16_t major;
    uint32_t arch;
    uint64_t name;
    uint64_t flags;
};
enum { FOR_ONE_GPU = 1 << 20, FOR_ONE_FAMILY = 1 << 21 };
enum { ENTRY_PTX = 1, ENTRY_CUBIN = 2 };

struct source {
    int fd;
    uint64_t end; /* of a file, or UINT64_MAX */
};

static bool read_exactly(struct source source, uint64_t offset, void *bytes, size_t size)
{
    return offset <= INT64_MAX && pread(source.fd, bytes, size, (off_t)offset) == (ssize_t)size;
}

static bool has_target(const struct gpu_image *image, const char *target)
{
    const char *end = strstr(image->targets, target);
    end = end ? end + strlen(target) : NULL;
    return end && (*end == ',' || *end == '\0');
}

static void add_target(struct gpu_image *image, const char *target, unsigned arch)
{
    static const char more[] = "and more";
    size_t length = strlen(image->targets);
    bool has_room = length + strlen(target) + sizeof more + 4 < sizeof image->targets;
    if (!has_target(image, target) && !has_target(image, more))
        snprintf(image->targets + length, sizeof image->targets - length, "%s%s",
                 length ? ", " : "", has_room ? target : more);
    if (image->lowest_arch == 0 || arch < image->lowest_arch)
        image->lowest_arch = arch;
}

static void add_cubin(struct gpu_image *image, unsigned arch, const char *suffix)
{
    char target[16];
    snprintf(target, sizeof target, "sm_%u%s", arch, suffix);
    if (arch > 0)
        add_target(image, target, arch);
}

static void read_fatbin(struct gpu_image *image, struct source source, uint64_t start)
{
    struct fatbin_header header;
    if (!read_exactly(source, start, &header, sizeof header) || header.magic != FATBIN_MAGIC)
        return;
    image->kind = IMAGE_FATBIN;
    uint64_t at = start + header.header_size;
    uint64_t end = at + header.size;
    image->is_cut_short = end > source.end;
    struct fatbin_entry entry;
    for (int i = 0;
         i < MOST_ENTRIES && at < end && read_exactly(source, at, &entry, sizeof entry) &&
         entry.header_size >= sizeof entry;
         i++, at += entry.header_size + entry.size) {
        char target[48];
        const char *suffix = entry.flags & FOR_ONE_GPU      ? "a"
                             : entry.flags & FOR_ONE_FAMILY ? "f"
                                                            : "";
        snprintf(target, sizeof target, "PTX %u.%u for compute_%u%s", entry.major, entry.minor,
                 entry.arch, suffix);
        if (entry.kind == ENTRY_CUBIN)
            add_cubin(image, entry.arch, suffix);
        else if (entry.kind == ENTRY_PTX)
            add_target(image, target, entry.arch);
    }
}

static void read_elf(struct gpu_image *image, struct source source, const Elf64_Ehdr *header)
{
    if (header->e_machine != CUDA_MACHINE) {
        bool is_host = header->e_machine == EM_X86_64 || header->e_machine == EM_AARCH64;
        image->kind = is_host ? IMAGE_HOST_CODE : IMAGE_OTHER;
        return;
    }
    image->kind = IMAGE_CUBIN;
    image->is_cut_short =
        header->e_shoff + (uint64_t)header->e_shnum * header->e_shentsize > source.end;
    bool is_newer = header->e_ident[EI_ABIVERSION] >= FIRST_ABI_WITH_ARCH_IN_SECOND_BYTE;
    add_cubin(image, header->e_flags >> (is_newer ? 8 : 0) & 0xff, "");
}

static void read_ptx(struct gpu_image *image, const char *text)
{
    const char *version = strstr(text, ".version");
    const char *target = version ? strstr(version, ".target") : NULL;
    char number[8];
    char arch[8];
    if (!version) {
        /* Comments may go on past what was read. */
        if (text[strspn(text, " \t\r\n")] == '/')
            image->kind = IMAGE_UNREAD;
        return;
    }
    image->kind = IMAGE_PTX;
    if (target && sscanf(version, ".version %7[0-9.]", number) == 1 &&
        sscanf(target, ".target sm_%7[0-9af]", arch) == 1) {
        char both[32];
        snprintf(both, sizeof both, "PTX %s for sm_%s", number, arch);
        add_target(image, both, (unsigned)strtoul(arch, NULL, 10));
    }
}

static void read_image(struct gpu_image *image, struct source source, uint64_t start)
{
    union {
        char text[HEAD_SIZE + 1];
        Elf64_Ehdr elf;
        struct fatbin_wrapper wrapper;
    } *head = calloc(1, sizeof *head);
    ssize_t length = head ? pread(source.fd, head, HEAD_SIZE, (off_t)start) : -1;
    if (length >= 0) {
        image->kind = IMAGE_OTHER;
        image->is_cut_short = length == 0;
        if (memcmp(head->text, ELFMAG, SELFMAG) == 0)
            read_elf(image, source, &head->elf);
        else if (head->wrapper.magic == WRAPPER_MAGIC)
            read_fatbin(image, source, head->wrapper.fatbin);
        else if (head->wrapper.magic == FATBIN_MAGIC)
            read_fatbin(image, source, start);
        else
            read_ptx(image, head->text);
    }
    free(head);
}

void gpu_image_read_memory(struct gpu_image *image, const void *address)
{
    *image = (struct gpu_image){0};
    int fd = address ? io_open("/proc/self/mem", O_RDONLY) : -1;
    if (fd < 0)
        return;
    read_image(image, (struct source){fd, UINT64_MAX}, (uintptr_t)address);
    close(fd);
}

void gpu_image_read_file(struct gpu_image *image, const char *path)
{
    *image = (struct gpu_image){0};
    int fd = path ? io_open(path, O_RDONLY | O_NONBLOCK) : -1;
    if (fd < 0)
        return;
    struct stat status;
    if (io_fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
        read_image(image, (struct source){fd, (uint64_t)status.st_size}, 0);
    close(fd);
}

/* Stops at the first byte that differs, since the driver need not have read four. */
bool gpu_image_is_wrapped(const void *address)
{
    return address && strncmp(address, (const char *)&(uint32_t){WRAPPER_MAGIC}, 4) == 0;
}
