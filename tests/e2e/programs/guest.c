/* Healthy programs that end, fork and load in awkward ways: guest CASE [NUMBER]. None depends on
 * speed: where the shim's own work is the moment of interest, they watch the trace folder for it.
 */
#include "cudafix.h"
#include "support/gpu.h"

#include <dlfcn.h>
#include <err.h>
#include <errno.h>
#include <glob.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static CUcontext context;
static long number;
static const char *argument;
static atomic_int stage;
static void (*at_destruction)(void);

__attribute__((destructor)) static void destruct(void)
{
    if (at_destruction)
        at_destruction();
}

static void make_calls(long count)
{
    make_quick_calls((uint64_t)count);
}

static void start_and_fill_ring(void)
{
    context = gpu_start();
    make_calls(500000);
}

static pthread_t spawn(void *(*body)(void *), size_t stack_size)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (stack_size > 0)
        pthread_attr_setstacksize(&attributes, stack_size);
    if (pthread_create(&thread, &attributes, body, NULL) != 0)
        abort();
    pthread_attr_destroy(&attributes);
    return thread;
}

static void await_stage(int wanted)
{
    while (stage < wanted)
        poll(NULL, 0, 1);
}

/* 0 if there is no such file. */
static off_t measure_file(const char *ending)
{
    char pattern[1024];
    glob_t found;
    struct stat status = {0};
    snprintf(pattern, sizeof pattern, "%s/*%s", getenv("CUDAFIX_DIR"), ending);
    if (glob(pattern, 0, NULL, &found) == 0)
        stat(found.gl_pathv[0], &status);
    globfree(&found);
    return status.st_size;
}

/* Or the hang after it, if this thread has slept through the dump. */
static void await_dump(void)
{
    while (measure_file(".part") == 0 && stage == 0)
        usleep(200);
}

/* Also what the plugin's constructor waits for. */
EXPORTED void *ask_too_much(void *unused);
void *ask_too_much(void *unused)
{
    CUdeviceptr block;
    cuCtxSetCurrent(context);
    if (cuMemAlloc_v2(&block, 1000 * GIB) != CUDA_ERROR_OUT_OF_MEMORY)
        abort();
    return unused;
}

static void *give_up(__attribute__((unused)) void *unused)
{
    _exit(1);
}

static void say_too_late(void)
{
    dprintf(STDOUT_FILENO, "an exit handler ran\n");
}

/* NUMBER chooses how main would end. */
static int worker_exits_first(void)
{
    start_and_fill_ring();
    atexit(say_too_late);
    spawn(give_up, 0);
    await_dump();
    if (number == 1)
        exit(0);
    if (number == 2)
        _exit(0);
    return number == 3 ? execlp("true", "true", NULL) : 0;
}

static void *fail_and_give_up(void *unused)
{
    if (number == 1)
        errx(1, "giving up");
    ask_too_much(unused);
    exit(1);
}

/* Its dump is for a finding, or for an exit that libc calls. */
static int worker_fails_first(void)
{
    start_and_fill_ring();
    spawn(fail_and_give_up, 0);
    await_dump();
    return 0;
}

static void *give_up_during_dump(void *unused)
{
    await_dump();
    return give_up(unused);
}

static int main_exits_first(void)
{
    start_and_fill_ring();
    spawn(give_up_during_dump, 0);
    return 0;
}

static void hang(void)
{
    stage = 1;
    await_stage(2);
}

static void *give_up_on_hang(void *unused)
{
    await_stage(1);
    return give_up(unused);
}

static int watchdog_ends_hung_exit(void)
{
    start_and_fill_ring();
    atexit(hang);
    spawn(give_up_on_hang, 0);
    return 0;
}

static void hang_in_handler(__attribute__((unused)) int signal_number)
{
    hang();
}

static void *interrupt_dump(void *main_thread)
{
    await_dump();
    pthread_kill((pthread_t)main_thread, SIGUSR1);
    return give_up_on_hang(NULL);
}

static int watchdog_ends_hung_handler(void)
{
    pthread_t thread;
    start_and_fill_ring();
    signal(SIGUSR1, hang_in_handler);
    atexit(hang);
    pthread_create(&thread, NULL, interrupt_dump, (void *)pthread_self());
    return 0;
}

/* No driver call, and no system call but the last. */
static int sandboxed(void)
{
    struct sock_filter only_exit[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
                                      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                                      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL)};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
          &(struct sock_fprog){COUNT_OF(only_exit), only_exit});
    if (number == 1)
        _exit(0);
    return 0;
}

static int returns_errno(void)
{
    return errno;
}

