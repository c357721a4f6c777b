/* Scenes about the thread and the socket, as guests in a process. */
#include "e2e/sharing/pair.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

#define THREADS "/proc/self/task"

/* AddressSanitizer's frames are several times as large. */
#ifdef CHECKED_BUILD
#define SMALL_STACK (128 * KIB)
#else
#define SMALL_STACK (16 * KIB)
#endif

static void open_until_owner_has_gone(void)
{
    CUipcMemHandle handle = receive_handle();
    MUST(cuIpcCloseMemHandle(open_handle(handle)));
    meet();
    meet();
    EXPECT(try_open(handle), CUDA_ERROR_INVALID_VALUE);
}

/* 0 if there is no such thread. */
static uint64_t signals_blocked_by_server(void)
{
    uint64_t blocked = 0;
    DIR *threads = opendir(THREADS);
    for (struct dirent *thread; threads && (thread = readdir(threads));) {
        char text[4096] = "";
        snprintf(text, sizeof text, THREADS "/%s/status", thread->d_name);
        int fd = open(text, O_RDONLY);
        if (read(fd, text, sizeof text - 1) > 0 && strstr(text, "Name:\tcudafix-ipc\n"))
            blocked = strtoull(strstr(text, "SigBlk:") + strlen("SigBlk:"), NULL, 16);
        close(fd);
    }
    if (threads)
        closedir(threads);
    return blocked;
}

static void thread_owner(void)
{
    sigset_t mask;
    map_pieces(0, 2);
    size_t threads = count_entries(THREADS);
    size_t descriptors = count_entries(DESCRIPTORS);
    EXPECT(signals_blocked_by_server(), 0);
    errno = EDOM;
    CUipcMemHandle handle = take_handle(range);
    EXPECT(errno, EDOM);
    take_handle(range + PIECE);
    EXPECT(count_entries(THREADS), threads + 1);
    EXPECT(count_entries(DESCRIPTORS), descriptors + 2);
    send_handle(handle);
    meet();
    for (int number = 1; number <= SIGRTMAX; number++)
        if (number != SIGKILL && number != SIGSTOP && (number < SIGSYS || number >= SIGRTMIN))
            EXPECT(signals_blocked_by_server() >> (number - 1) & 1, 1);
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    EXPECT(sigismember(&mask, SIGTERM), false);
    meet();
}

static void thread_peer(void)
{
    size_t threads = count_entries(THREADS);
    open_handle(receive_handle());
    EXPECT(count_entries(THREADS), threads);
    meet();
    meet();
}

/* The child outlives the owner, and would keep its socket listening. */
static void forking_owner(void)
{
    size_t descriptors = count_entries(DESCRIPTORS);
    offer_two_pieces();
    meet();
    printf("owner %d\n", (int)getpid());
    fflush(stdout);
    pid_t owner = getpid();
    if (fork() != 0)
        return;
    /* The simulated driver has opened one for all exportable memory. */
    const char *driver = getenv("DRIVER");
    if (driver && strcmp(driver, "simulated") == 0)
        EXPECT(count_entries(DESCRIPTORS), descriptors + 1);
    while (kill(owner, 0) == 0)
        usleep(1000);
    meet();
    await_end();
    _exit(EXIT_SUCCESS);
}

static void child_exits_owner(void)
{
    map_pieces(0, 2);
    CUipcMemHandle handle = take_handle(range);
    pid_t child = fork();
    if (child == 0) {
        alarm(LONGEST_SCENE_SECONDS);
        exit(EXIT_SUCCESS);
    }
    int status;
    waitpid(child, &status, 0);
    EXPECT(status, 0);
    send_handle(handle);
    meet();
    unmap_pieces(0, 2);
    meet();
}

/* A child's closing of the lock file must not take the peer's locks with it. */
static void child_exits_peer(void)
{
    open_handle(receive_handle());
    EXPECT(find_lock_file() >= 0, true);
    pid_t child = fork();
    if (child == 0)
        _exit(find_lock_file() >= 0);
    int status;
    waitpid(child, &status, 0);
    EXPECT(status, 0);
    meet();
    meet();
}

static void executing_owner(void)
{
    offer_two_pieces();
    meet();
    execlp("bash", "bash", "-c", "printf . >&100; cat <&100 >/dev/null", NULL);
    exit(EXIT_FAILURE);
}

static void stay_in_exit_handler(void)
{
    meet();
    await_end();
}

/* This handler stands for the driver's own, after which it must not be called. */
static void exiting_owner(void)
{
    atexit(stay_in_exit_handler);
    offer_two_pieces();
    meet();
}

static void (*small_step)(void);
static CUcontext main_context;

static void *run_small_step(void *unused)
{
    MUST(cuCtxSetCurrent(main_context));
    pthread_cancel(pthread_self());
    small_step();
    small_step = NULL;
    return unused;
}

