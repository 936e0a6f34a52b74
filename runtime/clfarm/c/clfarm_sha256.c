/* SHA-256, as FIPS 180-4 defines it. Most of a hit's time is spent here. */
#include "clfarm_private.h"

#if defined(__x86_64__) && defined(__GNUC__) && !defined(CLFARM_NO_SHA_INSTRUCTIONS)
#define SHA_INSTRUCTIONS
#include <cpuid.h>
#include <immintrin.h>
#endif

static const uint32_t ROUND_CONSTANTS[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
};

typedef void Compress(uint32_t state[8], const unsigned char *block, size_t blocks);

static uint32_t rotate(uint32_t word, int by) { return word >> by | word << (32 - by); }

static void compress_plainly(uint32_t state[8], const unsigned char *block, size_t blocks) {
    for (; blocks; blocks--, block += 64) {
        uint32_t w[64], a = state[0], b = state[1], c = state[2], d = state[3];
        uint32_t e = state[4], f = state[5], g = state[6], h = state[7];
        for (int t = 0; t < 16; t++) {
            const unsigned char *at = block + 4 * t;
            w[t] = (uint32_t)at[0] << 24 | (uint32_t)at[1] << 16 | (uint32_t)at[2] << 8 | at[3];
        }
        for (int t = 16; t < 64; t++) {
            uint32_t x = w[t - 15], y = w[t - 2];
            w[t] = w[t - 16] + (rotate(x, 7) ^ rotate(x, 18) ^ x >> 3) + w[t - 7] +
                   (rotate(y, 17) ^ rotate(y, 19) ^ y >> 10);
        }
        for (int t = 0; t < 64; t++) {
            uint32_t first = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) +
                             ((e & f) ^ (~e & g)) + ROUND_CONSTANTS[t] + w[t];
            uint32_t second =
                (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
            h = g, g = f, f = e, e = d + first, d = c, c = b, b = a, a = first + second;
        }
        state[0] += a, state[1] += b, state[2] += c, state[3] += d;
        state[4] += e, state[5] += f, state[6] += g, state[7] += h;
    }
}

#ifdef SHA_INSTRUCTIONS
__attribute__((target("sha,ssse3"))) static void compress_with_instructions(
    uint32_t state[8], const unsigned char *block, size_t blocks) {
    const __m128i big_endian = _mm_set_epi8(12, 13, 14, 15, 8, 9, 10, 11, 4, 5, 6, 7, 0, 1, 2, 3);
    /* The instructions want the eight words in this order. */
    static const int ORDER[8] = {5, 4, 1, 0, 7, 6, 3, 2};
    uint32_t ordered[8];
    __m128i abef, cdgh, w[4];
    for (int i = 0; i < 8; i++) ordered[i] = state[ORDER[i]];
    memcpy(&abef, ordered, 16);
    memcpy(&cdgh, ordered + 4, 16);
    for (; blocks; blocks--, block += 64) {
        __m128i abef_before = abef, cdgh_before = cdgh, sum;
        memcpy(w, block, 64);
        for (int i = 0; i < 4; i++) w[i] = _mm_shuffle_epi8(w[i], big_endian);
        for (int t = 0; t < 64; t += 4) {
            memcpy(&sum, ROUND_CONSTANTS + t, 16);
            sum = _mm_add_epi32(sum, w[0]);
            cdgh = _mm_sha256rnds2_epu32(cdgh, abef, sum);
            abef = _mm_sha256rnds2_epu32(abef, cdgh, _mm_srli_si128(sum, 8));
            sum = _mm_add_epi32(_mm_sha256msg1_epu32(w[0], w[1]), _mm_alignr_epi8(w[3], w[2], 4));
            w[0] = w[1], w[1] = w[2], w[2] = w[3], w[3] = _mm_sha256msg2_epu32(sum, w[3]);
        }
        abef = _mm_add_epi32(abef, abef_before);
        cdgh = _mm_add_epi32(cdgh, cdgh_before);
    }
    memcpy(ordered, &abef, 16);
    memcpy(ordered + 4, &cdgh, 16);
    for (int i = 0; i < 8; i++) state[ORDER[i]] = ordered[i];
}
#endif

static Compress *best_compress(void) {
#ifdef SHA_INSTRUCTIONS
    /* In a virtual machine the question is slow, so it is asked once. */
    static int known; /* 1: without them. 2: with them. */
    if (!__atomic_load_n(&known, __ATOMIC_RELAXED)) {
        unsigned a, b, c, d;
        bool has = __get_cpuid_count(7, 0, &a, &b, &c, &d) && b >> 29 & 1;
        __atomic_store_n(&known, 1 + has, __ATOMIC_RELAXED);
    }
    if (__atomic_load_n(&known, __ATOMIC_RELAXED) == 2) return compress_with_instructions;
#endif
    return compress_plainly;
}

const char *clfarm_sha256(Arena *arena, Bytes bytes) {
    uint32_t state[8] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                         0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
    Compress *compress = best_compress();
    unsigned char last[128] = {0};
    size_t rest = bytes.size % 64, padded = rest < 56 ? 64 : 128;
    compress(state, (const unsigned char *)bytes.at, bytes.size / 64);
    if (rest) memcpy(last, bytes.at + bytes.size - rest, rest);
    last[rest] = 0x80;
    for (size_t i = 0; i < 8; i++)
        last[padded - 1 - i] = (unsigned char)((uint64_t)bytes.size * 8 >> 8 * i);
    compress(state, last, padded / 64);
    char *digits = NEW(arena, char, 65);
    for (int i = 0; i < 64; i++) digits[i] = HEX_DIGITS[state[i / 8] >> (28 - i % 8 * 4) & 15];
    return digits;
}
