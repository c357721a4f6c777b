/* A file's lines as UTF-8, one at a time. */
#pragma once

#include "cli/traces/unpack.h"

#define LONGEST_LINE MIB

struct line {
    char *text; /* terminated, without its end; valid until the next line is read */
    size_t length;
    bool is_complete; /* otherwise it is the last, or is past LONGEST_LINE */
};

/* If it cannot be read to its end, MEMBER gets the trouble. */
struct lines *lines_open(struct member *member);
struct line lines_next(struct lines *input);
void lines_close(struct lines *input);
