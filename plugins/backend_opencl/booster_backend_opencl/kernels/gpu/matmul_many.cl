// The matmul for prompts, with integer dot products. It is compiled for one weight type.
//
// A work-group decodes two strips of each of its tiles' rows into local memory, beside the same
// strips of its panel's input rows. Each work-item then multiplies one row of every tile by
// ROWS_PER_WARP input rows. So a weight is decoded once for the whole panel.

#define ROWS_PER_WARP (PANEL_ROWS / WARPS)
#define COLUMNS (TASK_TILES * TILE)
#define STAGED_STRIPS 2
#define STAGE_FLOATS (STAGED_STRIPS * (COLUMNS + PANEL_ROWS) * 4 * STRIP_VECTORS)

GPU_KERNEL matmul_many(MATMUL_PARAMS) {
    KERNEL_PROLOGUE(SQUARE_FLOATS + LARGER(STAGE_FLOATS, TASK_TILES * PASS_ROWS * SUMS_STRIDE));
    const Task task = FIND_TASK();
    if (can_skip(&task)) return;
    prepare_epilogue(c, &op, &task);
    local Strip *weights = (local Strip *)work_area(c), *inputs = weights + STAGED_STRIPS * COLUMNS;
    // There are twice as many work-items as input rows, so each stages one strip of one row.
    global const Strip *own_input = (global const Strip *)input_row(c, &op, &task, LOCAL_ID / 2);
    float sums[ROWS_PER_WARP][TASK_TILES];
    UNROLLED_FOR (int r = 0; r < ROWS_PER_WARP; r++)
        UNROLLED_FOR (int n = 0; n < TASK_TILES; n++) sums[r][n] = 0.0f;

    const int strips = T(count_strips)(task.part.matrix);
    int first = 0;
    do {
        int count = min(strips - first, STAGED_STRIPS);
        if (LOCAL_ID % 2 < count) inputs[LOCAL_ID] = own_input[first + LOCAL_ID % 2];
        PARALLEL_FOR(i, count * COLUMNS) {
            global const uchar *tile = tile_address(&op, &task, i % COLUMNS / TILE);
            weights[i] = T(weight_strip)(tile, first + i / COLUMNS, LANE, task.grid);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        _Pragma("unroll 1") for (int strip = 0; strip < count; strip++) {
            Strip w[TASK_TILES];
            UNROLLED_FOR (int n = 0; n < TASK_TILES; n++)
                w[n] = weights[strip * COLUMNS + n * TILE + LANE];
            // The warps take the rows in turn, so that all have work even in a short panel.
            UNROLLED_FOR (int r = 0; r < ROWS_PER_WARP; r++) {
                if (r / 4 * 4 * WARPS >= task.panel.count) continue;
                Strip x = inputs[(r * WARPS + WARP) * STAGED_STRIPS + strip];
                UNROLLED_FOR (int n = 0; n < TASK_TILES; n++)
                    sums[r][n] = T(dot_strips)(w[n], x, sums[r][n]);
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        first += STAGED_STRIPS;
    } while (first < strips);

    int first_row = 0;
    do {
        UNROLLED_FOR (int r = 0; r < ROWS_PER_WARP; r++) {
            if (r * WARPS / PASS_ROWS * PASS_ROWS != first_row) continue;
            UNROLLED_FOR (int n = 0; n < TASK_TILES; n++)
                ((local float *)sums_of(c, n, r * WARPS % PASS_ROWS + WARP))[LANE] = sums[r][n];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        finish_rows(c, &op, &task, first_row, 1);
        barrier(CLK_LOCAL_MEM_FENCE);
        first_row += PASS_ROWS;
    } while (first_row < task.panel.count);
}
