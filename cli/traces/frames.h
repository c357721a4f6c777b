/* The frames of the trace that is being read. They are kept as text, and parsed when needed. */
#pragma once

#include "util/base.h"

#include <jansson.h>

/* All zeros is an empty one. */
struct frames {
    json_t *header;
    struct frame *table;
};

/* Forgets them all. HEADER, which may be NULL, is that of the next trace. */
void frames_reset(struct frames *frames, json_t *header);

void frames_add(struct frames *frames, const char *text, size_t length);

size_t frames_count(const struct frames *frames);

/* A new array of STACK's frames, innermost first. With FINDS_SOURCE the native ones get their
 * source lines, which takes time. */
json_t *frames_list(struct frames *frames, uint64_t stack, bool finds_source);

/* Gives LINE, if it has a stack, the members "place", such as "train.py:41 in step()", and
 * "origin", a phrase to follow a verb. Likewise "replay_place" and "replay_origin". Without
 * FINDS_SOURCE only a stack with Python frames has a place. */
void frames_add_place(struct frames *frames, json_t *line, bool finds_source);
