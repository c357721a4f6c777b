/* Times what out-of-memory costs, and prints "name nanoseconds". bench.py runs it.
 *
 *   waits alone       100 refusals, as a search for a batch size causes them
 *   waits neighbour   the same while another process holds a quarter of the card
 *   waits wake        from a neighbour's free to the return of the call that waited for it */
#include "support/gpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define WAKES 5

static int to_neighbour[2];
static int from_neighbour[2];

static void send(int fd, uint64_t word)
{
    if (write(fd, &word, sizeof word) != sizeof word)
        exit(EXIT_FAILURE);
}

static bool receive(int fd, uint64_t *word)
{
    return read(fd, word, sizeof *word) == sizeof *word;
}

/* Holds a quarter of the card, and frees it after each delay that it is sent. */
static void be_neighbour(void)
{
    gpu_start();
    uint64_t size = free_memory() / 4;
    for (uint64_t delay_us;;) {
        CUdeviceptr held;
        MUST(cuMemAlloc_v2(&held, size));
        send(from_neighbour[1], 0);
        if (!receive(to_neighbour[0], &delay_us))
            return;
        usleep((useconds_t)delay_us);
        MUST(cuMemFree_v2(held));
        send(from_neighbour[1], monotonic_ns());
        if (!receive(to_neighbour[0], &delay_us))
            return;
    }
}

/* A model is in memory, and each try allocates a little before it asks for too much. */
static void search(void)
{
    CUdeviceptr model;
    CUdeviceptr batch;
    MUST(cuMemAlloc_v2(&model, free_memory() / 2));
    uint64_t room = free_memory();
    uint64_t spent = 0;
    for (uint64_t attempt = 0; attempt < 100; attempt++) {
        CUdeviceptr input;
        MUST(cuMemAlloc_v2(&input, 16 * MIB));
        uint64_t start = monotonic_ns();
        if (cuMemAlloc_v2(&batch, room + (room * 4 >> attempt % 20)) != CUDA_ERROR_OUT_OF_MEMORY)
            exit(EXIT_FAILURE);
        spent += monotonic_ns() - start;
        MUST(cuMemFree_v2(input));
    }
    printf("search %llu\n", (unsigned long long)spent);
}

static void wake(void)
{
    CUdeviceptr ballast;
    MUST(cuMemAlloc_v2(&ballast, free_memory() - GIB));
    uint64_t longest = 0;
    for (uint64_t round = 0; round < WAKES; round++) {
        CUdeviceptr address;
        uint64_t freed_ns;
        send(to_neighbour[1], 300000 + 37000 * round);
        MUST(cuMemAlloc_v2(&address, 2 * GIB));
        uint64_t returned_ns = monotonic_ns();
        if (!receive(from_neighbour[0], &freed_ns))
            exit(EXIT_FAILURE);
        longest = greatest(longest, saturating_sub(returned_ns, freed_ns));
        MUST(cuMemFree_v2(address));
        send(to_neighbour[1], 0);
        receive(from_neighbour[0], &freed_ns);
    }
    printf("wake %llu\n", (unsigned long long)longest);
}

int main(int argc, char **argv)
{
    if (argc != 2 || pipe(to_neighbour) != 0 || pipe(from_neighbour) != 0)
        return EXIT_FAILURE;
    bool has_neighbour = strcmp(argv[1], "alone") != 0;
    if (has_neighbour && fork() == 0) {
        close(to_neighbour[1]);
        be_neighbour();
        return EXIT_SUCCESS;
    }
    close(from_neighbour[1]);
    uint64_t ready;
    if (has_neighbour && !receive(from_neighbour[0], &ready))
        return EXIT_FAILURE;
    gpu_start();
    if (strcmp(argv[1], "wake") == 0)
        wake();
    else
        search();
    close(to_neighbour[1]);
    wait(NULL);
    return EXIT_SUCCESS;
}
