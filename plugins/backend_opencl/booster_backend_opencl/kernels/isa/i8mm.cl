// Arm's `smmla`, beside NEON: Apple's M2, Graviton 3 and later CPUs. It multiplies two rows of
// eight bytes by two other such rows, which is twice the work of an `sdot`.

#define MATRIX_ROWS 12

INLINE void begin_matrices(const int words) {}
INLINE void end_matrices(void) {}

INLINE int4 smmla(int4 sums, int4 inputs, int4 codes) {
    __asm__("smmla %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(inputs), "w"(codes));
    return sums;
}

// dots[tile][row] is the dot product of `words` words of the tile's codes and of the row's inputs.
INLINE void multiply_matrices(int16 dots[2][MATRIX_ROWS], const uint16 *const codes[2],
                              global const int *inputs, size_t row_bytes, const int words,
                              const int turn) {
    int4 row_pairs[MATRIX_ROWS / 2][4];
    UNROLLED_FOR (int pair = 0; pair < MATRIX_ROWS / 2; pair++) {
        global const int2 *first = (global const int2 *)inputs + 2 * pair * (row_bytes / 8);
        UNROLL_TO(i, words / 2, 4) row_pairs[pair][i] = (int4)(first[i], first[row_bytes / 8 + i]);
    }
    // Each round takes four lanes of a tile. A lane's two words must lie side by side.
    for (int round = 0; round < 8; round++) {
        int tile = round / 4, quarter = round % 4;
        int4 low_lanes[4], high_lanes[4];
        UNROLL_TO(i, words / 2, 4) {
            int4 even = ((const int4 *)(codes[tile] + 2 * i))[quarter];
            int4 odd = ((const int4 *)(codes[tile] + 2 * i + 1))[quarter];
            low_lanes[i] = (int4)(even.x, odd.x, even.y, odd.y);
            high_lanes[i] = (int4)(even.z, odd.z, even.w, odd.w);
        }
        UNROLLED_FOR (int pair = 0; pair < MATRIX_ROWS / 2; pair++) {
            int4 low = 0, high = 0;
            UNROLL_TO(i, words / 2, 4) {
                low = smmla(low, row_pairs[pair][i], low_lanes[i]);
                high = smmla(high, row_pairs[pair][i], high_lanes[i]);
            }
            ((int4 *)&dots[tile][2 * pair])[quarter] = (int4)(low.xy, high.xy);
            ((int4 *)&dots[tile][2 * pair + 1])[quarter] = (int4)(low.zw, high.zw);
        }
    }
}
