// What all the GPU's matmuls share: finding a work-group's task, and the epilogue, which does the
// operations that were fused with the matmul. `_plan/fusion.py` says which those are.
//
// A task is a panel of PANEL_ROWS input rows, times TASK_TILES tiles of the matrix. With a gated
// activation, half the tiles are gates and half are the ups that go with them, so a task has two
// tiles at least. The work-group is made of warps of TILE work-items. The epilogue takes the sums
// from local memory, PASS_ROWS rows at a time.

#define WARPS (WORK_GROUP_SIZE / TILE)
#define WARP (LOCAL_ID / TILE)
#define LANE (LOCAL_ID % TILE)

// Local memory begins with partial sums of each input row's squares. The rest is the work area.
#define SQUARE_PARTS (WORK_GROUP_SIZE / PANEL_ROWS > 16 ? 16 : WORK_GROUP_SIZE / PANEL_ROWS)
#define SQUARE_FLOATS (PANEL_ROWS * SQUARE_PARTS)
#define SUMS_STRIDE (TILE + 4)  // so that the rows begin in different banks
#define LARGER(a, b) ((a) > (b) ? (a) : (b))

#define MATMUL_PARAMS                                                 \
    BUFFERS, global const uchar *restrict second_matrices,            \
        global const uchar *restrict third_matrices, const FusedMatmul op

typedef struct {
    Panel panel;
    bool is_sorted;  // whether the panel's rows are found through the sort by expert
    MatmulPart part;
    global const uchar *matrices;
    global const uint *grid;
    int tile, tiles;  // the first tile in the part, and how many tiles the work-group takes
} Task;

INLINE local float *work_area(const Context *c) { return c->shared + SQUARE_FLOATS; }

// The sums of one row for one tile. There may be several slices of them, which are yet to be added.
INLINE local float4 *sums_of(const Context *c, int tile_slice, int pass_row) {
    return (local float4 *)(work_area(c) + (tile_slice * PASS_ROWS + pass_row) * SUMS_STRIDE);
}

INLINE int result_tiles(const FusedMatmul *op, MatmulPart part) {
    return part.matrix.height / TILE / (op->gate ? 2 : 1);
}

// The host does not know how many panels the experts have, so it launches work-groups for the
// largest possible number. A spare work-group gets an empty panel.
INLINE void find_own_panel(const Context *c, const FusedMatmul *op, Task *task) {
    int number = get_group_id(0);
    task->is_sorted = false;
    if (PANEL_ROWS == 1 && !op->routing.offset) {
        task->panel = (Panel){0, number, 1};
        return;
    }
    int tokens = c->batch->rows[op->rows], rows = tokens * op->rows_per_token;
    if (!op->routing.offset) {
        task->panel = (Panel){0, number * PANEL_ROWS, min(rows - number * PANEL_ROWS, PANEL_ROWS)};
    } else if (tokens == 1) {  // one token's choices need no sorting
        global const int *chosen = (global const int *)floats_of(c, op->choices, 0) + rows;
        task->panel = (Panel){chosen[number], number, 1};
    } else {
        global const int *routing = (global const int *)floats_of(c, op->routing, 0);
        global const Panel *panels = (global const Panel *)(routing + SORTED_ROWS_OFFSET + rows);
        task->panel = number < routing[0] ? panels[number] : (Panel){0, 0, 0};
        task->is_sorted = true;
    }
}

// A launch numbers the tasks of its parts one after another.
#define FIND_TASK() find_task(c, &op, second_matrices, third_matrices)
INLINE Task find_task(const Context *c, const FusedMatmul *op, global const uchar *second_matrices,
                      global const uchar *third_matrices) {
    Task task;
    find_own_panel(c, op, &task);
    task.tiles = op->gate ? LARGER(TASK_TILES, 2) : TASK_TILES;
    int step = op->gate ? LARGER(TASK_TILES / 2, 1) : TASK_TILES, number = get_group_id(1);
    int in_first = (result_tiles(op, op->first) + step - 1) / step;
    int in_second = (result_tiles(op, op->second) + step - 1) / step;
    task.part = op->first, task.matrices = c->matrices;
    if (number >= in_first + in_second) {
        task.part = op->third, task.matrices = third_matrices, number -= in_first + in_second;
    } else if (number >= in_first) {
        task.part = op->second, task.matrices = second_matrices, number -= in_first;
    }
    task.tile = number * step;
    task.grid = (global const uint *)(c->vectors + task.part.grid);
    return task;
}

