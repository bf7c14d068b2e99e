// Runs a step of row-wise operations on one row, one operation after another.

#define OP_ARGS(Kind) c, (global const Kind *)op

INLINE void run_row_step(const Context *c, global const Operation *op, int count, int row) {
    for (; count > 0; count--, op++) {
        uint kind = op->header.op;
#if WORK_GROUP_SIZE > 1
        if (kind == ROUTE) choose_experts(OP_ARGS(Route), row);
#endif
        // Every operation runs this reduction, because PoCL miscompiles a barrier under a branch.
        float2 sums = sum_over_work_group(
            c, kind == NORM ? partial_norm_sums(OP_ARGS(Norm), row) : (float2)0.0f);
        switch (kind) {
        case QUANTIZE: quantize_row(OP_ARGS(Quantize), row); break;
        case SELECT: select_row(OP_ARGS(Select), row); break;
        case ADD: add(OP_ARGS(Add), row); break;
        case ACTIVATE: activate(OP_ARGS(Activate), row); break;
        case NORM: norm(OP_ARGS(Norm), row, sums); break;
        case HEAD_NORM: head_norm(OP_ARGS(HeadNorm), row); break;
        case ROPE_ANGLES: rope_angles(OP_ARGS(RopeAngles), row); break;
        case ROPE: rope(OP_ARGS(Rope), row); break;
        case KV_STORE: kv_store(OP_ARGS(KvStore), row); break;
#if WORK_GROUP_SIZE == 1
        case ATTENTION_MERGE: attention_merge(OP_ARGS(AttentionMerge), row); break;
#endif
        case ROUTE: route(OP_ARGS(Route), row); break;
        case COMBINE: combine(OP_ARGS(Combine), row); break;
        }
        sync_work_group();
    }
}
