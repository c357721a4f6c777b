/* Lets a program talk to libcudafix.so if that is preloaded. There is nothing to link, and without
 * the shim these do nothing. Other languages can look the same three names up at run time. */
#ifndef CUDAFIX_H
#define CUDAFIX_H

#ifdef __cplusplus
extern "C" {
#endif

/* Puts LABEL, of which 256 bytes are kept, among this thread's calls in the trace. */
void cudafix_mark(const char *label) __attribute__((weak));

/* Writes the trace so far, and returns 0; or -1 if there is none to write. Async-signal-safe. */
int cudafix_dump(void) __attribute__((weak));

/* The shim's release, or NULL without the shim. */
const char *cudafix_version(void) __attribute__((weak));

#ifndef CUDAFIX_IMPLEMENTATION

/* Outside position-independent code, the compiler would settle a weak address at link time. */
#if defined(__x86_64__) && !defined(__PIC__)
#define CUDAFIX_FIND(pointer, name)                                                                \
    __asm__(".weak " #name "\n\tmovq " #name "@GOTPCREL(%%rip), %0" : "=r"(pointer))
#else
#define CUDAFIX_FIND(pointer, name) ((pointer) = (name))
#endif

static __inline__ void cudafix_mark_if_loaded(const char *label)
{
    void (*function)(const char *);
    CUDAFIX_FIND(function, cudafix_mark);
    if (function)
        function(label);
}

static __inline__ int cudafix_dump_if_loaded(void)
{
    int (*function)(void);
    CUDAFIX_FIND(function, cudafix_dump);
    return function ? function() : -1;
}

static __inline__ const char *cudafix_version_if_loaded(void)
{
    const char *(*function)(void);
    CUDAFIX_FIND(function, cudafix_version);
    return function ? function() : 0;
}

#define cudafix_mark cudafix_mark_if_loaded
#define cudafix_dump cudafix_dump_if_loaded
#define cudafix_version cudafix_version_if_loaded

#endif

#ifdef __cplusplus
}
#endif

#endif
