/* What the verbs of the cudafix command share. */
#pragma once

#include "common/base.h"

enum {
    EXIT_USAGE = 2,
    EXIT_CANNOT_START = 125, /* these three as in env(1) */
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
};

/* Each gets the arguments from the verb on, and returns the exit status. */
int verb_run(int argc, char **argv);
int verb_show(int argc, char **argv);
int verb_fixes(int argc, char **argv);
int verb_path(int argc, char **argv);

/* A line on stderr, with control characters escaped. */
void cli_warn(const char *format, ...) PRINTF_LIKE(1);

/* Reports what getopt_long has just refused, given an option string that starts with a colon. */
int cli_refuse_option(int option, char **argv);

/* For a verb without arguments. Returns -1 to go on, or else the exit status. */
int cli_expect_nothing(int argc, char **argv, const char *description);

/* These end the command when memory runs out. The first makes room for item number COUNT. */
void *cli_grow(void *array, size_t count, size_t size);
char *cli_format(const char *format, ...) PRINTF_LIKE(1);

/* The library that belongs to this command, to be freed. NULL after saying that there is none. */
char *find_library(void);
