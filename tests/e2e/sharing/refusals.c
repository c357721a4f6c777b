/* Scenes in which one side is not what the other expects. Each socket here is the scene's owner's.
 */
#include "e2e/sharing/pair.h"
#include "fix/ipc/protocol.h"
#include "util/io.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>

#define NOBODY 65534

static struct vmm_handle parse(CUipcMemHandle handle)
{
    struct vmm_handle parsed;
    memcpy(&parsed, &handle, sizeof parsed);
    return parsed;
}

static int connect_to_owner(CUipcMemHandle handle)
{
    struct sockaddr_un address;
    socklen_t length = socket_address(parse(handle).owner, &address);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    EXPECT(connect(fd, (struct sockaddr *)&address, length), 0);
    return fd;
}

/* Past the peer's own checks: how many descriptors the owner gives for the first SIZE bytes. */
static size_t ask_directly(CUipcMemHandle handle, uint64_t from, size_t size)
{
    struct request requests[2] = {{parse(handle), from}};
    struct reply reply;
    struct descriptors descriptors;
    int fd = connect_to_owner(handle);
    send(fd, requests, size, MSG_NOSIGNAL);
    reply_receive(fd, &reply, &descriptors);
    size_t count = descriptors.count;
    descriptors_close(&descriptors);
    close(fd);
    return count;
}

static void refused_peer(void)
{
    EXPECT(try_open(receive_handle()), CUDA_ERROR_INVALID_VALUE);
}

/* For a failure that is injected once, and must leave nothing behind. */
static void refused_once_peer(void)
{
    CUipcMemHandle handle = receive_handle();
    size_t descriptors = count_entries(DESCRIPTORS);
    EXPECT(try_open(handle), CUDA_ERROR_INVALID_VALUE);
    EXPECT(count_entries(DESCRIPTORS), descriptors);
    MUST(cuIpcCloseMemHandle(open_handle(handle)));
    meet();
}

static void give_all_back_owner(void)
{
    meet();
    uint64_t room = free_memory();
    offer_two_pieces();
    meet();
    unmap_pieces(0, 2);
    for (int waited = 0; free_memory() != room && waited < 5000; waited++)
        usleep(1000);
    EXPECT(free_memory(), room);
    meet();
}

static void give_all_back_peer(void)
{
    meet();
    refused_once_peer();
    meet();
}

static void token_peer(void)
{
    CUipcMemHandle handle = receive_handle();
    CUipcMemHandle wrong = handle;
    wrong.reserved[offsetof(struct vmm_handle, token)] ^= 1;
    EXPECT(try_open(wrong), CUDA_ERROR_INVALID_VALUE);
    EXPECT(ask_directly(wrong, 0, sizeof(struct request)), 0);
    EXPECT(ask_directly(wrong, ASK_FOR_LOCK_FILE, sizeof(struct request)), 0);
    EXPECT(ask_directly(handle, 0, sizeof(struct request)), 2);
    open_handle(handle);
    EXPECT(try_open(wrong), CUDA_ERROR_INVALID_VALUE);
    for (size_t i = 0; i < TOKEN_SIZE; i++)
        printf("%02x", parse(handle).token[i]);
    printf("\n");
}

/* Without its mark the handle is the driver's to judge. */
static void damaged_peer(void)
{
    CUipcMemHandle handle = receive_handle();
    for (size_t i = offsetof(struct vmm_handle, check); i < sizeof handle; i++) {
        CUipcMemHandle damaged = handle;
        ((uint8_t *)&damaged)[i] ^= 1U << i % 8;
        EXPECT(try_open(damaged), CUDA_ERROR_INVALID_VALUE);
    }
    EXPECT(cuIpcOpenMemHandle_v2(NULL, handle, 1), CUDA_ERROR_INVALID_VALUE);
    EXPECT(cuIpcOpenMemHandle_v2(&(CUdeviceptr){0}, handle, 6), CUDA_ERROR_INVALID_VALUE);
    open_handle(handle);
}

static void other_user_peer(void)
{
    CUipcMemHandle handle = receive_handle();
    EXPECT(seteuid(NOBODY), 0);
    EXPECT(try_open(handle), CUDA_ERROR_INVALID_VALUE);
    EXPECT(ask_directly(handle, 0, sizeof(struct request)), 0);
    EXPECT(seteuid(0), 0);
    EXPECT(ask_directly(handle, 0, sizeof(struct request)), 2);
}

