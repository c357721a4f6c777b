/* Where each version of CPython keeps what a stack is made of, in bytes, on any 64-bit processor.
 * The table is here so that python.c can compile a walk for each row. */
#pragma once

#include "machine/elf.h"

/* A free-threaded build's objects start with this much more. The offsets here leave it out. */
#define FREE_THREADED_HEADER 16

#define OBJECT_TYPE 8
#define OBJECT_LENGTH 16
#define TYPE_NAME 24
#define TYPE_SIZE 32
#define TYPE_HASH_FUNCTION 120
#define TYPE_MEMBERS 240
#define TEXT_HASH 24 /* of str and of bytes; -1 until it is first asked for */
#define BYTES_DATA 32
#define STRING_STATE 32

/* An offset that a version lacks is 0. */
struct python_layout {
    int minor;
    bool is_free_threaded;
    struct {
        unsigned finalizing; /* from 3.13 the runtime says where */
    } runtime;
    struct {
        unsigned id, frame;
        unsigned frame_in_cframe; /* in 3.11 and 3.12, `frame` leads to a struct that has it */
    } thread;
    struct {
        unsigned object_size, previous, code, instruction, owner, copy_index;
    } frame;
    struct {
        unsigned size, file, name, first_line, line_table, first_traceable, instructions;
        unsigned version, copies;
    } code;
    struct {
        unsigned size, ascii_data, kind_bit;
    } string;
};

/* clang-format off */
static const struct python_layout python_layouts[] = {
    { 9, false, {16}, {176, 24, 0}, {368, 24, 32, 104,  0,  0}, {176, 104, 112, 40, 120,   0,   0,  0,   0}, {80, 48, 2}},
    {10, false, {16}, {176, 24, 0}, {360, 24, 32,  96,  0,  0}, {176, 104, 112, 40, 120,   0,   0,  0,   0}, {80, 48, 2}},
    {11, false, {24}, {152, 56, 8}, {120, 48, 32,  56, 69,  0}, {184, 112, 120, 72, 136, 168, 184,  0,   0}, {80, 48, 2}},
    {12, false, {24}, {136, 56, 0}, {120,  8,  0,  56, 70,  0}, {192, 112, 120, 68, 136, 176, 192, 92,   0}, {64, 40, 2}},
    {13, false, { 0}, {152, 72, 0}, {  0,  8,  0,  56, 70,  0}, {200, 112, 120, 68, 136, 184, 200,  0,   0}, {64, 40, 2}},
    {13, true,  { 0}, {152, 72, 0}, {  0,  8,  0,  56, 70,  0}, {200, 112, 120, 68, 136, 184, 200,  0,   0}, {64, 40, 2}},
    {14, false, { 0}, {152, 72, 0}, {  0,  8,  0,  56, 74,  0}, {208, 112, 120, 68, 136, 192, 208,  0,   0}, {64, 40, 2}},
    {14, true,  { 0}, {152, 72, 0}, {  0,  8,  0,  56, 78, 72}, {216, 112, 120, 68, 136, 192, 216, 92, 208}, {64, 40, 8}},
};
/* clang-format on */

static inline unsigned python_header_extra(const struct python_layout *layout)
{
    return layout->is_free_threaded ? FREE_THREADED_HEADER : 0;
}

struct python_interpreter {
    const struct python_layout *layout;
    unsigned row; /* of that layout */
    const void *code_type;
    const void *type_type;
    const volatile uintptr_t *finalizing; /* not 0 from before any thread's state is freed */
    const char *(*get_thread_state)(void);
    uint64_t (*get_thread_number)(const void *state);
    int64_t (*hash_string)(const void *string);
    int64_t (*hash_bytes)(const void *bytes);
    struct elf_object object;
};

/* Whether OBJECT holds a CPython runtime, of any version. */
bool python_is_in(const struct elf_object *object);

/* Fills INTERPRETER if OBJECT is a release with a row, and all that it says of itself agrees with
 * that row. It need not have been initialized. */
bool python_recognise(const struct elf_object *object, struct python_interpreter *interpreter);
