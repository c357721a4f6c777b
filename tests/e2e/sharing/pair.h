/* Two processes that share mapped memory: an owner, and a peer that opens its handles. */
#pragma once

#include "support/gpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PIECE (2 * MIB)
#define PIECE_WORDS (PIECE / 4)
#define MOST_PIECES 4096
#define LONGEST_SCENE_SECONDS 100

#define EXPECT(actual, expected)                                                                   \
    expect((long)(actual), (long)(expected), #actual, __FILE__, __LINE__)
void expect(long actual, long expected, const char *text, const char *file, int line);

/* Each side starts with a current context, and the owner with a reservation at RANGE. */
struct scene {
    const char *name;
    void (*owner)(void);
    void (*peer)(void);
};
extern const struct scene memory_scenes[];
extern const struct scene guest_scenes[];
extern const struct scene refusal_scenes[];
extern const struct scene closed_scenes[];

extern CUdeviceptr range;
void start_owner(void);

/* Maps new memory from the FIRST piece of the range on, as a program that shares nothing would. */
void map_pieces(size_t first, size_t count);
void unmap_pieces(size_t first, size_t count);

/* These wait for the device. */
void write_words(CUdeviceptr address, uint64_t words, uint64_t seed);
bool has_words(CUdeviceptr address, uint64_t words, uint64_t seed);
bool is_mapped(CUdeviceptr address);

CUipcMemHandle take_handle(CUdeviceptr address);
CUresult try_open(CUipcMemHandle handle);
CUdeviceptr open_handle(CUipcMemHandle handle);

void send_handle(CUipcMemHandle handle);
CUipcMemHandle receive_handle(void);

/* Returns when both sides have come to it. */
void meet(void);

/* Returns once the other side has ended, and its sockets are closed. */
void await_end(void);
void close_channel(void);
pid_t other_pid(void);

/* The owner of many scenes: sends the handle of two pieces, with seed 1, and stays to the end. */
void offer_two_pieces(void);
void offer_and_stay(void);

size_t count_entries(const char *folder);
#define DESCRIPTORS "/proc/self/fd"

/* The descriptor by which an owner knows what a peer has open, or -1. */
int find_lock_file(void);

/* The lowest ulimit -n that leaves COUNT descriptors free. */
void leave_descriptors(int count);

int kill_at_random(unsigned rounds);
