// The main loop of `matmul_few`, compiled once for each weight type.

// Multiplies a row of a tile by this slice's share of the staged strips, which begin at `first`.
INLINE void T(multiply_staged)(global const uchar *tile, global const uint *grid,
                               local const Strip *inputs, int first, int count, int slice,
                               int slices, float sums[PANEL_ROWS]) {
    tile += (size_t)(first / CHUNK_STRIPS) * CHUNK_BYTES;
    int chunks = count / CHUNK_STRIPS;
    // Unrolling a chunk lets all its loads start at once, and makes its decoder's shifts constants.
    _Pragma("unroll 1") for (int chunk = slice; chunk < chunks; chunk += slices) {
        global const uchar *own = tile + chunk * CHUNK_BYTES;
#if PANEL_ROWS == 1
#pragma unroll
#else  // several rows' inputs would take too many registers
#pragma unroll 2
#endif
        for (int i = 0; i < CHUNK_STRIPS; i++) {
            Strip w = T(weight_strip)(own, i, LANE, grid);
            local const Strip *x = inputs + chunk * CHUNK_STRIPS + i;
            UNROLLED_FOR (int r = 0; r < PANEL_ROWS; r++)
                sums[r] = T(dot_strips)(w, x[r * STAGED_STRIPS], sums[r]);
        }
    }
#if BLOCK_STRIPS < CHUNK_STRIPS
    _Pragma("unroll 1") for (int i = chunks * CHUNK_STRIPS + slice; i < count; i += slices) {
        Strip w = T(weight_strip)(tile, i, LANE, grid);
        UNROLLED_FOR (int r = 0; r < PANEL_ROWS; r++)
            sums[r] = T(dot_strips)(w, inputs[r * STAGED_STRIPS + i], sums[r]);
    }
#endif
}
