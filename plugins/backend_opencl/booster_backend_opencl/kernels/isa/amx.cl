// Intel's AMX, beside AVX-512. One instruction multiplies 16 rows of inputs by a tile's codes,
// which lie in memory just as it wants them. Fewer rows, and all scaling, are left to AVX-512.

#define MATRIX_ROWS 16

typedef struct {
    uchar palette, unused[15];
    ushort row_bytes[16];
    uchar rows[16];
} TileConfig;

// Registers 0 to 3 hold dot products, 4 and 5 inputs, and 6 and 7 codes.
INLINE void begin_matrices(const int words) {
    const int input_bytes = 4 * words;
    TileConfig config = {
        .palette = 1,
        .row_bytes = {64, 64, 64, 64, input_bytes, input_bytes, 64, 64},
        .rows = {16, 16, 16, 16, 16, 16, words, words},
    };
    COMPILER_BARRIER();
    __builtin_ia32_tile_loadconfig(&config);
}

INLINE void end_matrices(void) { __builtin_ia32_tilerelease(); }

#define MULTIPLY_TILE(dots_register, inputs_register, codes_register, tile)    \
    __builtin_ia32_tileloadd64(codes_register, codes[tile], 64);               \
    __builtin_ia32_tilezero(dots_register);                                    \
    __builtin_ia32_tdpbsud(dots_register, inputs_register, codes_register);    \
    __builtin_ia32_tilestored64(dots_register, dots[tile], 64)

// dots[tile][row] is the dot product of `words` words of the tile's codes and of the row's inputs.
// Tile registers are not renamed, so calls take turns with two sets of them.
INLINE void multiply_matrices(int16 dots[2][MATRIX_ROWS], const uint16 *const codes[2],
                              global const int *inputs, size_t row_bytes, const int words,
                              const int turn) {
    if (turn % 2 == 0) {
        __builtin_ia32_tileloadd64(4, (const void *)(size_t)inputs, row_bytes);
        MULTIPLY_TILE(0, 4, 6, 0);
        MULTIPLY_TILE(1, 4, 7, 1);
    } else {
        __builtin_ia32_tileloadd64(5, (const void *)(size_t)inputs, row_bytes);
        MULTIPLY_TILE(2, 5, 6, 0);
        MULTIPLY_TILE(3, 5, 7, 1);
    }
}
