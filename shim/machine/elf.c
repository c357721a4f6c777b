/* ELF symbol look-up. Built without sanitizers or builtins: see elf_find_next. */
#include "machine/elf.h"

#include "util/fork_guard.h"
#include "util/lock.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>

#define VERSION_HIDDEN 0x8000

bool names_are_equal(const char *a, const char *b)
{
    while (*a && *a == *b) {
        a++;
        b++;
    }
    return *a == *b;
}

uintptr_t elf_value(const struct elf_object *object, int64_t tag)
{
    for (const ElfW(Dyn) *entry = object->dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

const void *elf_table(const struct elf_object *object, int64_t tag)
{
    /* The loader relocates these entries, except where they are read-only, as in the vDSO. */
    uintptr_t value = elf_value(object, tag);
    return (const void *)(value != 0 && value < object->base ? object->base + value : value);
}

bool elf_is_named(const struct elf_object *object, const char *soname)
{
    uintptr_t offset = elf_value(object, DT_SONAME);
    return offset && names_are_equal((const char *)elf_table(object, DT_STRTAB) + offset, soname);
}

bool elf_is_cudafix(const struct elf_object *object)
{
    return elf_is_named(object, "libcudafix.so");
}

static const ElfW(Sym) *
    match_symbol(const struct elf_object *object, uint32_t index, const char *name)
{
    const ElfW(Sym) *symbol = (const ElfW(Sym) *)elf_table(object, DT_SYMTAB) + index;
    if (symbol->st_shndx == SHN_UNDEF ||
        !names_are_equal((const char *)elf_table(object, DT_STRTAB) + symbol->st_name, name))
        return NULL;
    const ElfW(Versym) *versions = elf_table(object, DT_VERSYM);
    if (versions && versions[index] & VERSION_HIDDEN)
        return NULL;
    return symbol;
}

static const ElfW(Sym) *
    find_by_gnu_hash(const struct elf_object *object, const uint32_t *table, const char *name)
{
    uint32_t hash = 5381;
    for (const char *at = name; *at; at++)
        hash = hash * 33 + (unsigned char)*at;
    uint32_t bucket_count = table[0];
    uint32_t first_symbol = table[1];
    const uint32_t *buckets = table + 4 + table[2] * (sizeof(ElfW(Addr)) / sizeof *table);
    const uint32_t *chains = buckets + bucket_count;
    uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0;
    for (bool is_last = index == 0; !is_last; index++) {
        uint32_t link = chains[index - first_symbol];
        const ElfW(Sym) *found =
            (link | 1) == (hash | 1) ? match_symbol(object, index, name) : NULL;
        if (found)
            return found;
        is_last = link & 1;
    }
    return NULL;
}

static const ElfW(Sym) *
    find_by_sysv_hash(const struct elf_object *object, const uint32_t *table, const char *name)
{
    uint32_t hash = 0;
    for (const char *at = name; *at; at++) {
        hash = (hash << 4) + (unsigned char)*at;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    const uint32_t *buckets = table + 2;
    const uint32_t *chains = buckets + table[0];
    for (uint32_t index = table[0] ? buckets[hash % table[0]] : 0; index; index = chains[index]) {
        const ElfW(Sym) *found = match_symbol(object, index, name);
        if (found)
            return found;
    }
    return NULL;
}

static const ElfW(Sym) * find_symbol(const struct elf_object *object, const char *name)
{
    const uint32_t *table = elf_table(object, DT_GNU_HASH);
    if (table)
        return find_by_gnu_hash(object, table, name);
    table = elf_table(object, DT_HASH);
    return table ? find_by_sysv_hash(object, table, name) : NULL;
}

void *elf_find_function(const struct elf_object *object, const char *name)
{
    const ElfW(Sym) *symbol = find_symbol(object, name);
    return symbol && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC
               ? (void *)(object->base + symbol->st_value)
               : NULL;
}

const void *elf_find_variable(const struct elf_object *object, const char *name, size_t *size)
{
    const ElfW(Sym) *symbol = find_symbol(object, name);
    if (!symbol || ELF64_ST_TYPE(symbol->st_info) != STT_OBJECT)
        return NULL;
    *size = symbol->st_size;
    return (const void *)(object->base + symbol->st_value);
}

struct elf_object elf_object_of(const struct link_map *map)
{
    return (struct elf_object){.base = map->l_addr, .dynamic = map->l_ld, .path = map->l_name};
}

bool elf_visit_first(bool (*visit)(const struct elf_object *object, void *data), void *data)
{
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next) {
        struct elf_object object = elf_object_of(map);
        if (visit(&object, data))
            return true;
        if (elf_is_named(&object, "libc.so.6"))
            break;
    }
    return false;
}

/* Needs no lock, since start-up objects never leave and the walk ends among them: libc and libdl
 * are our own dependencies. */
void *elf_find_next(const char *name, bool past_libc)
{
    bool is_after_us = false;
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next) {
        struct elf_object object = elf_object_of(map);
        if (is_after_us && !elf_is_cudafix(&object)) {
            void *found = elf_find_function(&object, name);
            if (found)
                return found;
        }
        if (!past_libc && elf_is_named(&object, "libc.so.6"))
            break;
        is_after_us |= map->l_ld == _DYNAMIC;
    }
    return NULL;
}

void *elf_find_in_libc(const char *name)
{
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next) {
        struct elf_object object = elf_object_of(map);
        bool is_libc = elf_is_named(&object, "libc.so.6") || elf_is_named(&object, "libdl.so.2");
        void *found = is_libc ? elf_find_function(&object, name) : NULL;
        if (found)
            return found;
    }
    return elf_find_next(name, true); /* a bundler may have renamed them */
}

