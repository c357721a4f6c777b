/* The loaded objects and their symbol tables, read directly: dlsym would take the loader's lock and
 * clear a dlerror() that the program has yet to read. */
#pragma once

#include "util/base.h"

#include <link.h>

/* Valid while the object stays loaded. */
struct elf_object {
    uintptr_t base;
    const ElfW(Dyn) * dynamic;
    const char *path;
    const ElfW(Phdr) * segments; /* NULL except from elf_visit and elf_find_holder */
    size_t segment_count;
};

/* MAP may be a handle from dlopen. */
struct elf_object elf_object_of(const struct link_map *map);

/* Calls VISIT for each object in load order, which none can leave meanwhile, until it returns true.
 * VISIT must not call the loader. This takes the loader's lock, which the program may hold, or have
 * forked with: it is no way to serve a driver call. */
bool elf_visit(bool (*visit)(const struct elf_object *object, void *data), void *data);

/* The same for the program, the preloads and the libraries up to libc, without a lock. */
bool elf_visit_first(bool (*visit)(const struct elf_object *object, void *data), void *data);

/* The definition that a reference would bind to if we were not preloaded, among the objects loaded
 * at start-up. Looks past libc only with PAST_LIBC. Calls nothing in libc, so that it works while a
 * sanitizer is still setting up its interceptors. */
void *elf_find_next(const char *name, bool past_libc);

/* These likewise call nothing. The first gives libc's or libdl's own, past every preload. */
void *elf_find_in_libc(const char *name);
bool names_are_equal(const char *a, const char *b);

static inline void *elf_find_in_libc_once(_Atomic(void *) *cache, const char *name)
{
    if (UNLIKELY(!*cache))
        *cache = elf_find_in_libc(name);
    return *cache;
}

/* The object that ADDRESS lies in, which the caller knows to stay loaded. Takes no lock on glibc
 * 2.35 and later. */
bool elf_find_holder(const void *address, struct elf_object *holder);

/* The GNU build id of an OBJECT with segments, or NULL. SIZE is set to its size. */
const uint8_t *elf_find_build_id(const struct elf_object *object, size_t *size);

/* The file name of that object, or "". */
void elf_name_holder(const void *address, char *name, size_t size);

/* A dynamic entry's plain value, or its address. Both are 0 when the entry is missing. */
uintptr_t elf_value(const struct elf_object *object, int64_t tag);
const void *elf_table(const struct elf_object *object, int64_t tag);

/* An object's variable, or NULL. SIZE is set to its size. */
const void *elf_find_variable(const struct elf_object *object, const char *name, size_t *size);

/* The default version of a function that the object itself defines, or NULL. */
void *elf_find_function(const struct elf_object *object, const char *name);

/* For an OBJECT with segments. */
bool elf_holds(const struct elf_object *object, const void *address);
bool elf_is_named(const struct elf_object *object, const char *soname);

/* Also true of a second copy of the shim, which must never see a call from the first. */
bool elf_is_cudafix(const struct elf_object *object);