static void own_handle_owner(void)
{
    map_pieces(0, 1);
    EXPECT(try_open(take_handle(range)), CUDA_ERROR_INVALID_CONTEXT);
}

static void do_nothing(void)
{
}

static void rude_owner(void)
{
    map_pieces(0, 2);
    write_words(range, 2 * PIECE_WORDS, 1);
    CUipcMemHandle handle = take_handle(range);
    size_t descriptors = count_entries(DESCRIPTORS);
    send_handle(handle);
    meet();
    EXPECT(count_entries(DESCRIPTORS) < descriptors + 20, true);
    meet();
}

static void rude_peer(void)
{
    CUipcMemHandle handle = receive_handle();
    int last = -1;
    for (int i = 0; i < 100; i++)
        last = connect_to_owner(handle);
    EXPECT(has_words(open_handle(handle), 2 * PIECE_WORDS, 1), true);
    for (size_t size = 0; size < 2 * sizeof(struct request); size += 8)
        EXPECT(ask_directly(handle, 0, size), size == sizeof(struct request) ? 2 : 0);
    EXPECT(ask_directly(handle, ASK_FOR_LOCK_FILE - 1, sizeof(struct request)), 0);
    /* One that asks and hangs up, and one that asks and never reads. */
    for (int i = 0; i < 2; i++) {
        int fd = connect_to_owner(handle);
        send(fd, &(struct request){parse(handle), 0}, sizeof(struct request), MSG_NOSIGNAL);
        if (i == 0)
            close(fd);
    }
    EXPECT(ask_directly(handle, 0, sizeof(struct request)), 2);
    meet();
    meet();
    EXPECT(recv(last, &(char){0}, 1, 0) <= 0, true);
}

static const struct reply bad_replies[] = {
    {.status = 77},
    {.status = REPLY_EXPORT_FAILED},
    {.end = PIECE, .count = BATCH_SIZE + 1},
    {.end = PIECE, .count = 1, .extents = {{0, 0, 1}}},
    {.end = PIECE, .count = 1, .extents = {{PIECE, UINT64_MAX, 1}}},
    {.end = 4 * PIECE, .count = 2, .extents = {{PIECE, PIECE, 1}, {0, PIECE, 2}}},
    {.end = PIECE},
};

static void *answer_badly(void *listener)
{
    for (size_t i = 0; i <= COUNT_OF(bad_replies); i++) {
        int fd = accept(*(int *)listener, NULL, NULL);
        recv(fd, &(struct request){0}, sizeof(struct request), 0);
        if (i < COUNT_OF(bad_replies))
            reply_send(fd, &bad_replies[i], &(struct descriptors){1, {STDERR_FILENO}});
        else
            send(fd, "short", 5, MSG_NOSIGNAL);
        close(fd);
    }
    return NULL;
}

/* Takes the name of the owner that has ended. */
static void bad_answers_peer(void)
{
    CUipcMemHandle handle = receive_handle();
    struct sockaddr_un address;
    socklen_t length = socket_address(parse(handle).owner, &address);
    int listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    await_end();
    EXPECT(bind(listener, (struct sockaddr *)&address, length) || listen(listener, 1), 0);
    size_t descriptors = count_entries(DESCRIPTORS);
    pthread_t thread;
    pthread_create(&thread, NULL, answer_badly, &listener);
    for (size_t i = 0; i <= COUNT_OF(bad_replies); i++)
        EXPECT(try_open(handle), CUDA_ERROR_INVALID_VALUE);
    pthread_join(thread, NULL);
    EXPECT(count_entries(DESCRIPTORS), descriptors);
}

static void stopping_owner(void)
{
    offer_two_pieces();
    raise(SIGSTOP);
    await_end();
}

static void stopped_peer(void)
{
    CUipcMemHandle handle = receive_handle();
    char path[96];
    snprintf(path, sizeof path, "/proc/%d/status", (int)other_pid());
    for (char status[256] = ""; !strstr(status, "State:\tT"); usleep(1000))
        io_read_start(path, status, sizeof status);
    CUresult result = try_open(handle);
    kill(other_pid(), SIGCONT);
    EXPECT(result, CUDA_ERROR_INVALID_VALUE);
    EXPECT(has_words(open_handle(handle), 2 * PIECE_WORDS, 1), true);
}

static void restore_descriptors(void)
{
    leave_descriptors(100);
}

