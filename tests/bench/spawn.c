/* Times /bin/true under each of two preloads in turn: spawn FIRST SECOND. Prints "name
 * nanoseconds". */
#include "support/gpu.h"

#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#define RUNS 501

int main(int argc, char **argv)
{
    static double times[2][RUNS];
    for (int run = 0; run < 2 * RUNS && argc == 3; run++) {
        char preload[4096];
        pid_t pid;
        snprintf(preload, sizeof preload, "LD_PRELOAD=%s", argv[1 + run % 2]);
        uint64_t start = monotonic_ns();
        if (posix_spawn(&pid, "/bin/true", NULL, NULL, (char *[]){"true", NULL},
                        (char *[]){preload, NULL}) != 0)
            return EXIT_FAILURE;
        waitpid(pid, NULL, 0);
        times[run % 2][run / 2] = (double)(monotonic_ns() - start);
    }
    printf("first %.0f\nsecond %.0f\n", median(times[0], RUNS), median(times[1], RUNS));
    return EXIT_SUCCESS;
}