static int library_exits(void)
{
    void *library = dlopen(argument, RTLD_LAZY | RTLD_DEEPBIND);
    gpu_start();
    ((void (*)(void))dlsym(library, "leave"))();
    return 1;
}

static void print_written(void)
{
    printf("written %d\n", measure_file(".jsonl") > (off_t)MIB);
}

static void *exit_from_thread(__attribute__((unused)) void *unused)
{
    exit(0);
}

/* An exit that libc calls itself is seen only after the handlers since the first driver call. */
static int trace_comes_before_handlers(void)
{
    start_and_fill_ring();
    if (number == 2) {
        at_destruction = print_written;
        errx(0, "done");
    }
    atexit(print_written);
    if (number == 1)
        pthread_join(spawn(exit_from_thread, 0), NULL);
    return 0;
}

static void make_last_calls(void)
{
    CUdevice device;
    for (int i = 0; i < number; i++)
        cuDeviceGet(&device, 0);
    cudafix_mark("last");
}

static int destructor_calls(void)
{
    gpu_start();
    at_destruction = make_last_calls;
    return 0;
}

static void fail_and_change_status(void)
{
    ask_too_much(NULL);
    _exit(3);
}

static int exit_handler_fails(void)
{
    context = gpu_start();
    atexit(fail_and_change_status);
    return 0;
}

static void *flood(void *unused)
{
    for (;; stage = 1)
        make_calls(1000);
    return unused;
}

static int threads_flood_during_exit(void)
{
    start_and_fill_ring();
    for (int i = 0; i < 3; i++)
        spawn(flood, 0);
    await_stage(1);
    at_destruction = make_last_calls;
    return 0;
}

static size_t stay_in_call(int block_size)
{
    make_calls(300);
    hang();
    return (size_t)block_size;
}

static void *make_slow_call(void *unused)
{
    int grid;
    int block;
    cuCtxSetCurrent(context);
    cuOccupancyMaxPotentialBlockSize(&grid, &block, kernels.fill, stay_in_call, 0, 0);
    return unused;
}

static pthread_t slow_thread;

static void let_slow_call_return(void)
{
    stage = 2;
    pthread_join(slow_thread, NULL);
}

static int call_in_flight_at_exit(void)
{
    context = gpu_start();
    slow_thread = spawn(make_slow_call, 0);
    await_stage(1);
    if (number)
        atexit(let_slow_call_return);
    return 0;
}

static void *keep_dumping(void *unused)
{
    for (;; stage = 1)
        cudafix_dump();
    return unused;
}

static void linger(void)
{
    usleep(20000);
}

static int other_thread_dumps_during_exit(void)
{
    gpu_start();
    make_calls(20000);
    spawn(keep_dumping, 0);
    await_stage(1);
    at_destruction = linger;
    return 0;
}

static void leave(__attribute__((unused)) int signal_number)
{
    (number == 0 ? exit : number == 1 ? _exit : quick_exit)(4); /* NOLINT: programs do */
}

static void arm_timer(void)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = leave, .sa_flags = SA_ONSTACK}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 3000}, NULL);
}

static void *do_nothing(void *unused)
{
    return unused;
}

static int handler_interrupts_malloc(void)
{
    gpu_start();
    pthread_join(spawn(do_nothing, 0), NULL); /* From now on malloc takes its lock. */
    arm_timer();
    while (stage == 0) {
        void *volatile block = calloc(1, 5000);
        free(block);
    }
    return 0;
}

static void ask_for_context(__attribute__((unused)) int signal_number)
{
    cuCtxGetCurrent(&(CUcontext){NULL}); /* NOLINT: as an exit handler would */
    stage++;
}

/* The flood's records are larger than the handler's, which may still fit in a full chunk. */
static int handler_interrupts_recording(void)
{
    gpu_start();
    ask_for_context(0);
    signal(SIGALRM, ask_for_context);
    setitimer(ITIMER_REAL, &(struct itimerval){{.tv_usec = 50}, {.tv_usec = 50}}, NULL);
    while (stage < 5000) {
        make_calls(50);
        cudafix_mark("varies what is left of a chunk");
    }
    signal(SIGALRM, SIG_IGN);
    return 0;
}

static int handler_has_small_stack(void)
{
    static struct {
        _Alignas(64 * KIB) char below[64 * KIB];
        char stack[8 * KIB];
    } memory;
    start_and_fill_ring();
    mprotect(memory.below, sizeof memory.below, PROT_NONE);
    sigaltstack(&(stack_t){.ss_sp = memory.stack, .ss_size = sizeof memory.stack}, NULL);
    arm_timer();
    await_stage(1);
    return 0;
}

static int becomes_daemon(void)
{
    gpu_start();
    return daemon(1, 1);
}

