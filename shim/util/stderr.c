/* Lines on stderr, written only while descriptor 2 can be trusted to be one. */
#include "util/stderr.h"

#include "util/io.h"
#include "util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

static IN_EVERY_PROCESS bool was_open;
static IN_EVERY_PROCESS struct stat original;
static bool is_quiet;

/* In every process, so by the system call that libc would choose: a sandbox may allow no other. */
void stderr_note_original(void)
{
    int saved_errno = errno;
    was_open = fstat(STDERR_FILENO, &original) == 0;
    errno = saved_errno;
}

void stderr_set_quiet(bool quiet)
{
    is_quiet = quiet;
}

/* Once the program has closed descriptor 2, its next file or socket gets that number, and a line
 * from us would corrupt it. A deliberate redirection is inherited by children, and goes to a
 * terminal, a pipe or a log that is appended to. */
static bool is_safe_to_write(void)
{
    struct stat now;
    if (!was_open || io_fstat(STDERR_FILENO, &now) != 0)
        return false;
    if (now.st_dev == original.st_dev && now.st_ino == original.st_ino)
        return true;
    if (fcntl(STDERR_FILENO, F_GETFD) & FD_CLOEXEC)
        return false;
    return S_ISFIFO(now.st_mode) || isatty(STDERR_FILENO) ||
           (S_ISREG(now.st_mode) && fcntl(STDERR_FILENO, F_GETFL) & O_APPEND);
}

/* A program that would have written nothing must not hang on a pipe that nobody reads. */
static bool has_room(void)
{
    struct pollfd output = {.fd = STDERR_FILENO, .events = POLLOUT};
    struct timespec patience = {.tv_sec = 1};
    while (syscall(SYS_ppoll, &output, 1, &patience, NULL, 0) < 0 && errno == EINTR)
        continue;
    return output.revents & POLLOUT;
}

static void write_lines(const char *message, const char *advice, bool may_block)
{
    if (is_quiet)
        return;
    int saved_errno = errno;

    char buffer[2560];
    struct text text = {.data = buffer, .capacity = sizeof buffer - 1, .fd = -1};
    text_put(&text, "cudafix: ");
    text_put_printable(&text, message);
    if (advice) {
        text_put(&text, "\ncudafix:   ");
        text_put_printable(&text, advice);
    }
    buffer[text.length++] = '\n';
    if (is_safe_to_write() && (may_block || has_room()))
        io_write(STDERR_FILENO, buffer, text.length);

    errno = saved_errno;
}

void stderr_put_lines(const char *message, const char *advice)
{
    write_lines(message, advice, false);
}

void stderr_put_log_line(const char *message)
{
    write_lines(message, NULL, true);
}

void stderr_printf(const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    stderr_put_lines(message, NULL);
}
