/* Opens a view of a ring without trusting it. */
#include "format/ring.h"

#include "util/io.h"
#include "util/text.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

static bool is_valid_enumeration(const struct schema *schema, struct enumeration values)
{
    return (uint32_t)values.first + values.count <= schema->enumerator_count;
}

/* Names go into JSON unescaped, so they must be identifiers, or those joined by dots. */
static bool is_valid_schema(const struct schema *schema)
{
    if (schema->names_size == 0 || schema->names[schema->names_size - 1] != '\0' ||
        schema->function_count == 0 || !is_valid_enumeration(schema, schema->results))
        return false;
    for (uint32_t i = 0; i < schema->names_size; i++) {
        char c = schema->names[i];
        if (c && c != '_' && c != '.' && (c < '0' || c > '9') && (c < 'A' || c > 'Z') &&
            (c < 'a' || c > 'z'))
            return false;
    }
    for (uint32_t i = 0; i < schema->enumerator_count; i++)
        if (schema->enumerators[i].name >= schema->names_size)
            return false;
    for (uint32_t i = 0; i < schema->param_count; i++)
        if (schema->params[i].name >= schema->names_size ||
            !is_valid_enumeration(schema, schema->params[i].values))
            return false;
    for (uint32_t i = 0; i < schema->function_count; i++) {
        const struct function_info *info = &schema->functions[i];
        if (info->name >= schema->names_size || info->param_count > MOST_PARAMS ||
            info->kernel_param >= info->param_count || info->trailer_param >= info->param_count ||
            info->paired & 1 || info->paired & info->paired >> 1 ||
            info->paired >> info->param_count ||
            (uint32_t)info->first_param + info->param_count > schema->param_count)
            return false;
    }
    return true;
}

const char *ring_view(struct ring *ring, void *base, size_t size)
{
    struct ring_header *header = base;
    if (size < sizeof *header)
        return "the ring is cut short";
    if (memcmp(header->magic, RING_MAGIC, sizeof RING_MAGIC) != 0)
        return "not a cudafix ring";
    if (header->format > RING_FORMAT)
        return "the ring has a newer format than this release reads; upgrade cudafix";

    void *starts[RING_SECTION_COUNT];
    uint32_t sizes[RING_SECTION_COUNT];
    for (int i = 0; i < RING_SECTION_COUNT; i++) {
        uint64_t offset = header->sections[i].offset;
        uint64_t length = header->sections[i].size;
        if (offset % sizeof(ring_word) != 0 || length > UINT32_MAX)
            return "the ring's table of sections is damaged";
        if (offset > size || length > size - offset)
            return "the ring is cut short";
        starts[i] = (char *)base + offset;
        sizes[i] = (uint32_t)length;
    }
    *ring = (struct ring){
        .header = header,
        .schema = {starts[RING_FUNCTIONS], starts[RING_PARAMS], starts[RING_ENUMERATORS],
                   starts[RING_NAMES], sizes[RING_FUNCTIONS] / sizeof(struct function_info),
                   sizes[RING_PARAMS] / sizeof(struct param_info),
                   sizes[RING_ENUMERATORS] / sizeof(struct enumerator), sizes[RING_NAMES],
                   header->results},
        .facts = starts[RING_FACTS],
        .facts_capacity = sizes[RING_FACTS],
        .findings = starts[RING_FINDINGS],
        .finding_capacity = sizes[RING_FINDINGS] / sizeof(struct ring_finding),
        .errors = starts[RING_ERRORS],
        .calls = starts[RING_CALLS],
        .chunks = starts[RING_CHUNKS],
        .chunk_count = sizes[RING_CHUNKS] / sizeof(struct ring_chunk),
        .kernels = starts[RING_KERNELS],
        .kernels_capacity = sizes[RING_KERNELS],
        .libraries = starts[RING_LIBRARIES],
        .library_capacity = sizes[RING_LIBRARIES] / LIBRARY_NAME_SIZE,
        .notes = starts[RING_NOTES],
        .note_capacity = saturating_sub(sizes[RING_NOTES], sizeof(struct ring_notes)) /
                         sizeof(struct ring_note_slot),
        .stacks = sizes[RING_STACKS] < sizeof *ring->stacks ? NULL : starts[RING_STACKS],
        .suspects = sizes[RING_SUSPECTS] < sizeof *ring->suspects ? NULL : starts[RING_SUSPECTS],
        .progress = sizes[RING_PROGRESS] < sizeof *ring->progress ? NULL : starts[RING_PROGRESS],
        .memory = sizes[RING_MEMORY] < sizeof *ring->memory ? NULL : starts[RING_MEMORY],
    };
    if (ring->facts_capacity >= header->facts_length + sizeof *ring->versions &&
        ring->facts_capacity % sizeof(ring_word) == 0) {
        ring->facts_capacity -= sizeof *ring->versions;
        ring->versions = (void *)(ring->facts + ring->facts_capacity);
    }
    size_t table_size = ring->schema.function_count * sizeof(ring_word);
    if (!is_valid_schema(&ring->schema) || sizes[RING_ERRORS] < table_size)
        return "the ring's table of names is damaged";
    ring->used_call_tables = sizes[RING_CALLS] / table_size;
    ring->used_chunks = ring->chunk_count;
    return NULL;
}

