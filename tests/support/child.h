/* Tests that run in a process of their own, where cmocka's assertions cannot be used. */
#pragma once

#include "support/testing.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPECT(actual, expected) expect((long)(actual), (long)(expected), #actual, __LINE__)

static inline void expect(long actual, long expected, const char *text, int line)
{
    if (actual == expected)
        return;
    fprintf(stderr, "# line %d: %s is %ld, not %ld\n", line, text, actual, expected);
    _exit(EXIT_FAILURE);
}

static inline pid_t child_start(void (*body)(void))
{
    fflush(NULL);
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        /* cmocka's handlers would go on to the next test in this process. */
        signal(SIGSEGV, SIG_DFL);
        body();
        _exit(EXIT_SUCCESS);
    }
    return pid;
}

/* Returns its wait status. */
static inline int child_finish(pid_t pid)
{
    int status = -1;
    waitpid(pid, &status, 0);
    return status;
}

#define CHILD_TEST(name)                                                                           \
    static void name##_in_child(void);                                                             \
    TEST(name)                                                                                     \
    {                                                                                              \
        assert_int_equal(child_finish(child_start(name##_in_child)), 0);                           \
    }                                                                                              \
    static void name##_in_child(void)
