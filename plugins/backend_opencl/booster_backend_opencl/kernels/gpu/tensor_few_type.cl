// The main loop of `tensor_few`, compiled once for each weight type.

INLINE void T(multiply_step)(global const uchar *tile, global const uint *grid, int step,
                             int groups, global const uint4 *inputs[B_FRAGMENTS], int first_vector,
                             float4 sums[B_FRAGMENTS][2]) {
    WEIGHTS w = T(load_step)(tile, grid, step, groups);
    uint group = BLOCK_GROUPS > 1 ? 2 * step + PLACE / 2 : own_group(step, groups);
    UNROLLED_FOR (int h = 0; h < 2; h++) {
        Fragments first = T(fragments)(&w, 2 * h), second = T(fragments)(&w, 2 * h + 1);
        UNROLLED_FOR (int n = 0; n < B_FRAGMENTS; n++) {
            uint4 x = inputs[n][first_vector + 4 * group + PLACE % 2 * 2 + h];
            sums[n][0] = mma_bf16(second.upper, x.hi, mma_bf16(first.upper, x.lo, sums[n][0]));
            sums[n][1] = mma_bf16(second.lower, x.hi, mma_bf16(first.lower, x.lo, sums[n][1]));
        }
    }
}

INLINE void T(multiply_slice)(global const uchar *tile, global const uint *grid, int groups,
                              int slice, int slices, global const uint4 *inputs[B_FRAGMENTS],
                              float4 sums[B_FRAGMENTS][2]) {
    const int chunk_bytes = 2 * CHUNK_STEPS / BLOCK_GROUPS * BLOCK_BYTES;
    int chunks = groups / (2 * CHUNK_STEPS);
    _Pragma("unroll 1") for (int chunk = slice; chunk < chunks; chunk += slices) {
        global const uchar *own = tile + chunk * chunk_bytes;
        int first_vector = chunk * 8 * CHUNK_STEPS;
        if (chunk + slices < chunks)
            UNROLLED_FOR (int at = 0; at < chunk_bytes; at += 128 * TILE)
                prefetch_line(own + slices * chunk_bytes + min(at + 128 * LANE, chunk_bytes - 1));
        UNROLLED_FOR (int step = 0; step < CHUNK_STEPS; step++)
            T(multiply_step)(own, grid, step, 2 * CHUNK_STEPS, inputs, first_vector, sums);
    }
#if BLOCK_GROUPS < 2 * CHUNK_STEPS
    _Pragma("unroll 1")
    for (int step = chunks * CHUNK_STEPS + slice; 2 * step < groups; step += slices)
        T(multiply_step)(tile, grid, step, groups, inputs, 0, sums);
#endif
}
