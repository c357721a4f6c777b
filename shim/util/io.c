/* Calls that would be cancellation points go through syscall(). */
#include "util/io.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KERNEL_SIGSET_SIZE 8

static int write_all(int fd, const char *bytes, size_t count)
{
    while (count > 0) {
        ssize_t written = syscall(SYS_write, fd, bytes, count);
        if (written < 0 && errno != EINTR)
            return errno;
        if (written > 0) {
            bytes += written;
            count -= (size_t)written;
        }
    }
    return 0;
}

int io_write(int fd, const void *bytes, size_t count)
{
    sigset_t signals;
    sigset_t previous;
    sigset_t pending;
    sigemptyset(&signals);
    sigaddset(&signals, SIGPIPE);
    sigaddset(&signals, SIGXFSZ);
    sigaddset(&signals, SIGTTOU);
    pthread_sigmask(SIG_BLOCK, &signals, &previous);
    sigpending(&pending);

    int error = write_all(fd, bytes, count);

    /* Take back the signal that our write raised, but not one that the program had coming. */
    int raised = error == EPIPE ? SIGPIPE : error == EFBIG ? SIGXFSZ : 0;
    if (raised && !sigismember(&pending, raised)) {
        sigemptyset(&signals);
        sigaddset(&signals, raised);
        syscall(SYS_rt_sigtimedwait, &signals, NULL, &(struct timespec){0}, KERNEL_SIGSET_SIZE);
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return error;
}

int io_write_at(int fd, const void *bytes, size_t count, off_t offset)
{
    return lseek(fd, offset, SEEK_SET) < 0 ? errno : io_write(fd, bytes, count);
}

void *io_map_memory(size_t size)
{
    void *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return base == MAP_FAILED ? NULL : base;
}

int io_open(const char *path, int flags)
{
    int fd = (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0666);
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    syscall(SYS_close, fd);
    return moved;
}

int io_stat(int folder, const char *path, struct stat *status, int flags)
{
    return (int)syscall(SYS_newfstatat, folder, path, status, flags);
}

int io_fstat(int fd, struct stat *status)
{
    return (int)syscall(SYS_fstat, fd, status);
}

uid_t io_geteuid(void)
{
    return (uid_t)syscall(SYS_geteuid);
}

size_t io_read_start(const char *path, char *buffer, size_t size)
{
    int fd = io_open(path, O_RDONLY | O_NONBLOCK);
    ssize_t length = fd < 0 ? 0 : syscall(SYS_read, fd, buffer, size - 1);
    if (fd >= 0)
        syscall(SYS_close, fd);
    if (length < 0)
        length = 0;
    buffer[length] = '\0';
    return (size_t)length;
}

/* The kernel counts the time down in REST. */
bool io_sleep(uint64_t duration_ns, const sigset_t *mask)
{
    int saved_errno = errno;
    struct timespec rest = {(time_t)(duration_ns / SECOND), (long)(duration_ns % SECOND)};
    bool is_interrupted;
    do
        is_interrupted =
            syscall(SYS_ppoll, NULL, 0, &rest, mask, KERNEL_SIGSET_SIZE) < 0 && errno == EINTR;
    while (is_interrupted && !mask);
    errno = saved_errno;
    return !is_interrupted;
}

const char *io_describe_error(int error)
{
    static const struct {
        int error;
        char words[36];
    } errors[] = {{EACCES, "Permission denied"},
                  {EDQUOT, "Disk quota exceeded"},
                  {EFBIG, "File too large"},
                  {EIO, "Input/output error"},
                  {ELOOP, "Too many levels of symbolic links"},
                  {EMFILE, "Too many open files"},
                  {ENAMETOOLONG, "File name too long"},
                  {ENODEV, "Files cannot be mapped there"},
                  {ENOENT, "No such file or directory"},
                  {ENOMEM, "Cannot allocate memory"},
                  {ENOSPC, "Too little space left on device"},
                  {ENOTDIR, "Not a directory"},
                  {EPERM, "Operation not permitted"},
                  {EROFS, "Read-only file system"},
                  {ESTALE, "Stale file handle"}};
    for (size_t i = 0; i < COUNT_OF(errors); i++)
        if (errors[i].error == error)
            return errors[i].words;
    return "the system refused";
}