// PoCL miscompiles a return before the matmuls' barriers, so there an empty task runs to its end.
INLINE bool can_skip(const Task *task) {
#ifdef POCL_DEVICE_ADDRESS_BITS
    return false;
#else
    return !task->panel.count;
#endif
}

// The task's tile `n`, numbered across all experts. Tiles past the matrix's end repeat its last.
INLINE int task_tile(const FusedMatmul *op, const Task *task, int n) {
    int count = result_tiles(op, task->part), first = 0;
    if (op->gate && n >= task->tiles / 2) n -= task->tiles / 2, first = count;
    first += task->panel.expert * (task->part.matrix.height / TILE);
    return first + min(task->tile + n, count - 1);
}

INLINE global const uchar *tile_address(const FusedMatmul *op, const Task *task, int n) {
    size_t tile = task_tile(op, task, n);
    return task->matrices + (task->part.matrix.offset + tile * task->part.tile_size) * 64;
}

#define PREFETCH_BYTES 65536u

// Prefetches the start of a tile, so that memory is busy while the work-group loads its input.
INLINE void prefetch_tile(global const uchar *tile, MatmulPart part, int item, int items) {
    int bytes = min(part.tile_size * 64, PREFETCH_BYTES);
    for (int at = item * 128; at < bytes; at += items * 128) prefetch_line(tile + at);
}

// Shares out a task of one tile, or of a gate's and an up's, so that each warp has a slice of a
// tile's width. Returns this warp's tile, and starts to prefetch it.
INLINE global const uchar *start_slice(const FusedMatmul *op, const Task *task, int *slice,
                                       int *slices) {
    *slices = op->gate ? WARPS / 2 : WARPS;
    int n = WARP >= *slices;
    *slice = WARP - n * *slices;
    global const uchar *tile = tile_address(op, task, n);
    prefetch_tile(tile, task->part, *slice * TILE + LANE, *slices * TILE);
    return tile;
}

// Rows past the panel's end repeat its last row.
INLINE int target_row(const Context *c, const FusedMatmul *op, const Task *task, int r) {
    int row = task->panel.first + max(min(r, task->panel.count - 1), 0);
    if (!task->is_sorted) return row;
    return ((global const int *)floats_of(c, op->routing, 0))[SORTED_ROWS_OFFSET + row];
}

INLINE int source_row(const Context *c, const FusedMatmul *op, const Task *task, int r) {
    int row = target_row(c, op, task, r);
    return op->fan_out > 1 ? row / op->fan_out : row;
}

INLINE global const uint4 *input_row(const Context *c, const FusedMatmul *op, const Task *task,
                                     int r) {
    return (global const uint4 *)floats_of(c, op->input, source_row(c, op, task, r));
}

// The sums of squares lie group by group, so that the work-items of a panel's rows read together.
INLINE global float *square_of(const Context *c, Value squares, int row, int group) {
    return c->scratch + squares.offset + group * c->batch->rows[ALL_ROWS] + row;
}

// Starts to fetch what the epilogue needs. A barrier must follow before `finish_rows`.
INLINE void prepare_epilogue(const Context *c, const FusedMatmul *op, const Task *task) {
    if (op->norm_weight && LOCAL_ID < TASK_TILES) {
        int column = task->part.first_column + (task->tile + LOCAL_ID) * TILE;
        prefetch_line(c->vectors + op->norm_weight + min(column, (int)op->width - 1));
    }
    if (!op->input_squares.offset || LOCAL_ID >= SQUARE_FLOATS) return;
    int row = source_row(c, op, task, LOCAL_ID % PANEL_ROWS), groups = task->part.matrix.width / 32;
    float sum = 0.0f;
    _Pragma("unroll 8")
    for (int group = LOCAL_ID / PANEL_ROWS; group < groups; group += SQUARE_PARTS)
        sum += *square_of(c, op->input_squares, row, group);
    c->shared[LOCAL_ID] = sum;
}

// The factor that the RMSNorm before the matmul left out of a row.
INLINE float norm_factor(const Context *c, const FusedMatmul *op, const Task *task, int r) {
    if (!op->input_squares.offset) return 1.0f;
    float sum = 0.0f;
    UNROLLED_FOR (int part = 0; part < SQUARE_PARTS; part++)
        sum += c->shared[part * PANEL_ROWS + r];
    return rsqrt(sum / task->part.matrix.width + op->epsilon);
}

