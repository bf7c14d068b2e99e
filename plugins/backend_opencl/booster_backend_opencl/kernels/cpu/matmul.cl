// Divides a matmul into tasks, and stores their results.

INLINE int tasks_per_panel(global const Matmul *op) { return op->matrix.height / (2 * TILE); }

// The step may have a second operation, which is the only one to read the matmul's result.
INLINE void store_result(OP_PARAMS(Matmul), int row, const int tiles[2], float16 sums[2]) {
    global const Operation *next = (global const Operation *)op + 1;
    if (op->header.length == 1) {
        UNROLLED_FOR (int n = 0; n < 2; n++) row_of(c, op->target, row)[tiles[n]] = sums[n];
    } else if (next->header.op == ACTIVATE) {
        global const Activate *gate = (global const Activate *)next;
        row_of(c, gate->target, row)[tiles[0]] =
            gated(gate->function, sums[0], sums[1], gate->limit);
    } else {
        global const Add *add = (global const Add *)next;
        bool is_source = add->source.offset == op->target.offset;
        global const float16 *residual = row_of(c, is_source ? add->other : add->source, row);
        UNROLLED_FOR (int n = 0; n < 2; n++) {
            float16 x = is_source ? sums[n] : residual[tiles[n]];
            float16 y = is_source ? residual[tiles[n]] : sums[n];
            row_of(c, add->target, row)[tiles[n]] = scaled_sum(x, add->scale, y, add->other_scale);
        }
    }
}

CPU_NOINLINE void matmul(OP_PARAMS(Matmul), int task_index) {
    int pairs = tasks_per_panel(op), pair = task_index % pairs;
    Panel panel = find_panel(c, op, task_index / pairs);
    int earlier_tiles = panel.expert * 2 * pairs, tiles[2];
    Value input = op->quantized.offset ? op->quantized : op->source;

    MatmulTask task;
    UNROLLED_FOR (int n = 0; n < 2; n++) {
        int in_halves = pair + n * pairs, as_neighbours = 2 * pair + n;
        tiles[n] = op->matrix.pairing == NEIGHBOURS ? as_neighbours : in_halves;
        task.tiles[n] = earlier_tiles + (op->matrix.pairing == HALVES ? in_halves : as_neighbours);
    }
    task.rows = panel.count;
    task.row_bytes = op->routing.offset ? 0 : sizeof(float) * input.stride;
    for (int r = 0; r < panel.count; r++) {
        uint row = row_in_panel(c, op, panel, r);
        task.inputs[r] = floats_of(c, input, op->fan_out > 1 ? row / op->fan_out : row);
        task.sums[r][0] = task.sums[r][1] = 0.0f;
    }
    multiply(c, op, &task);

    for (int r = 0; r < panel.count; r++) {
        float16 sums[2] = {task.sums[r][0], task.sums[r][1]};
        UNROLLED_FOR (int n = 0; n < 2; n++) {
            if (op->gain) sums[n] *= vector_of(c, op->gain)[earlier_tiles + tiles[n]];
            if (op->bias) sums[n] += vector_of(c, op->bias)[earlier_tiles + tiles[n]];
        }
        store_result(c, op, row_in_panel(c, op, panel, r), tiles, sums);
    }
}