static int runs_shell(void)
{
    char *environment[] = {"WORD=two", NULL};
    const char *script = "echo $0 $1 $WORD";
    gpu_start();
    setenv("WORD", "one", 1);
    if (execl("/no/such/file", "x", NULL) != -1 || errno != ENOENT)
        return 1;
    if (number == 1)
        execl("/bin/sh", "sh", "-c", script, "a", "b", NULL);
    if (number == 2)
        execle("/bin/sh", "sh", "-c", script, "a", "b", NULL, environment);
    if (number == 3)
        execvpe("sh", (char *[]){"sh", "-c", (char *)script, "a", "b", NULL}, environment);
    return raise(SIGKILL);
}

static void *fail_once(void *unused)
{
    int value;
    cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_WARP_SIZE, 99);
    return unused;
}

static void *keep_failing(void *unused)
{
    for (;;) {
        fail_once(NULL);
        (void)dlsym(RTLD_DEFAULT, "cuInit");
    }
    return unused;
}

static int forks_beside_failures(void)
{
    gpu_start();
    spawn(keep_failing, 0);
    for (int i = 0, status; i < 200; i++) {
        if (fork() == 0) {
            alarm(10);
            _exit(!dlopen("libm.so.6", RTLD_NOW));
        }
        if (wait(&status) < 0 || status != 0)
            return 1;
    }
    return 0;
}

static int fail_on_other_thread(__attribute__((unused)) struct dl_phdr_info *info,
                                __attribute__((unused)) size_t size,
                                __attribute__((unused)) void *unused)
{
    return pthread_join(spawn(ask_too_much, 0), NULL) + 1;
}

static int fails_while_objects_are_walked(void)
{
    context = gpu_start();
    return dl_iterate_phdr(fail_on_other_thread, NULL) != 1;
}

static int constructor_waits(void)
{
    context = gpu_start();
    return !dlopen(argument, RTLD_NOW);
}

static int sets_time_zone(void)
{
    struct tm parts;
    gpu_start();
    setenv("TZ", "XXX-5", 1);
    return printf("hour %d\n", localtime_r(&(time_t){0}, &parts)->tm_hour) < 0;
}

static void *fail_while_cancelled(void *unused)
{
    pthread_cancel(pthread_self());
    ask_too_much(NULL);
    stage = 1;
    pthread_testcancel();
    stage = 2;
    return unused;
}

static int fails_while_cancelled(void)
{
    context = gpu_start();
    pthread_join(spawn(fail_while_cancelled, 0), NULL);
    return stage != 1;
}

static int keeps_dlerror(void)
{
    context = gpu_start();
    (void)dlsym(RTLD_DEFAULT, "no_such_symbol");
    ask_too_much(NULL);
    return dlerror() == NULL;
}

static int fails_on_small_stack(void)
{
    context = gpu_start();
    return pthread_join(spawn(ask_too_much, (size_t)sysconf(_SC_THREAD_STACK_MIN)), NULL);
}

static void *call_and_idle(void *unused)
{
    make_calls(2);
    stage++;
    for (;;)
        pause();
    return unused;
}

static int threads_idle(void)
{
    gpu_start();
    for (int i = 0; i < number; i++)
        spawn(call_and_idle, 256 * KIB);
    await_stage((int)number);
    return pthread_join(spawn(fail_once, 0), NULL);
}

#define CASE(function)                                                                             \
    if (strcmp(argv[1], #function) == 0)                                                           \
    return function()

int main(int argc, char **argv)
{
    argument = argc > 2 ? argv[2] : "";
    number = strtol(argument, NULL, 10);
    CASE(worker_exits_first);
    CASE(worker_fails_first);
    CASE(main_exits_first);
    CASE(watchdog_ends_hung_handler);
    CASE(sandboxed);
    CASE(returns_errno);
    CASE(library_exits);
    CASE(watchdog_ends_hung_exit);
    CASE(trace_comes_before_handlers);
    CASE(destructor_calls);
    CASE(exit_handler_fails);
    CASE(threads_flood_during_exit);
    CASE(call_in_flight_at_exit);
    CASE(other_thread_dumps_during_exit);
    CASE(handler_interrupts_malloc);
    CASE(handler_interrupts_recording);
    CASE(handler_has_small_stack);
    CASE(becomes_daemon);
    CASE(runs_shell);
    CASE(forks_beside_failures);
    CASE(fails_while_objects_are_walked);
    CASE(constructor_waits);
    CASE(sets_time_zone);
    CASE(fails_while_cancelled);
    CASE(keeps_dlerror);
    CASE(fails_on_small_stack);
    CASE(threads_idle);
    errx(2, "no case is called %s", argv[1]);
}
