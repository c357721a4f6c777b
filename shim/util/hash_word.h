/* Hashes of 64-bit words. */
#pragma once

#include <stdint.h>
#include <string.h>

static inline unsigned hash_word(const void *key)
{
    uint64_t word;
    memcpy(&word, key, sizeof word);
    /* Addresses are aligned, and uthash takes the low bits: fold the high ones down. */
    word *= UINT64_C(0x9e3779b97f4a7c15);
    return (unsigned)(word >> 32 ^ word >> 49);
}

/* The hash of a sequence, from that of its start (at first 0) and its next word. */
static inline uint64_t hash_mix(uint64_t hash, uint64_t word)
{
    __uint128_t product = (__uint128_t)(hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}
