/* Times mapping a 1920x1080 RGBA buffer against the copies that it needs, in turn, and measures
 * what FRAMES frames leave behind: frames FRAMES. Prints "name value". bench.py runs it. */
#include "gl/window.h"
#include "support/gpu.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#define WORDS (1920 * 1080)
#define SIZE (4 * WORDS)

static void copy_bare(GLuint buffer, void *pinned, CUdeviceptr memory, CUstream stream)
{
    glBindBuffer(GL_ARRAY_BUFFER, buffer);
    glGetBufferSubData(GL_ARRAY_BUFFER, 0, SIZE, pinned);
    MUST(cuMemcpyHtoDAsync_v2(memory, pinned, SIZE, stream));
    MUST(cuMemcpyDtoHAsync_v2(pinned, memory, SIZE, stream));
    MUST(cuStreamSynchronize(stream));
    glBufferSubData(GL_ARRAY_BUFFER, 0, SIZE, pinned);
}

static void map_and_unmap(CUgraphicsResource resource, CUstream stream)
{
    MUST(cuGraphicsMapResources(1, &resource, stream));
    MUST(cuGraphicsUnmapResources(1, &resource, stream));
}

static long long heap_in_use(void)
{
    struct mallinfo2 heap = mallinfo2();
    return (long long)heap.uordblks + (long long)heap.hblkhd;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    window_open(NULL);
    gpu_start();
    GLuint buffer = buffer_of_words(WORDS, 0);
    CUstream stream = new_stream();
    CUgraphicsResource resource;
    CUdeviceptr memory;
    void *pinned;
    MUST(cuGraphicsGLRegisterBuffer(&resource, buffer, 0));
    MUST(cuMemAlloc_v2(&memory, SIZE));
    MUST(cuMemAllocHost_v2(&pinned, SIZE));

    /* In runs, so that neither finds the cache as the other left it. The first is to warm up. */
    uint64_t bare_ns = 0;
    uint64_t mapped_ns = 0;
    for (int run = 0; run <= 5; run++) {
        uint64_t start = monotonic_ns();
        for (int frame = 0; frame < 20; frame++)
            copy_bare(buffer, pinned, memory, stream);
        uint64_t middle = monotonic_ns();
        for (int frame = 0; frame < 20; frame++)
            map_and_unmap(resource, stream);
        bare_ns += run > 0 ? middle - start : 0;
        mapped_ns += run > 0 ? monotonic_ns() - middle : 0;
    }
    printf("bare %llu\nmapped %llu\n", (unsigned long long)bare_ns / 100,
           (unsigned long long)mapped_ns / 100);

    uint64_t device_before = free_memory();
    long long heap_before = heap_in_use();
    for (long frames = strtol(argv[1], NULL, 10); frames > 0; frames--)
        map_and_unmap(resource, stream);
    printf("heap_growth %lld\n", heap_in_use() - heap_before);
    printf("device_growth %lld\n", (long long)(device_before - free_memory()));
    return word_of_buffer(buffer, WORDS - 1) != WORDS - 1;
}
