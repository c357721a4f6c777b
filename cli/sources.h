/* Turns the PATH arguments of a verb into the files to read. */
#pragma once

#include "common/base.h"

struct sources {
    char **paths;
    size_t count;
};

/* A folder stands for its traces and rings, oldest first; no PATH, for the newest run in the trace
 * folder. A ring is preferred to its own earlier dump. False after saying what is missing. */
bool sources_find(struct sources *sources, char **paths, int path_count);

void sources_free(struct sources *sources);
