/* The thread waits for no one peer: it answers whichever has sent its request, and hangs up on the
 * one that has been silent longest when it needs the place. A fork waits for the end of its turn,
 * so that the child knows every descriptor that it must close.
 *
 * A thread allocates as it starts and ends, and not every allocator's locks survive a fork. So an
 * export waits for this one to start, and it never ends. */
#include "fix/ipc/server.h"

#include "fix/ipc/kept_descriptor.h"
#include "fix/ipc/lock_file.h"
#include "fix/ipc/reservations.h"
#include "util/fork_guard.h"
#include "util/io.h"
#include "util/lock.h"
#include "util/spare_stack.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define MOST_WAITING 8
#define LONGEST_SILENCE_MS 1000
#define PAUSE_NS (10 * MILLISECOND)
#define START_PAUSE_NS (MILLISECOND / 10)
#define LONGEST_START_NS (500 * MILLISECOND)

static struct owner_name own_name; /* its pid is 0 until the socket listens */
static uint16_t own_network;
static atomic_bool has_started;
static _Atomic uint64_t start_deadline_ns; /* 0 while there is no thread */

/* The listening socket, and then the peers that have not spoken yet, oldest first. */
static struct kept_descriptor sockets[1 + MOST_WAITING];
static size_t waiting_count;

static void hang_up(size_t index)
{
    descriptor_close(&sockets[index]);
    memmove(&sockets[index], &sockets[index + 1], (waiting_count-- - index) * sizeof *sockets);
}

static void answer(int socket)
{
    struct request request;
    if (recv(socket, &request, sizeof request, MSG_TRUNC) != sizeof request ||
        !handle_is_intact(&request.handle))
        return;
    struct reply reply = {0};
    struct descriptors memory = {0};
    reservations_answer(&request, &reply, &memory);
    int lock_file =
        request.from == ASK_FOR_LOCK_FILE && reply.status == REPLY_OK ? lock_file_descriptor() : -1;
    if (lock_file >= 0)
        reply_send(socket, &reply, &(struct descriptors){1, {lock_file}});
    else
        reply_send(socket, &reply, &memory);
    descriptors_close(&memory);
}

/* False if the peer is still in the queue, as when there is no descriptor for it. */
static bool accept_peer(void)
{
    int socket = above_stdio(accept4(sockets[0].fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (socket < 0) {
        bool has_left = errno == EAGAIN;
        if (!has_left && waiting_count > 0)
            hang_up(1);
        return has_left;
    }
    if (socket_user(socket) != io_geteuid()) {
        close(socket);
        return true;
    }
    if (waiting_count == MOST_WAITING)
        hang_up(1);
    sockets[++waiting_count] = descriptor_keep(socket);
    return true;
}

/* False if it got nowhere. */
static bool take_turn(const struct pollfd *polled, int ready_count)
{
    if (ready_count < 0)
        return false;
    for (size_t index = 1, next = 1; index <= waiting_count; next++) {
        if (polled[next].revents)
            answer(descriptor_find(sockets[index]));
        if (polled[next].revents || ready_count == 0)
            hang_up(index);
        else
            index++;
    }
    return !polled[0].revents || accept_peer();
}

static void *serve(void *unused)
{
    prctl(PR_SET_NAME, "cudafix-ipc");
    capture_mode_relax();
    has_started = true;
    for (;;) {
        struct pollfd polled[COUNT_OF(sockets)] = {0};
        for (size_t i = 0; i <= waiting_count; i++)
            polled[i] = (struct pollfd){.fd = sockets[i].fd, .events = POLLIN};
        int ready_count = poll(polled, 1 + waiting_count, waiting_count ? LONGEST_SILENCE_MS : -1);
        if (descriptor_find(sockets[0]) < 0)
            break;
        fork_guard_enter();
        bool has_progressed = take_turn(polled, ready_count);
        fork_guard_leave();
        if (!has_progressed)
            io_sleep(PAUSE_NS, NULL);
    }
    for (;;)
        pause();
    return unused;
}

/* Registered after the driver's own exit handlers, so it runs before they take the driver down. */
static void stop_at_exit(int status, void *unused)
{
    (void)status;
    (void)unused;
    if (own_name.pid == (uint32_t)getpid())
        reservations_stop_answering();
}

static struct vmm_failure open_socket(void)
{
    struct owner_name name = {.pid = (uint32_t)getpid()};
    if (!fill_randomly(&name.nonce, sizeof name.nonce))
        return system_failure(VMM_EXPORT_STEP, "getrandom", errno);
    int error = lock_file_create();
    if (error)
        return system_failure(VMM_EXPORT_STEP, "memfd_create", error);
    own_network = network_hash();
    int socket = socket_create();
    if (socket < 0)
        return system_failure(VMM_EXPORT_STEP, "socket", errno);
    struct sockaddr_un address;
    socklen_t length = socket_address(name, &address);
    if (bind(socket, (struct sockaddr *)&address, length) != 0 || listen(socket, SOMAXCONN) != 0) {
        error = errno;
        close(socket);
        return system_failure(VMM_EXPORT_STEP, "listening on a socket", error);
    }
    sockets[0] = descriptor_keep(socket);
    own_name = name;
    return VMM_FAILURE(VMM_OK);
}

/* With no lock held, since making a thread takes one of the loader's. The wait has a limit
 * because the thread may need that lock too, which a caller inside dlopen holds. */
static struct vmm_failure start_thread(void)
{
    while (!has_started) {
        uint64_t now_ns = monotonic_ns();
        uint64_t deadline_ns = 0;
        if (!atomic_compare_exchange_strong(&start_deadline_ns, &deadline_ns,
                                            now_ns + LONGEST_START_NS)) {
            if (now_ns >= deadline_ns)
                break;
            io_sleep(START_PAUSE_NS, NULL);
            continue;
        }
        pthread_t thread;
        int error = pthread_create(&thread, NULL, serve, NULL);
        if (error) {
            start_deadline_ns = 0;
            return system_failure(VMM_EXPORT_STEP, "pthread_create", error);
        }
        pthread_detach(thread);
        on_exit(stop_at_exit, NULL);
    }
    return VMM_FAILURE(VMM_OK);
}

/* The thread inherits the blocked signals, and no handler's fork waits for the guard held here. */
struct vmm_failure server_start(struct vmm_handle *handle)
{
    sigset_t mask;
    signals_block(&mask);
    fork_guard_enter();
    lock_take(LOCK_IPC_OWNER);
    struct vmm_failure failure =
        own_name.pid ? VMM_FAILURE(descriptor_find(sockets[0]) < 0 ? VMM_CLOSED : VMM_OK)
                     : open_socket();
    handle->owner = own_name;
    handle->network = own_network;
    lock_release(LOCK_IPC_OWNER);
    if (!failure.reason)
        failure = start_thread();
    fork_guard_leave();
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    return failure;
}

bool server_has_name(struct owner_name name)
{
    lock_take(LOCK_IPC_OWNER);
    bool is_own = is_same_owner(name, own_name);
    lock_release(LOCK_IPC_OWNER);
    return is_own;
}

/* A child that kept the socket would keep peers waiting after the owner's end. */
void server_reset_in_child(void)
{
    while (waiting_count > 0)
        hang_up(waiting_count);
    descriptor_close(&sockets[0]);
    own_name = (struct owner_name){0};
    has_started = false;
    start_deadline_ns = 0;
    lock_file_reset_in_child();
}
