/* A client linked against the driver, which does what its arguments say: steps start alloc=1G free.
 * It prints "step result" for each, and goes on after a failure. */
#include "cudafix.h"
#include "support/gpu.h"
#include "util/units.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

/* For its padding of each frame, and its printf. The other builds test the true minimum. */
#ifdef __SANITIZE_ADDRESS__
#define SANITIZER_STACK (4 * KIB)
#else
#define SANITIZER_STACK 0
#endif

static const char *text;   /* after the step's = */
static uint64_t number;    /* the same, where it is a size */
static CUdeviceptr latest; /* allocation */
static CUcontext context;
static struct gate *gate;
static CUstream stream;
static CUmemoryPool pool;
static CUipcMemHandle handle;
static CUmemGenericAllocationHandle physical;
static uint64_t physical_size;
static int physical_device;

static long compute_in(CUdeviceptr address)
{
    fill(address, 256, 77, NULL);
    check(address, 256, 77, NULL);
    return take_errors();
}

/* A failure would clear the pointer. */
static long allocate_plainly(void)
{
    CUdeviceptr address;
    CUresult result = cuMemAlloc_v2(&address, number);
    latest = result ? latest : address;
    return result;
}

static long retain(void)
{
    CUresult result = cuDevicePrimaryCtxRetain(&context, (int)number);
    return result ? result : cuCtxSetCurrent(context);
}

static long is_current(void)
{
    CUcontext current = NULL;
    cuCtxGetCurrent(&current);
    return current && current == context;
}

static long read_attribute(void)
{
    int value = -1;
    cuDeviceGetAttribute(&value, (CUdevice_attribute)number, 0);
    return value;
}

static long total_mib(void)
{
    size_t total = 0;
    cuDeviceTotalMem_v2(&total, 0);
    return (long)(total / MIB);
}

static long only_free_mib(void)
{
    size_t free_bytes = 0;
    cuMemGetInfo_v2(&free_bytes, NULL);
    return (long)(free_bytes / MIB);
}

static long create_pool(void)
{
    CUmemPoolProps props = pool_props(number);
    return cuMemPoolCreate(&pool, &props);
}

static long open_to_peer(void)
{
    CUmemAccessDesc access = {{.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 1},
                              CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return cuMemPoolSetAccess(pool, &access, 1);
}

static CUresult create_physical(void)
{
    CUmemAllocationProp properties = {
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = physical_device}};
    physical_size = number;
    return cuMemCreate(&physical, number, &properties, 0);
}

static long map_virtual_memory(void)
{
    CUresult result = create_physical();
    if (result != CUDA_SUCCESS)
        return result;
    MUST(cuMemAddressReserve(&latest, number, 0, 0, 0));
    MUST(cuMemMap(latest, number, 0, physical, 0));
    return cuMemRelease(physical);
}

/* Through glibc's own dlsym, as NVIDIA's libraries go through export tables. */
static long allocate_unseen(void)
{
    void *(*find)(void *, const char *) = dlsym(dlopen("libdl.so.2", RTLD_NOW), "dlsym");
    __typeof__(&cuMemAlloc_v2) allocate = find(dlopen("libcuda.so.1", RTLD_NOW), "cuMemAlloc_v2");
    return allocate(&latest, number);
}

static long transfer_handle(bool writes)
{
    int fd = open(text, writes ? O_WRONLY | O_CREAT : O_RDONLY, 0600);
    ssize_t length = writes ? write(fd, &handle, sizeof handle) : read(fd, &handle, sizeof handle);
    close(fd);
    return length != sizeof handle;
}

static void *make_calls(void *count)
{
    make_quick_calls((uintptr_t)count);
    return NULL;
}

static long call_getters(void)
{
    CUcontext current;
    for (uint64_t i = 0; i < number; i++)
        cuCtxGetCurrent(&current);
    return 0;
}

/* Each call has its number in its argument, so a trace shows order and gaps. */
static void *make_numbered_calls(void *count)
{
    CUdevice device;
    for (uintptr_t i = 0; i < (uintptr_t)count; i++)
        cuDeviceGet(&device, (int)i);
    return NULL;
}

