// Divides a matmul into tasks, and stores their results.

INLINE int tasks_per_panel(global const Matmul *op) { return op->matrix.height / (2 * TILE); }

// The step may have a second operation, which is the only one to read the matmul's result.
INLINE global const Operation *epilogue_of(global const Matmul *op) {
    return op->header.length > 1 ? (global const Operation *)op + 1 : 0;
}

INLINE Value residual_of(global const Matmul *op, global const Add *add) {
    return add->source.offset == op->target.offset ? add->other : add->source;
}

// `rows` and `tiles` say where the task's sums go.
INLINE void store_results(OP_PARAMS(Matmul), const MatmulTask *task, const int *rows,
                          const int tiles[2]) {
    global const Operation *epilogue = epilogue_of(op);
    if (!epilogue) {
        Value target = op->target;
        for (int r = 0; r < task->rows; r++)
            UNROLLED_FOR (int n = 0; n < 2; n++)
                row_of(c, target, rows[r])[tiles[n]] = task->sums[r][n];
    } else if (epilogue->header.op == ACTIVATE) {
        const Activate gate = *(global const Activate *)epilogue;
        for (int r = 0; r < task->rows; r++) {
            row_of(c, gate.target, rows[r])[tiles[0]] =
                gated(gate.function, task->sums[r][0], task->sums[r][1], gate.limit);
        }
    } else {
        const Add add = *(global const Add *)epilogue;
        Value residual = residual_of(op, (global const Add *)epilogue);
        bool is_first = residual.offset == add.source.offset;
        for (int r = 0; r < task->rows; r++) {
            UNROLLED_FOR (int n = 0; n < 2; n++) {
                float16 old = row_of(c, residual, rows[r])[tiles[n]], sum = task->sums[r][n];
                row_of(c, add.target, rows[r])[tiles[n]] = scaled_sum(
                    is_first ? old : sum, add.scale, is_first ? sum : old, add.other_scale);
            }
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
    global const Operation *epilogue = epilogue_of(op);
    bool has_residual = epilogue && epilogue->header.op == ADD;
    Value residual = has_residual ? residual_of(op, (global const Add *)epilogue) : op->target;
    int rows[CPU_PANEL_ROWS];
    for (int r = 0; r < panel.count; r++) {
        uint row = rows[r] = row_in_panel(c, op, panel, r);
        task.inputs[r] = floats_of(c, input, op->fan_out > 1 ? row / op->fan_out : row);
        UNROLLED_FOR (int n = 0; n < 2; n++) {
            task.sums[r][n] = 0.0f;
            if (has_residual) PREFETCH(row_of(c, residual, row) + tiles[n]);
        }
    }
    multiply(c, op, &task);

    for (int r = 0; (op->gain || op->bias) && r < panel.count; r++) {
        UNROLLED_FOR (int n = 0; n < 2; n++) {
            if (op->gain) task.sums[r][n] *= vector_of(c, op->gain)[earlier_tiles + tiles[n]];
            if (op->bias) task.sums[r][n] += vector_of(c, op->bias)[earlier_tiles + tiles[n]];
        }
    }
    store_results(c, op, &task, rows, tiles);
}
