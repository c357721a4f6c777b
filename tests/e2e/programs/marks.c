/* Uses cudafix.h, and links nothing for it. It is also C++. It dumps from a signal handler, and
 * then dies with no exit handler. */
#include "cudafix.h"

#include <signal.h>
#include <stdio.h>

static volatile int dump_result = 1;

static void dump(int signal_number)
{
    (void)signal_number;
    dump_result = cudafix_dump(); /* NOLINT: it is async-signal-safe */
}

int main(void)
{
    const char *version = cudafix_version();
    signal(SIGUSR1, dump);
    cudafix_mark("epoch \"1\"");
    raise(SIGUSR1);
    printf("%s %d\n", version ? version : "none", dump_result);
    fflush(stdout);
    return raise(SIGKILL);
}