// Four results of the plain matmul, from the task's tile `n`.
INLINE float4 add_slices(const Context *c, const FusedMatmul *op, const Task *task, int n,
                         int slices, int pass_row, int quartet, float factor) {
    float4 sum = 0.0f;
    _Pragma("unroll 4") for (int slice = 0; slice < slices; slice++)
        sum += sums_of(c, n * slices + slice, pass_row)[quartet];
    sum *= factor;
    int at = task_tile(op, task, n) * (TILE / 4) + quartet;
    if (task->part.gain) sum *= ((global const float4 *)(c->vectors + task->part.gain))[at];
    if (task->part.bias) sum += ((global const float4 *)(c->vectors + task->part.bias))[at];
    return sum;
}

// Each of the three gates is x * sigmoid(something). `apply` in `arithmetic.cl` has the same.
INLINE float4 apply_gate(const FusedMatmul *op, float4 x, float4 up) {
    float4 slope = 1.0f;
    if (op->gate == GELU) slope = 1.5957691216f + 0.0713548163f * x * x;
    if (op->gate == CLAMPED_SWIGLU) {
        x = x > op->limit ? (float4)op->limit : x, slope = 1.702f;
        up = clamp(up, -op->limit, op->limit) + 1.0f;
    }
    return x * up * native_recip(1.0f + fast_exp4(-x * slope));
}

#define QUARTETS (PASS_ROWS * TASK_TILES * (TILE / 4))
#define OWN_QUARTETS ((QUARTETS + WORK_GROUP_SIZE - 1) / WORK_GROUP_SIZE)

// The epilogue for the panel's rows from `first` on. A barrier must come before it, and another
// before the sums are overwritten.
INLINE void finish_rows(const Context *c, const FusedMatmul *op, const Task *task, int first,
                        int slices) {
    int rows = min(task->panel.count - first, PASS_ROWS);
    int ups = op->gate ? task->tiles / 2 : 0;
    int tiles = min(task->tiles - ups, result_tiles(op, task->part) - task->tile);
    int first_tile = task->part.first_column / TILE + task->tile;

    // First each work-item takes four columns at a time, so that reads and writes coalesce.
    int quartet = LOCAL_ID % 8, n = LOCAL_ID / 8 % TASK_TILES, at = (first_tile + n) * 8 + quartet;
    float4 residuals[OWN_QUARTETS];
    UNROLLED_FOR (int i = 0; i < OWN_QUARTETS; i++) {
        int r = (i * WORK_GROUP_SIZE + LOCAL_ID) / (8 * TASK_TILES);
        residuals[i] = 0.0f;
        if (op->residual.offset && r < rows && n < tiles) {
            int row = target_row(c, op, task, first + r);
            residuals[i] = ((global const float4 *)floats_of(c, op->residual, row))[at];
        }
    }
    UNROLLED_FOR (int i = 0; i < OWN_QUARTETS; i++) {
        int r = (i * WORK_GROUP_SIZE + LOCAL_ID) / (8 * TASK_TILES);
        if (r >= rows || n >= tiles) continue;
        float factor = norm_factor(c, op, task, first + r);
        float4 y = add_slices(c, op, task, n, slices, r, quartet, factor);
        if (op->gate)
            y = apply_gate(op, y, add_slices(c, op, task, ups + n, slices, r, quartet, factor));
        y = y * op->scale + residuals[i] * op->residual_scale;
        sums_of(c, n * slices, r)[quartet] = y;
        if (op->result.offset)
            ((global float4 *)floats_of(c, op->result, target_row(c, op, task, first + r)))[at] = y;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    // Then each takes a whole group of a row, and packs it for the next matmul.
    bool packs = op->packed.as_int8.offset || op->packed.as_float.offset;
    PARALLEL_FOR(i, packs ? tiles * PASS_ROWS : 0) {
        int r = i % PASS_ROWS, group = first_tile + i / PASS_ROWS;
        if (r >= rows) continue;
        int row = target_row(c, op, task, first + r);
        local const float *y = (local const float *)sums_of(c, i / PASS_ROWS * slices, r);
        float16 a = local16(y), b = local16(y + 16);
        if (op->norm_weight) {
            *square_of(c, op->squares, row, group) = sum16(a * a + b * b);
            global const float16 *weight = vector_of(c, op->norm_weight) + 2 * group;
            a *= weight[0], b *= weight[1];
        }
        pack_group(c, op->packed, row, group, a, b);
    }
}
