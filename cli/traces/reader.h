/* Reads the traces and rings in a file, which may have come from a stranger, as a stream of JSON
 * objects. An archive reads as its traces would if they were joined. */
#pragma once

#include "cli/traces/frames.h"

#include <jansson.h>

struct trace_handlers {
    /* Gets each line that has a "type". Returns false to stop reading. */
    bool (*line)(const char *type, json_t *line, void *data);
    /* If set, gets the calls instead, as compact text that has not been parsed. */
    void (*unparsed_call)(const char *text, size_t length, void *data);
    void *data;
    bool is_quiet;
    /* If set, gets the frames instead, and is reset at each header. */
    struct frames *frames;
};

/* PATH may be "-" for standard input. False after saying what is wrong with the file; a trace that
 * is only cut short gets a warning, and counts as read. */
bool read_trace(const char *path, struct trace_handlers handlers);

/* The same for only the trace with that ORDINAL in the file, from 1. */
bool read_one_trace(const char *path, size_t ordinal, struct trace_handlers handlers);

/* False for a pipe. */
bool trace_can_be_reread(const char *path);

/* As read_trace, for several threads at once and a file that can be reread. It says nothing. False
 * if the file needs read_trace after all: it has trouble to tell of, or a large or packed ring. */
bool read_trace_ahead(const char *path, struct trace_handlers handlers);

/* Says nothing. The first header, for the caller to release; NULL if none is near the start. */
json_t *read_header(const char *path);
