// What a CPU's matmuls share. A task is two tiles of the matrix times one band of rows.
//
// The tiles lie far apart, and the next task has the tile after each. So a thread reads two long
// streams at once, which a core gets from memory quicker than one.

#define STREAMS 2
#define AHEAD_BYTES 1024

typedef struct {
    int tile, tiles, apart;
    int tiles_before;  // those of the experts before this one
    int rows;
    global const float *sources[BAND];
    global float16 *targets[BAND];
} Patch;

typedef float16 Sums[STREAMS][BAND];

// The tasks for one band: as many for each thread, and no more than it takes.
INLINE int count_patches(DOING(Matmul)) {
    int threads = c->threads, tiles = op->matrix.height / TILE;
    return min((tiles + STREAMS * threads - 1) / (STREAMS * threads) * threads, tiles);
}

INLINE void find_patch(DOING(Matmul), int task, Patch *patch) {
    int apart = count_patches(c, op), tiles = op->matrix.height / TILE;
    Band band = find_band(c, op, task / apart, BAND);
    patch->tile = task % apart, patch->apart = apart;
    patch->tiles = patch->tile + apart < tiles ? 2 : 1;
    patch->tiles_before = band.expert * tiles, patch->rows = band.count;
    Value source = op->rounded.at ? op->rounded : op->source;
    for (int r = 0; r < band.count; r++) {
        uint row = row_in_band(c, op, band, r);
        patch->sources[r] = floats_of(c, source, op->spread > 1 ? row / op->spread : row);
        patch->targets[r] = row_of(c, op->target, row);
    }
}

// A block is not read in order, so all of the next must be on its way.
#define READ_AHEAD(tile, group)                                          \
    UNROLLED (int at = 0; at < BLOCK_BYTES / BLOCK_GROUPS; at += 64) \
        PREFETCH(tile + (group) * (BLOCK_BYTES / BLOCK_GROUPS) + BLOCK_BYTES + AHEAD_BYTES + at)

INLINE void clear(const Patch *patch, Sums sums) {
    for (int r = 0; r < patch->rows; r++) UNROLLED (int n = 0; n < STREAMS; n++) sums[n][r] = 0.0f;
}

INLINE void finish(DOING(Matmul), const Patch *patch, Sums sums) {
    Vector gain = op->gain, bias = op->bias;
    for (int n = 0, tile = patch->tile; n < patch->tiles; n++, tile += patch->apart) {
        for (int r = 0; r < patch->rows; r++) {
            float16 sum = sums[n][r];
            if (gain) sum *= vector_of(c, gain)[patch->tiles_before + tile];
            if (bias) sum += vector_of(c, bias)[patch->tiles_before + tile];
            patch->targets[r][tile] = sum;
        }
    }
}
