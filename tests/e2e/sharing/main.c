/* sharing SCENE [VARIABLE=VALUE...] plays a scene, with those settings in the peer alone.
 * sharing kills ROUNDS kills one side at a time. */
#include "e2e/sharing/pair.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define CHANNEL 100

CUdeviceptr range;
static pid_t other;

void expect(long actual, long expected, const char *text, const char *file, int line)
{
    if (actual == expected)
        return;
    fprintf(stderr, "%s:%d: %s is %ld, not %ld\n", file, line, text, actual, expected);
    exit(EXIT_FAILURE);
}

void start_owner(void)
{
    gpu_start();
    MUST(cuMemAddressReserve(&range, MOST_PIECES * PIECE, 0, 0, 0));
}

void map_pieces(size_t first, size_t count)
{
    CUmemAllocationProp props = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    CUmemAccessDesc access = {props.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    for (size_t piece = first; piece < first + count; piece++) {
        CUmemGenericAllocationHandle memory;
        MUST(cuMemCreate(&memory, PIECE, &props, 0));
        MUST(cuMemMap(range + piece * PIECE, PIECE, 0, memory, 0));
        MUST(cuMemRelease(memory));
    }
    MUST(cuMemSetAccess(range + first * PIECE, count * PIECE, &access, 1));
}

void unmap_pieces(size_t first, size_t count)
{
    MUST(cuMemUnmap(range + first * PIECE, count * PIECE));
}

void write_words(CUdeviceptr address, uint64_t words, uint64_t seed)
{
    fill(address, words, seed, NULL);
    MUST(cuCtxSynchronize());
}

bool has_words(CUdeviceptr address, uint64_t words, uint64_t seed)
{
    check(address, words, seed, NULL);
    return take_errors() == 0;
}

bool is_mapped(CUdeviceptr address)
{
    CUdeviceptr base;
    size_t size;
    return cuMemGetAddressRange_v2(&base, &size, address) == CUDA_SUCCESS;
}

CUipcMemHandle take_handle(CUdeviceptr address)
{
    CUipcMemHandle handle;
    MUST(cuIpcGetMemHandle(&handle, address));
    return handle;
}

CUresult try_open(CUipcMemHandle handle)
{
    CUdeviceptr address;
    return cuIpcOpenMemHandle_v2(&address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
}

CUdeviceptr open_handle(CUipcMemHandle handle)
{
    CUdeviceptr address;
    MUST(cuIpcOpenMemHandle_v2(&address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    return address;
}

static void put(const void *bytes, size_t size)
{
    EXPECT(send(CHANNEL, bytes, size, MSG_NOSIGNAL), size);
}

static void get(void *bytes, size_t size)
{
    EXPECT(recv(CHANNEL, bytes, size, MSG_WAITALL), size);
}

void send_handle(CUipcMemHandle handle)
{
    put(&handle, sizeof handle);
}

CUipcMemHandle receive_handle(void)
{
    CUipcMemHandle handle;
    get(&handle, sizeof handle);
    return handle;
}

void meet(void)
{
    char byte = 0;
    put(&byte, 1);
    get(&byte, 1);
}

/* The first process reaps each side as it ends. */
void await_end(void)
{
    while (kill(other, 0) == 0)
        usleep(1000);
}

void close_channel(void)
{
    close(CHANNEL);
}

pid_t other_pid(void)
{
    return other;
}

void offer_two_pieces(void)
{
    map_pieces(0, 2);
    write_words(range, 2 * PIECE_WORDS, 1);
    send_handle(take_handle(range));
}

void offer_and_stay(void)
{
    offer_two_pieces();
    await_end();
}

size_t count_entries(const char *folder)
{
    size_t count = 0;
    DIR *entries = opendir(folder);
    if (!entries)
        exit(EXIT_FAILURE);
    while (readdir(entries))
        count++;
    closedir(entries);
    return count;
}

int find_lock_file(void)
{
    for (int fd = 0; fd < 1024; fd++) {
        char path[32];
        char target[64] = "";
        snprintf(path, sizeof path, DESCRIPTORS "/%d", fd);
        if (readlink(path, target, sizeof target - 1) > 0 && strstr(target, "memfd:cudafix-ipc"))
            return fd;
    }
    return -1;
}

void leave_descriptors(int count)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    for (limit.rlim_cur = 0; count > 0 || fcntl((int)limit.rlim_cur, F_GETFD) >= 0;
         limit.rlim_cur++)
        count -= fcntl((int)limit.rlim_cur, F_GETFD) < 0;
    EXPECT(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

static const struct scene *find_scene(const char *name)
{
    const struct scene *lists[] = {memory_scenes, guest_scenes, refusal_scenes, closed_scenes};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (const struct scene *scene = lists[i]; scene->name; scene++)
            if (strcmp(scene->name, name) == 0)
                return scene;
    fprintf(stderr, "no scene is called %s\n", name);
    exit(EXIT_FAILURE);
}

static int play_side(const char *side, const struct scene *scene)
{
    alarm(LONGEST_SCENE_SECONDS);
    put(&(pid_t){getpid()}, sizeof other);
    get(&other, sizeof other);
    if (strcmp(side, "--owner") == 0) {
        start_owner();
        scene->owner();
    } else {
        gpu_start();
        scene->peer();
    }
    return EXIT_SUCCESS;
}

static void start_side(char *program, char *side, char *scene, int channel, char **settings)
{
    if (fork() != 0)
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(channel, CHANNEL);
    for (; *settings; settings++)
        putenv(*settings);
    execv("/proc/self/exe", (char *[]){program, side, scene, NULL});
    _exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return EXIT_FAILURE;
    if (argc == 3 && argv[1][0] == '-')
        return play_side(argv[1], find_scene(argv[2]));
    if (argc == 3 && strcmp(argv[1], "kills") == 0)
        return kill_at_random((unsigned)strtoul(argv[2], NULL, 10));
    int channel[2];
    EXPECT(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel), 0);
    EXPECT(channel[1] < CHANNEL, true);
    start_side(argv[0], "--owner", argv[1], channel[0], argv + argc);
    start_side(argv[0], "--peer", argv[1], channel[1], argv + 2);
    close(channel[0]);
    close(channel[1]);
    /* Only a scene sends SIGKILL. */
    bool has_failed = false;
    for (int status; wait(&status) > 0;)
        has_failed |= status != 0 && status != SIGKILL;
    return has_failed;
}