/* With a cancellation pending, which no driver call acts on. */
static void on_small_stack(void (*step)(void))
{
    pthread_attr_t attributes;
    pthread_t thread;
    small_step = step;
    MUST(cuCtxGetCurrent(&main_context));
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, greatest(SMALL_STACK, (uint64_t)PTHREAD_STACK_MIN));
    EXPECT(pthread_create(&thread, &attributes, run_small_step, NULL), 0);
    pthread_join(thread, NULL);
    EXPECT(small_step == NULL, true);
}

static CUipcMemHandle shared_handle;

static void export_range(void)
{
    shared_handle = take_handle(range);
}

static void unmap_first(void)
{
    unmap_pieces(0, 1);
}

static void small_owner(void)
{
    map_pieces(0, 2);
    on_small_stack(export_range);
    send_handle(shared_handle);
    meet();
    on_small_stack(unmap_first);
    meet();
}

static void open_close_and_open(void)
{
    MUST(cuIpcCloseMemHandle(open_handle(shared_handle)));
    open_handle(shared_handle);
    shared_handle.reserved[sizeof shared_handle - 1] ^= 1;
    EXPECT(try_open(shared_handle), CUDA_ERROR_INVALID_VALUE);
}

static void small_peer(void)
{
    shared_handle = receive_handle();
    on_small_stack(open_close_and_open);
    meet();
    meet();
}

/* Until the peer has all its opens, the mappings after the first two keep changing. */
static void *change_mappings(void *stop)
{
    MUST(cuCtxSetCurrent(main_context));
    while (!*(_Atomic bool *)stop) {
        map_pieces(2, 1);
        take_handle(range);
        unmap_pieces(2, 1);
    }
    return NULL;
}

static void threads_owner(void)
{
    pthread_t thread;
    _Atomic bool stop = false;
    offer_two_pieces();
    MUST(cuCtxGetCurrent(&main_context));
    pthread_create(&thread, NULL, change_mappings, &stop);
    meet();
    stop = true;
    pthread_join(thread, NULL);
    unmap_pieces(0, 2);
    meet();
}

static void *map_and_unmap(void *stop)
{
    static _Atomic size_t next_piece = 2;
    size_t piece = next_piece++;
    MUST(cuCtxSetCurrent(main_context));
    while (!*(_Atomic bool *)stop) {
        map_pieces(piece, 1);
        unmap_pieces(piece, 1);
    }
    return NULL;
}

/* An export comes between the driver's unmap of other memory in the range and that call's end. */
static void unmapping_owner(void)
{
    pthread_t threads[4];
    _Atomic bool stop = false;
    map_pieces(0, 2);
    MUST(cuCtxGetCurrent(&main_context));
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_create(&threads[i], NULL, map_and_unmap, &stop);
    for (int turn = 0; turn < 300; turn++) {
        take_handle(range);
        usleep(500);
    }
    stop = true;
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
}

static void idle_peer(void)
{
}

static void *open_repeatedly(void *last)
{
    MUST(cuCtxSetCurrent(main_context));
    for (int turn = 0; turn < 50; turn++) {
        CUdeviceptr start = open_handle(shared_handle);
        check(start + PIECE, 1, 1 + PIECE_WORDS, NULL);
        MUST(cuIpcCloseMemHandle(start));
    }
    *(CUdeviceptr *)last = open_handle(shared_handle);
    return NULL;
}

static void threads_peer(void)
{
    pthread_t threads[4];
    CUdeviceptr last[COUNT_OF(threads)];
    shared_handle = receive_handle();
    MUST(cuCtxGetCurrent(&main_context));
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_create(&threads[i], NULL, open_repeatedly, &last[i]);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        pthread_join(threads[i], NULL);
        EXPECT(last[i], last[0]);
    }
    EXPECT(take_errors(), 0);
    meet();
    meet();
}

/* The program takes the lowest free descriptor for its own stdin. It looks before the peer can
 * connect, since accept gives that number to the thread for a moment. */
static void no_stdio_owner(void)
{
    map_pieces(0, 2);
    close(STDIN_FILENO);
    CUipcMemHandle handle = take_handle(range);
    EXPECT(fcntl(STDIN_FILENO, F_GETFD), -1);
    send_handle(handle);
    await_end();
}

static void no_stdio_peer(void)
{
    close(STDIN_FILENO);
    open_handle(receive_handle());
    EXPECT(fcntl(STDIN_FILENO, F_GETFD), -1);
}

const struct scene guest_scenes[] = {
    {"thread", thread_owner, thread_peer},
    {"fork", forking_owner, open_until_owner_has_gone},
    {"child-exits", child_exits_owner, child_exits_peer},
    {"exec", executing_owner, open_until_owner_has_gone},
    {"exit", exiting_owner, open_until_owner_has_gone},
    {"small-stack", small_owner, small_peer},
    {"threads", threads_owner, threads_peer},
    {"unmapping", unmapping_owner, idle_peer},
    {"no-stdio", no_stdio_owner, no_stdio_peer},
    {0},
};