static long run_threads(uint64_t count, void *(*body)(void *), uintptr_t calls, bool at_once)
{
    pthread_t threads[64];
    for (uint64_t i = 0; i < count; i++) {
        pthread_create(&threads[at_once ? i : 0], NULL, body, (void *)calls);
        if (!at_once)
            pthread_join(threads[0], NULL);
    }
    for (uint64_t i = 0; at_once && i < count; i++)
        pthread_join(threads[i], NULL);
    return 0;
}

static long launch_many(void)
{
    for (uint64_t i = 0; i < number; i++)
        fill(latest, 0, i, NULL);
    return 0;
}

static size_t flood_from_callback(int block_size)
{
    make_calls((void *)number);
    return (size_t)block_size;
}

static long call_with_callback(void)
{
    int grid;
    int block;
    return cuOccupancyMaxPotentialBlockSize(&grid, &block, kernels.fill, flood_from_callback, 0, 0);
}

/* Twice, since a function's first call takes the long way. */
static long launch_with_config(void)
{
    CUlaunchConfig config = {1, 2, 3, 4, 5, 6, 7, CU_STREAM_PER_THREAD, NULL, 0};
    void *params[] = {&kernels.errors, &number, &number};
    cuLaunchKernelEx(&config, kernels.fill, params, NULL);
    return cuLaunchKernelEx(&config, kernels.fill, params, NULL);
}

/* Exits with 42, unless a call makes a system call, which kills it. */
static long call_without_system_calls(void)
{
    struct sock_filter only_exit[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
                                      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                                      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL)};
    uint64_t count = number;
    number = 1;
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
              &(struct sock_fprog){COUNT_OF(only_exit), only_exit}) != 0)
        return -1;
    while (count-- > 0)
        call_with_callback();
    return syscall(SYS_exit_group, 42);
}

static long wait_for(pid_t child)
{
    int status;
    waitpid(child, &status, 0);
    return status;
}

static long fork_child(void)
{
    pid_t child = fork();
    if (child == 0) {
        make_calls((void *)number);
        exit(EXIT_SUCCESS);
    }
    return wait_for(child);
}

static long go_on_in_child(void)
{
    pid_t child = fork();
    if (child != 0)
        exit(wait_for(child) != 0);
    return 0;
}

static long vfork_child(void)
{
    pid_t child = vfork(); /* NOLINT: as Python's subprocess does */
    if (child == 0)
        _exit(EXIT_SUCCESS);
    return wait_for(child);
}

static long await_file(void)
{
    for (int tries = 0; tries < 6000 && access(text, F_OK) != 0; tries++)
        usleep(10000);
    return access(text, F_OK);
}

static long count_entries(void)
{
    struct dirent **entries;
    int count = scandir(text, &entries, NULL, NULL);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    return count;
}

static long count_handlers(void)
{
    long count = 0;
    struct sigaction action;
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    for (int signal_number = 1; signal_number < SIGRTMIN; signal_number++)
        if (sigaction(signal_number, NULL, &action) == 0)
            count += (action.sa_handler != SIG_DFL) + sigismember(&blocked, signal_number);
    return count;
}

static void ignore(int signal_number)
{
    (void)signal_number;
}

/* Has the signal NUMBER sent to this process at each interval, and handles it. */
static long pester(long interval_ns)
{
    timer_t timer;
    struct timespec interval = {.tv_nsec = interval_ns};
    sigaction((int)number, &(struct sigaction){.sa_handler = ignore, .sa_flags = SA_RESTART}, NULL);
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = (int)number};
    timer_create(CLOCK_MONOTONIC, &event, &timer);
    return timer_settime(timer, 0, &(struct itimerspec){interval, interval}, NULL);
}

static void show_mask(__attribute__((unused)) int signal_number)
{
    execlp("grep", "grep", "SigBlk", "/proc/self/status", NULL); /* NOLINT: as a server restarts */
}

static long exec_in_handler(void)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = show_mask, .sa_flags = SA_NODEFER}, NULL);
    return setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 300000}, NULL);
}

