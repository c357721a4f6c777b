/* Reads a trace or a ring, which may have come from a stranger, as a stream of JSON objects. */
#pragma once

#include "common/base.h"

#include <jansson.h>

#define LONGEST_LINE MIB

/* Gets each line whose "type" is a string. Returns false to stop reading. */
typedef bool (*line_handler)(const char *type, json_t *line, void *data);

/* PATH may be "-" for standard input. False after saying what is wrong with the file; a trace that
 * is only cut short gets a warning, and counts as read. */
bool read_trace(const char *path, line_handler handle, void *data);

/* Says nothing. NULL unless the file starts with a header; otherwise the caller's to release. */
json_t *read_header(const char *path);

/* A member that is a string, or "". */
const char *member_text(const json_t *object, const char *key);

/* A member that is a number, or a large one written as a string; otherwise 0. */
uint64_t member_number(const json_t *object, const char *key);
