/* Scenes in which the program closes the shim's descriptors, and its own files take their numbers.
 * The driver's are spared, so that the program can go on. */
#include "e2e/sharing/pair.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

static int find_listener(void)
{
    for (int fd = 0; fd < 1024; fd++) {
        struct sockaddr_un address = {0};
        if (getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0 &&
            strncmp(address.sun_path + 1, "cudafix-ipc", strlen("cudafix-ipc")) == 0)
            return fd;
    }
    exit(EXIT_FAILURE);
}

static int replace(int fd, int own)
{
    EXPECT(dup2(own, fd), fd);
    close(own);
    return fd;
}

static int replace_lock_file(void)
{
    return replace(find_lock_file(), open("own-file", O_RDWR | O_CREAT, 0600));
}

/* With a socket of the program's, at which a client waits. */
static int replace_listener(void)
{
    struct sockaddr_un address = {AF_UNIX, "own-socket"};
    int own = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    unlink(address.sun_path);
    EXPECT(bind(own, (struct sockaddr *)&address, sizeof address) || listen(own, 1), 0);
    EXPECT(connect(socket(AF_UNIX, SOCK_STREAM, 0), (struct sockaddr *)&address, sizeof address),
           0);
    return replace(find_listener(), own);
}

static bool is_open_in_child(int fd)
{
    int status;
    pid_t child = fork();
    if (child == 0)
        _exit(fcntl(fd, F_GETFD) < 0);
    return waitpid(child, &status, 0) == child && status == 0;
}

static void closed_socket_owner(void)
{
    CUipcMemHandle handle;
    offer_two_pieces();
    int listener = replace_listener();
    meet();
    meet();
    usleep(200000); /* for the thread to find its socket gone, even if it starts slowly */
    EXPECT(accept(listener, NULL, NULL) >= 0, true);
    EXPECT(is_open_in_child(listener), true);
    EXPECT(cuIpcGetMemHandle(&handle, range), CUDA_ERROR_INVALID_VALUE);
}

static void closed_socket_peer(void)
{
    CUipcMemHandle handle = receive_handle();
    meet();
    EXPECT(try_open(handle), CUDA_ERROR_INVALID_VALUE);
    meet();
}

static bool is_locked(int fd)
{
    struct flock all = {.l_type = F_WRLCK};
    return fcntl(fd, F_GETLK, &all) != 0 || all.l_type != F_UNLCK;
}

static void closed_file_owner(void)
{
    offer_two_pieces();
    int file = replace_lock_file();
    meet();
    meet();
    EXPECT(is_locked(file), false);
    EXPECT(is_open_in_child(file), true);
    meet();
}

static void closed_file_peer(void)
{
    CUipcMemHandle handle = receive_handle();
    meet();
    EXPECT(has_words(open_handle(handle), 2 * PIECE_WORDS, 1), true);
    meet();
    meet();
}

static void growing_owner(void)
{
    offer_two_pieces();
    map_pieces(2, 1);
    send_handle(take_handle(range));
    meet();
    EXPECT(is_locked(open("own-file", O_RDWR)), false);
    unmap_pieces(2, 1);
    meet();
}

static void closing_peer(void)
{
    CUdeviceptr first = open_handle(receive_handle());
    int file = replace_lock_file();
    EXPECT(is_open_in_child(file), true);
    CUdeviceptr grown = open_handle(receive_handle());
    meet();
    meet();
    MUST(cuIpcCloseMemHandle(grown));
    MUST(cuIpcCloseMemHandle(first));
    EXPECT(fcntl(file, F_GETFD) >= 0, true);
    EXPECT(find_lock_file(), -1);
}

const struct scene closed_scenes[] = {
    {"closed-socket", closed_socket_owner, closed_socket_peer},
    {"closed-file", closed_file_owner, closed_file_peer},
    {"closed-in-peer", growing_owner, closing_peer},
    {0},
};