uint64_t ring_count_calls(const struct ring *ring, unsigned function)
{
    uint64_t calls = 0;
    for (size_t table = 0; table < ring->used_call_tables; table++)
        calls += atomic_load_explicit(&ring->calls[table * ring->schema.function_count + function],
                                      memory_order_relaxed);
    return calls;
}

uint64_t ring_count_successes(const struct ring *ring, unsigned function)
{
    uint64_t calls = ring_count_calls(ring, function);
    return saturating_sub(calls, ring->errors[function]);
}

uint64_t ring_count_launches(const struct ring *ring)
{
    uint64_t launches = 0;
    for (unsigned function = 0; function < ring->schema.function_count; function++)
        if (ring->schema.functions[function].kernel_param >= 0)
            launches += ring_count_successes(ring, function);
    return launches;
}

const struct ring_kernel *ring_next_kernel(const struct ring *ring, size_t *at)
{
    size_t rest = saturating_sub(least(ring->header->kernels_length, ring->kernels_capacity), *at);
    const struct ring_kernel *kernel = (const void *)(ring->kernels + *at);
    size_t fixed_size = sizeof *kernel + (ring->header->format > 1 ? sizeof(ring_word) : 0);
    if (rest < fixed_size || kernel->name_size > rest - fixed_size ||
        kernel->name_size % sizeof(ring_word) != 0)
        return NULL;
    *at += fixed_size + kernel->name_size;
    return kernel;
}

ring_word *ring_kernel_launches(const struct ring *ring, const struct ring_kernel *kernel)
{
    return ring->header->format > 1 ? (ring_word *)(kernel->name + kernel->name_size) : NULL;
}

/* The writer's lock lasts as long as its mapping, and shows across pid namespaces. Overlay file
 * systems drop it with the descriptor; there the reader is in the same container, and has /proc. */
bool ring_is_live(const char *path, int fd, uint32_t pid)
{
    if (flock(fd, LOCK_SH | LOCK_NB) != 0)
        return true;
    flock(fd, LOCK_UN);

    char buffer[4096];
    struct text maps_path = TEXT_IN(buffer);
    text_put(&maps_path, "/proc/");
    text_put_unsigned(&maps_path, pid);
    text_put(&maps_path, "/maps");
    int maps = io_open(text_string(&maps_path), O_RDONLY);
    if (maps < 0)
        return false;
    bool is_mapped = false;
    size_t held = 0;
    for (ssize_t count;
         !is_mapped && (count = read(maps, buffer + held, sizeof buffer - 1 - held)) > 0;) {
        buffer[held + (size_t)count] = '\0';
        char *line = buffer;
        for (char *end; (end = strchr(line, '\n')); line = end + 1) {
            *end = '\0';
            is_mapped |= strstr(line, " rw-s ") && strstr(line, basename(path));
        }
        held = strlen(line) % (sizeof buffer - 1);
        memmove(buffer, line, held);
    }
    close(maps);
    return is_mapped;
}
