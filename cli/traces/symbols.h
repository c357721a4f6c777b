/* What a function's name says of its calls, for a reader that meets it thousands of times. */
#pragma once

#include "util/base.h"

struct symbol {
    char name[96];
    bool is_work;
    bool launches;
    bool synchronizes;
    bool makes_context;
    bool is_noise;   /* the runtime's look-ups at its start and unloading at exit */
    bool is_reading; /* of free memory, or of an attribute */
};

/* NAME need not be terminated. Valid until the thread's next call. */
const struct symbol *symbol_find(const char *name, size_t length);
