/* Calls cuCtxSynchronize from places whose native stacks are known.
 *
 *   callers nested DEPTH     below that many frames of descend; prints the line of the call
 *   callers signal           from a signal handler on a small stack of its own
 *   callers fork             from one place, and from there in a child; prints the parent's pid
 *   callers plugins FILE...  from each library in turn, closing one before it opens the next
 */
#include "e2e/plugins/plugin.h"
#include "support/gpu.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile int calls;

static NOT_INLINED int synchronize(void)
{
    return cuCtxSynchronize() == CUDA_SUCCESS ? __LINE__ : 0;
}

static NOT_INLINED int descend(long depth)
{
    int line = depth > 1 ? descend(depth - 1) : synchronize();
    calls++;
    return line;
}

static void handle_signal(int number)
{
    (void)number;
    synchronize();
    calls++;
}

static void call_in_handler(void)
{
    static char stack[16 * KIB];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle_signal, .sa_flags = SA_ONSTACK},
              NULL);
    raise(SIGUSR1);
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
}

static void call_across_fork(void)
{
    synchronize();
    if (fork() == 0) {
        synchronize();
        exit(EXIT_SUCCESS);
    }
    wait(NULL);
    printf("%d\n", getpid());
}

static void call_plugins(char **paths)
{
    for (; *paths; paths++) {
        void *plugin = dlopen(*paths, RTLD_NOW);
        __typeof__(&plugin_main) run = (__typeof__(run))dlsym(plugin, "plugin_main");
        printf("%p\n", (void *)run);
        run();
        dlclose(plugin);
    }
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    gpu_start();
    if (strcmp(argv[1], "nested") == 0)
        printf("%d\n", descend(strtol(argv[2], NULL, 10)));
    else if (strcmp(argv[1], "signal") == 0)
        call_in_handler();
    else if (strcmp(argv[1], "fork") == 0)
        call_across_fork();
    else
        call_plugins(argv + 2);
    return EXIT_SUCCESS;
}