bool elf_holds(const struct elf_object *object, const void *address)
{
    for (size_t i = 0; i < object->segment_count; i++) {
        const ElfW(Phdr) *segment = &object->segments[i];
        if (segment->p_type == PT_LOAD &&
            (uintptr_t)address - (object->base + segment->p_vaddr) < segment->p_memsz)
            return true;
    }
    return false;
}

struct visit {
    bool (*visit)(const struct elf_object *object, void *data);
    void *data;
};

static int visit_one(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    struct elf_object object = {info->dlpi_addr, NULL, info->dlpi_name, info->dlpi_phdr,
                                info->dlpi_phnum};
    for (size_t i = 0; i < object.segment_count; i++)
        if (object.segments[i].p_type == PT_DYNAMIC)
            object.dynamic = (const ElfW(Dyn) *)(object.base + object.segments[i].p_vaddr);
    const struct visit *visit = data;
    return visit->visit(&object, visit->data);
}

bool elf_visit(bool (*visit)(const struct elf_object *object, void *data), void *data)
{
    lock_check_loader();
    fork_guard_enter();
    int result = dl_iterate_phdr(visit_one, &(struct visit){visit, data});
    fork_guard_leave();
    return result != 0;
}

struct holder_search {
    const void *address;
    struct elf_object *holder;
};

static bool keep_if_holder(const struct elf_object *object, void *data)
{
    struct holder_search *search = data;
    *search->holder = *object;
    return elf_holds(object, search->address);
}

/* struct dl_find_object of glibc 2.35, which older headers lack. */
struct found_object {
    uint64_t flags;
    void *start;
    void *end;
    struct link_map *map;
    uint64_t rest[12];
};

static bool find_finder(const struct elf_object *object, void *finder)
{
    *(void **)finder = elf_find_function(object, "_dl_find_object");
    return *(void **)finder != NULL;
}

/* START is where the object's mapping begins, which for a program with gaps is just one segment's.
 */
static void find_segments(struct elf_object *object, const ElfW(Ehdr) * start)
{
    if (object->dynamic == _r_debug.r_map->l_ld) {
        object->segments = (const void *)getauxval(AT_PHDR);
        object->segment_count = getauxval(AT_PHNUM);
    } else if (memcmp(start->e_ident, ELFMAG, SELFMAG) == 0 &&
               start->e_phoff + start->e_phnum * sizeof(ElfW(Phdr)) <= 4 * KIB) {
        object->segments = (const void *)((const char *)start + start->e_phoff);
        object->segment_count = start->e_phnum;
    }
}

bool elf_find_holder(const void *address, struct elf_object *holder)
{
    static _Atomic(void *) cache;
    void *finder = cache;
    if (!finder && !elf_visit_first(find_finder, &finder))
        return elf_visit(keep_if_holder, &(struct holder_search){address, holder});
    cache = finder;
    struct found_object found;
    if (((int (*)(const void *, struct found_object *))finder)(address, &found) != 0)
        return false;
    *holder = elf_object_of(found.map);
    find_segments(holder, found.start);
    return true;
}

const uint8_t *elf_find_build_id(const struct elf_object *object, size_t *size)
{
    for (size_t i = 0; i < object->segment_count; i++) {
        const ElfW(Phdr) *segment = &object->segments[i];
        const char *notes = (const char *)(object->base + segment->p_vaddr);
        if (segment->p_type != PT_NOTE || !elf_holds(object, notes))
            continue;
        size_t mask = segment->p_align == 8 ? 7 : 3;
        for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= segment->p_filesz;) {
            const ElfW(Nhdr) *note = (const void *)(notes + at);
            size_t contents = (at + sizeof *note + note->n_namesz + mask) & ~mask;
            *size = note->n_descsz;
            if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof "GNU" &&
                contents + *size <= segment->p_filesz && memcmp(note + 1, "GNU", sizeof "GNU") == 0)
                return (const uint8_t *)notes + contents;
            at = (contents + *size + mask) & ~mask;
        }
    }
    return NULL;
}

void elf_name_holder(const void *address, char *name, size_t size)
{
    struct elf_object object;
    const char *path = NULL;
    if (elf_find_holder(address, &object))
        path = object.path[0] ? object.path : (const char *)getauxval(AT_EXECFN);
    snprintf(name, size, "%s", path ? basename(path) : "");
}
