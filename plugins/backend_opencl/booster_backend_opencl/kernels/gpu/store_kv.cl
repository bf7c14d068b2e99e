// Writes one KV head of one row to the cache, for a batch in which rows attend to each other.

GPU_KERNEL store_kv(ATTENTION_PARAMS) {
    KERNEL_PROLOGUE(2 * HEAD_SIZE);
    int head = get_group_id(0), row_index = get_group_id(1);
    global const Row *row = batch_row(c, row_index);
    global KvTile *tiles = page_tiles(c, &op, head, row, row->position / PAGE_TOKENS);
    stage_token(c, &op, row_index, head, shared);
    barrier(CLK_LOCAL_MEM_FENCE);
    store_staged(tiles, row->position % PAGE_TOKENS, shared);
}
