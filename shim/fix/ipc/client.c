/* One request, repeated while the owner is too busy for it, with a limit on the wait. */
#include "fix/ipc/client.h"

#include "config/settings.h"
#include "util/fork_guard.h"
#include "util/io.h"

#include <errno.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LEAST_PATIENCE_NS (10 * SECOND)
#define PAUSE_NS (10 * MILLISECOND)

static enum vmm_reason explain_absence(const struct vmm_handle *handle)
{
    uint16_t network = network_hash();
    if (!network || !handle->network)
        return VMM_OWNER_UNREACHABLE;
    return network == handle->network ? VMM_OWNER_GONE : VMM_OWNER_ELSEWHERE;
}

/* The kernel counts the time down, as in io_sleep. */
static bool await_reply(int socket, uint64_t *patience_ns)
{
    struct timespec rest = {(time_t)(*patience_ns / SECOND), (long)(*patience_ns % SECOND)};
    long ready;
    do
        ready = syscall(SYS_ppoll, &(struct pollfd){socket, POLLIN, 0}, 1, &rest, NULL, 0);
    while (ready < 0 && errno == EINTR);
    *patience_ns = timespec_ns(rest);
    return ready > 0;
}

/* Anyone can take the name of an owner that has gone, so the user is checked from this side too. */
static struct vmm_failure send_request(int socket, const struct request *request)
{
    struct sockaddr_un address;
    socklen_t length = socket_address(request->handle.owner, &address);
    if (connect(socket, (struct sockaddr *)&address, length) != 0)
        return errno == EAGAIN         ? VMM_FAILURE(VMM_NO_ANSWER)
               : errno != ECONNREFUSED ? system_failure(VMM_OPEN_STEP, "connect", errno)
                                       : VMM_FAILURE(VMM_OWNER_GONE);
    if (socket_user(socket) != io_geteuid())
        return VMM_FAILURE(VMM_OTHER_USER);
    bool is_sent = send(socket, request, sizeof *request, MSG_NOSIGNAL) == sizeof *request;
    return VMM_FAILURE(is_sent ? VMM_OK : VMM_NO_ANSWER);
}

static bool has_ordered_extents(const struct reply *reply, uint64_t from)
{
    if (reply->count > BATCH_SIZE)
        return false;
    for (size_t i = 0; i < reply->count; i++) {
        const struct extent *extent = &reply->extents[i];
        if (extent->offset < from || extent->size == 0 ||
            extent->size > saturating_sub(reply->end, extent->offset))
            return false;
        from = extent->offset + extent->size;
    }
    return true;
}

static struct vmm_failure judge_reply(const struct request *request, const struct reply *reply,
                                      size_t descriptor_count)
{
    if (reply->status == REPLY_WRONG_TOKEN)
        return VMM_FAILURE(VMM_WRONG_TOKEN);
    if (reply->status == REPLY_FREED)
        return VMM_FAILURE(VMM_FREED);
    if (reply->status == REPLY_EXITING)
        return VMM_FAILURE(VMM_OWNER_EXITING);
    if (reply->status == REPLY_EXPORT_FAILED && reply->error)
        return driver_failure(VMM_OWNER_STEP, "cuMemExportToShareableHandle",
                              (CUresult)reply->error);
    uint64_t expected = request->from == ASK_FOR_LOCK_FILE ? 1 : reply->count;
    if (reply->status != REPLY_OK || !has_ordered_extents(reply, request->from) ||
        descriptor_count > expected)
        return VMM_FAILURE(VMM_BAD_ANSWER);
    if (expected > 0 && descriptor_count == 0)
        return system_failure(VMM_OPEN_STEP, "receiving a descriptor", EMFILE);
    return VMM_FAILURE(VMM_OK);
}

static struct vmm_failure take_reply(int socket, const struct request *request,
                                     reply_handler *handler, void *data)
{
    struct reply reply;
    struct descriptors descriptors;
    fork_guard_enter();
    ssize_t length = reply_receive(socket, &reply, &descriptors);
    struct vmm_failure failure = length == sizeof reply
                                     ? judge_reply(request, &reply, descriptors.count)
                                     : VMM_FAILURE(length <= 0 ? VMM_NO_ANSWER : VMM_BAD_ANSWER);
    if (!failure.reason)
        failure = handler(&reply, &descriptors, data);
    descriptors_close(&descriptors);
    fork_guard_leave();
    return failure;
}

static struct vmm_failure ask_once(const struct request *request, reply_handler *handler,
                                   void *data, uint64_t *patience_ns)
{
    int socket = socket_create();
    if (socket < 0)
        return system_failure(VMM_OPEN_STEP, "socket", errno);
    struct vmm_failure failure = send_request(socket, request);
    if (!failure.reason)
        failure = await_reply(socket, patience_ns) ? take_reply(socket, request, handler, data)
                                                   : VMM_FAILURE(VMM_NO_ANSWER);
    /* A child that was forked meanwhile has the socket too, and must not get a late reply. */
    shutdown(socket, SHUT_RDWR);
    close(socket);
    return failure;
}

struct vmm_failure client_ask(const struct request *request, reply_handler *handler, void *data)
{
    uint64_t patience_ns = greatest(LEAST_PATIENCE_NS, settings.wait_ns);
    struct vmm_failure failure;
    while ((failure = ask_once(request, handler, data, &patience_ns)).reason == VMM_NO_ANSWER &&
           patience_ns > PAUSE_NS) {
        io_sleep(PAUSE_NS, NULL);
        patience_ns -= PAUSE_NS;
    }
    if (failure.reason == VMM_OWNER_GONE)
        failure.reason = explain_absence(&request->handle);
    return failure;
}