static long block_signal(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, (int)number);
    return pthread_sigmask(SIG_BLOCK, &signals, NULL);
}

/* Makes it a full pipe that nobody reads. */
static long fill_stderr(void)
{
    int ends[2];
    if (pipe2(ends, O_NONBLOCK) != 0)
        return -1;
    while (write(ends[1], ends, sizeof ends) > 0)
        continue;
    fcntl(ends[1], F_SETFL, 0);
    return dup2(ends[1], STDERR_FILENO);
}

static long keeps_errno(void)
{
    CUdeviceptr address;
    errno = EDOM;
    cuMemAllocAsync(&address, MIB, NULL);
    return errno == EDOM;
}

static void allocate_at_exit(void)
{
    cuMemAlloc_v2(&latest, 12345);
}

#define STEP(name, action)                                                                         \
    if (strcmp(step, name) == 0)                                                                   \
    return action

static long do_driver_step(const char *step)
{
    CUdeviceptr fillers[MOST_FILLERS];
    CUmemLocation device = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = (int)number};
    STEP("init", cuInit(0));
    STEP("start", (context = gpu_start()) == NULL);
    STEP("retain", retain());
    STEP("create", cuCtxCreate_v2(&context, 0, 0));
    STEP("destroy", cuCtxDestroy_v2(context));
    STEP("detach", cuCtxDetach(context));
    STEP("reset", cuDevicePrimaryCtxReset_v2(0));
    STEP("release", cuDevicePrimaryCtxRelease_v2(0));
    STEP("gl", cuGLCtxCreate_v2(&context, 0, (int)number));
    STEP("gl-v1", cuGLCtxCreate(&context, 0, 0));
    STEP("current", is_current());
    STEP("kernels", (kernels_load(), 0));
    STEP("alloc", allocate_plainly());
    STEP("managed", cuMemAllocManaged(&latest, number, CU_MEM_ATTACH_GLOBAL));
    STEP("async", cuMemAllocAsync(&latest, number, NULL));
    STEP("from-pool", cuMemAllocFromPoolAsync(&latest, number, pool, NULL));
    STEP("reserve", cuMemAddressReserve(&latest, number, 0, 0, 0));
    STEP("unreserve", cuMemAddressFree(latest, number));
    STEP("free", cuMemFree_v2(latest));
    STEP("free-async", cuMemFreeAsync(latest, NULL));
    STEP("sync", cuCtxSynchronize());
    STEP("compute", compute_in(latest));
    STEP("verify", (check(latest, 256, 77, NULL), take_errors()));
    STEP("fill-card", fill_card(fillers, number) == 0);
    STEP("pool", cuDeviceGetDefaultMemPool(&pool, (int)number));
    STEP("new-pool", create_pool());
    STEP("keep", (set_threshold(pool, UINT64_MAX), 0));
    STEP("used-mib", (long)(pool_figure(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT) / MIB));
    STEP("peer", open_to_peer());
    STEP("prefetch", cuMemPrefetchAsync(latest, 1, (int)number, NULL));
    STEP("advise", cuMemAdvise_v2(latest, 1, CU_MEM_ADVISE_SET_READ_MOSTLY, device));
    STEP("export", cuIpcGetMemHandle(&handle, latest));
    STEP("import", cuIpcOpenMemHandle_v2(&latest, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    STEP("attribute", read_attribute());
    STEP("total-mib", total_mib());
    STEP("free-mib", only_free_mib());
    STEP("function", cuModuleGetFunction(&kernels.hold, (CUmodule) "", text));
    STEP("rename", cuModuleGetFunction(&kernels.fill, (CUmodule)text, text));
    STEP("library-kernel", cuLibraryGetKernel(&(CUkernel){0}, (CUlibrary)text, text));
    STEP("pin", cuMemAllocHost_v2(&(void *){0}, number));
    STEP("future-ptx", cuModuleLoadData(&(CUmodule){0}, FUTURE_PTX));
    STEP("map", map_virtual_memory());
    STEP("device", physical_device = (int)number);
    STEP("physical", create_physical());
    STEP("map-at", cuMemMap(latest + number, physical_size, 0, physical, 0));
    STEP("unmap", cuMemUnmap(latest, number));
    STEP("retain-handle", cuMemRetainAllocationHandle(&physical, (void *)latest));
    STEP("release-handle", cuMemRelease(physical));
    STEP("reading", (long)(free_memory() / MIB));
    STEP("fault", (fill(16, 1, 0, NULL), 0));
    STEP("check-elsewhere", (check(latest, 1, 0, stream = new_stream()), 0));
    STEP("sync-elsewhere", cuStreamSynchronize(stream));
    STEP("stall", (gate = stall(new_stream()), 0));
    STEP("still-stalled", gate_open(gate));
    STEP("null-outputs",
         cuMemGetInfo_v2(NULL, NULL) + cuMemAlloc_v2(NULL, MIB) + cuMemAllocAsync(NULL, MIB, NULL));
    STEP("alloc-unseen", allocate_unseen());
    STEP("launch-ex", launch_with_config());
    STEP("launches", launch_many());
    STEP("callback", call_with_callback());
    STEP("errno", keeps_errno());
    fprintf(stderr, "steps: no step is called %s\n", step);
    exit(2);
}

static long do_step(const char *step)
{
    STEP("calls", make_calls((void *)number) != NULL);
    STEP("getters", call_getters());
    STEP("crash-in-getter", cuCtxGetCurrent((CUcontext *)sizeof(CUcontext)));
    STEP("threads-in-turn", run_threads(number, make_numbered_calls, 3, false));
    STEP("threads-at-once", run_threads(number, make_numbered_calls, 2000, true));
    STEP("flood-from-thread", run_threads(1, make_calls, number, false));
    STEP("calls-without-system-calls", call_without_system_calls());
    STEP("mark", (cudafix_mark(text), 0));
    STEP("exec", execlp(text, text, NULL));
    STEP("fork", fork_child());
    STEP("child-goes-on", go_on_in_child());
    STEP("files", setrlimit(RLIMIT_NOFILE, &(struct rlimit){number, number}));
    STEP("vfork", vfork_child());
    STEP("limit", (limit_address_space(number), 0));
    STEP("save", transfer_handle(true));
    STEP("load", transfer_handle(false));
    STEP("touch", close(creat(text, 0600)));
    STEP("await", await_file());
    STEP("sleep-ms", usleep((useconds_t)number * 1000));
    STEP("chdir", chdir(text));
    STEP("reuse-stderr", (close(STDERR_FILENO), creat(text, 0600)));
    STEP("entries", count_entries());
    STEP("handlers", count_handlers());
    STEP("pester", pester(30 * MILLISECOND));
    STEP("storm", pester(MILLISECOND / 5));
    STEP("exec-in-handler", exec_in_handler());
    STEP("block", block_signal());
    STEP("fill-stderr", fill_stderr());
    STEP("at-exit", atexit(allocate_at_exit));
    STEP("raise", raise((int)number));
    STEP("exit", (exit((int)number), 0));
    STEP("_exit", (_exit((int)number), 0));
    return do_driver_step(step);
}

static void *do_steps(void *rest_of_steps)
{
    for (char **steps = rest_of_steps; *steps; steps++) {
        char *rest = *steps;
        const char *step = strsep(&rest, "=");
        text = rest ? rest : "";
        number = 0;
        parse_size(span_of(text), &number);
        if (strcmp(step, "on-smallest-stack") == 0) {
            pthread_t thread;
            pthread_attr_t attributes;
            pthread_attr_init(&attributes);
            pthread_attr_setstacksize(&attributes,
                                      (size_t)sysconf(_SC_THREAD_STACK_MIN) + SANITIZER_STACK);
            pthread_create(&thread, &attributes, do_steps, steps + 1);
            pthread_join(thread, NULL);
            break;
        }
        printf("%s %ld\n", step, do_step(step));
    }
    return NULL;
}

int main(__attribute__((unused)) int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    do_steps(argv + 1);
    return EXIT_SUCCESS;
}
