/* The functions of include/cudafix.h. */
#define CUDAFIX_IMPLEMENTATION
#pragma GCC visibility push(default)
#include "cudafix.h"
#pragma GCC visibility pop

#include "hook/lifecycle.h"
#include "trace/store.h"
#include "trace/writer.h"

#include <errno.h>

/* A mark before the first driver call starts the trace: the program has asked for one. */
void cudafix_mark(const char *label)
{
    int saved_errno = errno;
    if (lifecycle_start())
        record_mark(label ? label : "");
    errno = saved_errno;
}

int cudafix_dump(void)
{
    int saved_errno = errno;
    bool is_written = lifecycle_is_running() && store_dump_now();
    errno = saved_errno;
    return is_written ? 0 : -1;
}

const char *cudafix_version(void)
{
    return CUDAFIX_VERSION;
}
