// The code that the CPU's float and integer matmuls share. A task multiplies two tiles of the
// matrix by one panel of input rows.
//
// The two tiles lie far apart, and the next task takes the tile after each. So a thread reads two
// long streams at once, which a core fetches from memory faster than one.

#define STREAMS 2
#define AHEAD_BYTES 1024

typedef struct {
    int tile, tiles, tile_step;  // the first tile, their number (1 or 2), and their distance
    int tiles_before;            // the tiles of the experts before this one
    int rows;
    global const float *sources[CPU_PANEL_ROWS];
    global float16 *targets[CPU_PANEL_ROWS];
} MatmulTask;

typedef float16 Sums[STREAMS][CPU_PANEL_ROWS];

// The smallest multiple of the thread count that covers all tiles, so that threads get equal work.
INLINE int tasks_per_panel(OP_PARAMS(Matmul)) {
    int threads = c->threads, tiles = op->matrix.height / TILE;
    return min((tiles + STREAMS * threads - 1) / (STREAMS * threads) * threads, tiles);
}

INLINE void find_matmul_task(OP_PARAMS(Matmul), int task_index, MatmulTask *task) {
    int tile_step = tasks_per_panel(c, op), tiles = op->matrix.height / TILE;
    Panel panel = find_panel(c, op, task_index / tile_step);
    task->tile = task_index % tile_step, task->tile_step = tile_step;
    task->tiles = task->tile + tile_step < tiles ? 2 : 1;
    task->tiles_before = panel.expert * tiles, task->rows = panel.count;
    Value source = op->quantized.offset ? op->quantized : op->source;
    for (int r = 0; r < panel.count; r++) {
        uint row = row_in_panel(c, op, panel, r);
        task->sources[r] = floats_of(c, source, op->fan_out > 1 ? row / op->fan_out : row);
        task->targets[r] = row_of(c, op->target, row);
    }
}

// A decoder does not read its block in order, so all of the next block must be prefetched.
#define PREFETCH_BLOCK(tile, group)                                            \
    UNROLLED_FOR (int byte = 0; byte < BLOCK_BYTES / BLOCK_GROUPS; byte += 64) \
        PREFETCH(tile + (group) * (BLOCK_BYTES / BLOCK_GROUPS) + BLOCK_BYTES + AHEAD_BYTES + byte)

INLINE void clear_sums(const MatmulTask *task, Sums sums) {
    for (int r = 0; r < task->rows; r++)
        UNROLLED_FOR (int n = 0; n < STREAMS; n++) sums[n][r] = 0.0f;
}

// Applies the gain and the bias, and stores the results.
INLINE void store_result(OP_PARAMS(Matmul), const MatmulTask *task, Sums sums) {
    Vector gain = op->gain, bias = op->bias;
    for (int n = 0, tile = task->tile; n < task->tiles; n++, tile += task->tile_step) {
        for (int r = 0; r < task->rows; r++) {
            float16 sum = sums[n][r];
            if (gain) sum *= vector_of(c, gain)[task->tiles_before + tile];
            if (bias) sum += vector_of(c, bias)[task->tiles_before + tile];
            task->targets[r][tile] = sum;
        }
    }
}
