/* A version 5 UUID is a SHA-1 (FIPS 180-4). It protects nothing here, so it is not worth linking a
 * cryptographic library into the job for. */
#include "formats/legacy_id.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef struct sha1 {
    uint32_t state[5], words[80];
    uint64_t size;
} sha1;

static uint32_t rotate(uint32_t value, int bits)
{
    return value << bits | value >> (32 - bits);
}

static void compress(sha1 *hash)
{
    uint32_t *w = hash->words, v[5];
    memcpy(v, hash->state, sizeof v);
    for (int i = 0; i < 80; i++) {
        if (i >= 16)
            w[i] = rotate(w[i - 3] ^ w[i - 8] ^ w[i - 14] ^ w[i - 16], 1);
        uint32_t mixed = i < 20   ? ((v[1] & v[2]) | (~v[1] & v[3])) + 0x5a827999
                         : i < 40 ? (v[1] ^ v[2] ^ v[3]) + 0x6ed9eba1
                         : i < 60 ? ((v[1] & v[2]) | (v[1] & v[3]) | (v[2] & v[3])) + 0x8f1bbcdc
                                  : (v[1] ^ v[2] ^ v[3]) + 0xca62c1d6;
        uint32_t next[5] = {rotate(v[0], 5) + mixed + v[4] + w[i], v[0], rotate(v[1], 30), v[2],
                            v[3]};
        memcpy(v, next, sizeof v);
    }
    for (int i = 0; i < 5; i++)
        hash->state[i] += v[i];
}

static void add_byte(sha1 *hash, uint8_t byte)
{
    uint32_t *word = &hash->words[hash->size % 64 / 4];
    *word = *word << 8 | byte;
    if (++hash->size % 64 == 0)
        compress(hash);
}

fm_name fm_legacy_id(const char *name)
{
    static const uint8_t url_namespace[] = {0x6b, 0xa7, 0xb8, 0x11, 0x9d, 0xad, 0x11, 0xd1,
                                            0x80, 0xb4, 0x00, 0xc0, 0x4f, 0xd4, 0x30, 0xc8};
    sha1 hash = {.state = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0}};
    for (size_t i = 0; i < sizeof url_namespace; i++)
        add_byte(&hash, url_namespace[i]);
    for (; *name; name++)
        add_byte(&hash, (uint8_t)*name);
    uint64_t bits = hash.size * 8;
    add_byte(&hash, 0x80);
    while (hash.size % 64 != 56)
        add_byte(&hash, 0);
    for (int shift = 56; shift >= 0; shift -= 8)
        add_byte(&hash, (uint8_t)(bits >> shift));

    const uint32_t *h = hash.state;
    fm_name id;
    snprintf(id.text, sizeof id.text, "legacy-%08x-%04x-5%03x-%04x-%04x%08x", h[0], h[1] >> 16,
             h[1] & 0xfff, (h[2] >> 16 & 0x3fff) | 0x8000, h[2] & 0xffff, h[3]);
    return id;
}
