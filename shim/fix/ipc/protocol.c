/* Handles, the socket's name, and messages with descriptors. */
#include "fix/ipc/protocol.h"

#include "util/hash_word.h"
#include "util/io.h"

#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(BATCH_SIZE * sizeof(int))];
};

static uint64_t hash_words(const uint64_t *words, size_t count)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < count; i++)
        hash = hash_mix(hash, words[i]);
    return hash;
}

static uint32_t compute_check(struct vmm_handle handle)
{
    uint64_t words[offsetof(struct vmm_handle, token) / sizeof(uint64_t)];
    handle.check = 0;
    memcpy(words, &handle, sizeof words);
    return (uint32_t)hash_words(words, COUNT_OF(words));
}

void handle_seal(struct vmm_handle *handle)
{
    memcpy(handle->mark, HANDLE_MARK, sizeof handle->mark);
    handle->check = compute_check(*handle);
}

bool handle_is_marked(const struct vmm_handle *handle)
{
    static const char zeros[sizeof handle->zeros];
    return memcmp(handle->zeros, zeros, sizeof zeros) == 0 &&
           memcmp(handle->mark, HANDLE_MARK, sizeof handle->mark) == 0;
}

bool handle_is_intact(const struct vmm_handle *handle)
{
    return handle_is_marked(handle) && handle->check == compute_check(*handle);
}

bool is_same_token(const uint8_t a[TOKEN_SIZE], const uint8_t b[TOKEN_SIZE])
{
    unsigned difference = 0;
    for (size_t i = 0; i < TOKEN_SIZE; i++)
        difference |= a[i] ^ b[i];
    return difference == 0;
}

/* glibc 2.17 has no getrandom. */
bool fill_randomly(void *bytes, size_t size)
{
    return syscall(SYS_getrandom, bytes, size, 0) == (long)size;
}

uint16_t network_hash(void)
{
    struct {
        uint64_t boot[5];
        uint64_t network[3];
    } place = {0};
    if (!io_read_start("/proc/sys/kernel/random/boot_id", (char *)place.boot, sizeof place.boot) ||
        readlink("/proc/self/ns/net", (char *)place.network, sizeof place.network) <= 0)
        return 0;
    uint64_t hash = hash_mix(hash_words(place.boot, COUNT_OF(place.boot)),
                             hash_words(place.network, COUNT_OF(place.network)));
    return (uint16_t)(hash % UINT16_MAX + 1);
}

int above_stdio(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return moved;
}

int socket_create(void)
{
    return above_stdio(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

/* An abstract name, which a killed process cannot leave behind. */
socklen_t socket_address(struct owner_name owner, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1,
                          "cudafix-ipc-%u-%08x", owner.pid, owner.nonce);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

uid_t socket_user(int socket)
{
    struct ucred other;
    socklen_t size = sizeof other;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &other, &size) == 0 ? other.uid : (uid_t)-1;
}

bool reply_send(int socket, const struct reply *reply, const struct descriptors *descriptors)
{
    size_t size = descriptors->count * sizeof(int);
    union control control = {.bytes = {0}};
    control.header.cmsg_len = CMSG_LEN(size);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), descriptors->fds, size);
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)reply, sizeof *reply},
                             .msg_iovlen = 1,
                             .msg_control = size ? &control : NULL,
                             .msg_controllen = size ? CMSG_SPACE(size) : 0};
    return sendmsg(socket, &message, MSG_NOSIGNAL) == sizeof *reply;
}

ssize_t reply_receive(int socket, struct reply *reply, struct descriptors *descriptors)
{
    union control control;
    struct msghdr message = {.msg_iov = &(struct iovec){reply, sizeof *reply},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    ssize_t length = recvmsg(socket, &message, MSG_TRUNC | MSG_CMSG_CLOEXEC);
    const struct cmsghdr *header = length < 0 ? NULL : CMSG_FIRSTHDR(&message);
    descriptors->count = 0;
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
        descriptors->count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(descriptors->fds, CMSG_DATA(header), descriptors->count * sizeof(int));
    }
    return length;
}

void descriptors_close(struct descriptors *descriptors)
{
    while (descriptors->count > 0)
        close(descriptors->fds[--descriptors->count]);
}