static void no_descriptors_owner(void)
{
    CUipcMemHandle handle;
    map_pieces(0, 2);
    leave_descriptors(1);
    EXPECT(cuIpcGetMemHandle(&handle, range), CUDA_ERROR_INVALID_VALUE);
    restore_descriptors();
    send_handle(take_handle(range));
    await_end();
}

static void no_descriptors_peer(void)
{
    CUipcMemHandle handle = receive_handle();
    for (int count = 1; count >= 0; count--) {
        leave_descriptors(count);
        EXPECT(try_open(handle), CUDA_ERROR_INVALID_VALUE);
    }
    restore_descriptors();
    open_handle(handle);
}

static void *send_if_exported(void *context)
{
    CUipcMemHandle handle;
    MUST(cuCtxSetCurrent(context));
    if (cuIpcGetMemHandle(&handle, range) == CUDA_SUCCESS)
        send_handle(handle);
    return NULL;
}

/* Of two exports at once, one is to be refused its thread. */
static void no_thread_owner(void)
{
    CUcontext context;
    pthread_attr_t attributes;
    pthread_t thread;
    map_pieces(0, 2);
    write_words(range, 2 * PIECE_WORDS, 1);
    MUST(cuCtxGetCurrent(&context));
    pthread_attr_init(&attributes);
    EXPECT(pthread_create(&thread, &attributes, send_if_exported, context), 0);
    send_if_exported(context);
    pthread_join(thread, NULL);
    meet();
}

static void elsewhere_peer(void)
{
    if (unshare(CLONE_NEWNET) != 0)
        puts("no namespaces");
    else
        refused_peer();
}

/* The third piece is the one that a full card or a refusal is to hit. */
static void unshareable_owner(void)
{
    CUipcMemHandle refused;
    int is_capable = 0;
    map_pieces(0, 2);
    write_words(range, 2 * PIECE_WORDS, 1);
    CUipcMemHandle earlier = take_handle(range);
    map_pieces(2, 1);
    write_words(range + 2 * PIECE, 1, 1);
    EXPECT(cuIpcGetMemHandle(&refused, range), CUDA_ERROR_INVALID_VALUE);
    MUST(
        cuPointerGetAttribute(&is_capable, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, range));
    EXPECT(is_capable, 0);
    send_handle(earlier);
    meet();
    unmap_pieces(2, 1);
    take_handle(range);
}

static void earlier_handle_peer(void)
{
    EXPECT(has_words(open_handle(receive_handle()), 2 * PIECE_WORDS, 1), true);
    meet();
}

static void reexporting_owner(void)
{
    CUmemGenericAllocationHandle memory;
    CUipcMemHandle handle;
    int fd;
    map_pieces(0, 1);
    MUST(cuMemRetainAllocationHandle(&memory, (void *)range));
    MUST(cuMemExportToShareableHandle(&fd, memory, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
    MUST(cuMemImportFromShareableHandle(&memory, (void *)(intptr_t)fd,
                                        CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
    MUST(cuMemMap(range + PIECE, PIECE, 0, memory, 0));
    EXPECT(cuIpcGetMemHandle(&handle, range), CUDA_ERROR_INVALID_VALUE);
}

static void passing_on_peer(void)
{
    CUipcMemHandle handle;
    EXPECT(cuIpcGetMemHandle(&handle, open_handle(receive_handle())), CUDA_ERROR_INVALID_VALUE);
}

const struct scene refusal_scenes[] = {
    {"refused", offer_and_stay, refused_peer},
    {"refused-once", give_all_back_owner, give_all_back_peer},
    {"token", offer_and_stay, token_peer},
    {"damaged", offer_and_stay, damaged_peer},
    {"other-user", offer_and_stay, other_user_peer},
    {"own-handle", own_handle_owner, do_nothing},
    {"rude", rude_owner, rude_peer},
    {"bad-answers", offer_two_pieces, bad_answers_peer},
    {"stopped", stopping_owner, stopped_peer},
    {"no-descriptors", no_descriptors_owner, no_descriptors_peer},
    {"no-thread", no_thread_owner, earlier_handle_peer},
    {"elsewhere", offer_and_stay, elsewhere_peer},
    {"unshareable", unshareable_owner, earlier_handle_peer},
    {"imported", reexporting_owner, do_nothing},
    {"passed-on", offer_and_stay, passing_on_peer},
    {0},
};
