"""Runs an MTP head in llama.cpp, the way that its server drafts with one."""

import ctypes
from contextlib import ExitStack

import numpy as np

from booster_backend_llamacpp._native import llama


def head_logits(model_path, head_path, prompt, inputs):
    """The head's logits after the prompt and each of `inputs`, of which the model sees none."""
    with ExitStack() as stack:
        model = _Context(stack, model_path)
        head = _Context(stack, head_path, model)
        model.run(prompt, 0)
        hidden = [model.hidden(row) for row in range(len(prompt))]
        shares_cache = bool(llama.llama_get_ctx_other(head.context))
        if not shares_cache:
            head.run(prompt, 0, [np.zeros_like(hidden[0]), *hidden[:-1]])
        rows, state = [], hidden[-1]
        for ahead, token in enumerate(inputs):
            head.run([token], len(prompt) + (0 if shares_cache else ahead), [state])
            rows.append(head.logits())
            state = head.hidden(0)
        return np.array(rows)


class _Context:
    def __init__(self, stack, path, target=None):
        model_params = llama.llama_model_default_params()
        model_params.load_mtp = target is not None
        self.model = llama.llama_model_load_from_file(str(path).encode(), model_params)
        assert self.model
        stack.callback(llama.llama_model_free, self.model)
        params = llama.llama_context_default_params()
        params.n_threads = params.n_threads_batch = 1
        params.flash_attn_type = llama.LLAMA_FLASH_ATTN_TYPE_DISABLED
        if target:
            params.ctx_type, params.ctx_other = llama.LLAMA_CONTEXT_TYPE_MTP, target.context
        self.context = llama.llama_init_from_model(self.model, params)
        assert self.context
        stack.callback(llama.llama_free, self.context)
        llama.llama_set_embeddings_nextn(self.context, True, True)

    def run(self, tokens, start, states=()):
        batch = llama.llama_batch_ext_init(self.context)
        for row, token in enumerate(tokens):
            llama.llama_batch_ext_add_token(batch, 0, token)
            llama.llama_batch_ext_set_pos(batch, row, (ctypes.c_int32 * 4)(*[start + row] * 4))
            llama.llama_batch_ext_set_output_logits(batch, row, True)
        for row, state in enumerate(states):
            data = state.ctypes.data_as(ctypes.POINTER(ctypes.c_float))
            assert llama.llama_batch_ext_set_embd_state(
                batch, row, llama.llama_embd(data, 1, len(state))
            )
        status = llama.llama_process(self.context, llama.LLAMA_PROCESS_TYPE_DECODE, batch)
        llama.llama_batch_ext_free(batch)
        assert status == 0

    def hidden(self, row):
        values = llama.llama_get_embeddings_nextn_ith(self.context, row)
        return np.array(values[: llama.llama_model_n_embd_out(self.model)], np.float32)

    def logits(self):
        count = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(self.model))
        return np.array(llama.llama_get_logits_ith(self.context, -1)[:count], np.float32)
