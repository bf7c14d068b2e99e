import ctypes
import itertools
import json
import shutil
from contextlib import ExitStack, contextmanager
from functools import cache

import gguf
import llama_cpp
import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from llama_cpp import mtmd_cpp as mtmd
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from booster_core import Conversion
from booster_import_safetensors._importer import SafetensorsImporter
from support.assets import original_folder

TINY = {
    "vocab_size": 288,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 256,
    "bos_token_id": 257,
    "eos_token_id": 258,
    "pad_token_id": None,
}


class Repository:
    """A model's folder, to be changed by a test."""

    def __init__(self, path):
        self.path = path
        path.mkdir(exist_ok=True)

    def __truediv__(self, name):
        return self.path / name

    def read(self, name):
        return json.loads((self / name).read_bytes()) if (self / name).exists() else {}

    def edit(self, name="config.json", /, **changes):
        """Set keys of a JSON file; `...` removes one."""
        content = {k: v for k, v in (self.read(name) | changes).items() if v is not ...}
        (self / name).write_text(json.dumps(content), encoding="utf-8")

    @contextmanager
    def weights(self):
        tensors = safetensors.torch.load((self / "model.safetensors").read_bytes())
        yield tensors
        (self / "model.safetensors").write_bytes(safetensors.torch.save(tensors))


class Converted:
    """A GGUF file, as llama.cpp and the gguf package see it."""

    def __init__(self, path, cleanup):
        self.path = path
        self.projector = path.with_suffix(".projector")
        self._cleanup = cleanup
        self._vocab = None

    @property
    def metadata(self):
        return {key: field.contents() for key, field in gguf.GGUFReader(self.path).fields.items()}

    @property
    def tensors(self):
        return {tensor.name: tensor for tensor in gguf.GGUFReader(self.path).tensors}

    @property
    def vocab(self):
        if self._vocab is None:
            self._vocab = llama_cpp.llama_model_get_vocab(self._load(vocab_only=True))
        return self._vocab

    def encode(self, text):
        data = text.encode()
        ids = (llama_cpp.llama_token * (len(data) + 8))()
        count = llama_cpp.llama_tokenize(self.vocab, data, len(data), ids, len(ids), True, True)
        return ids[:count]

    def decode(self, ids):
        buffer, text = (llama_cpp.ctypes.c_char * 256)(), b""
        for token in ids:
            size = llama_cpp.llama_token_to_piece(self.vocab, token, buffer, len(buffer), 0, False)
            text += buffer[:size]
        return text.decode()

    def ends_answer(self, token):
        return llama_cpp.llama_vocab_is_eog(self.vocab, token)

    def logits(self, ids):
        model, context = self._run(ids, embeddings=False)
        size = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits(context), (len(ids), size)).copy()

    def pooled(self, ids, size):
        """A vector or a score, by the file's own pooling."""
        _, context = self._run(ids, embeddings=True)
        return np.array(llama_cpp.llama_get_embeddings_seq(context, 0)[:size])

    def see(self, pixels):
        """What the projector makes of the last piece of a picture, which shows all of it."""
        model, params = self._load(vocab_only=False), mtmd.mtmd_context_params_default()
        params.use_gpu, params.warmup, params.n_threads = False, False, 1
        context = mtmd.mtmd_init_from_file(bytes(self.projector), model, params)
        assert context
        self._cleanup.callback(mtmd.mtmd_free, context)
        data = pixels.ctypes.data_as(ctypes.POINTER(ctypes.c_uint8))
        bitmaps = (ctypes.c_void_p * 1)(mtmd.mtmd_bitmap_init(*pixels.shape[1::-1], data))
        self._cleanup.callback(mtmd.mtmd_bitmap_free, bitmaps[0])
        marker, chunks = mtmd.mtmd_default_marker(), mtmd.mtmd_input_chunks_init()
        self._cleanup.callback(mtmd.mtmd_input_chunks_free, chunks)
        text = mtmd.mtmd_input_text(marker, len(marker), False, True)
        assert mtmd.mtmd_tokenize(context, chunks, ctypes.byref(text), bitmaps, 1) == 0
        chunk = mtmd.mtmd_input_chunks_get(chunks, mtmd.mtmd_input_chunks_size(chunks) - 2)
        assert mtmd.mtmd_encode_chunk(context, chunk) == 0
        shape = mtmd.mtmd_input_chunk_get_n_tokens(chunk), llama_cpp.llama_model_n_embd(model)
        return np.ctypeslib.as_array(mtmd.mtmd_get_output_embd(context), shape).copy()

    def _run(self, ids, embeddings):
        model = self._load(vocab_only=False)
        params = llama_cpp.llama_context_default_params()
        params.embeddings = embeddings
        params.n_ctx, params.n_threads, params.n_threads_batch = 256, 1, 1
        # An exact cache leaves the conversion as the only source of error.
        params.type_k = params.type_v = llama_cpp.GGML_TYPE_F32
        params.flash_attn_type = llama_cpp.LLAMA_FLASH_ATTN_TYPE_DISABLED
        context = llama_cpp.llama_init_from_model(model, params)
        assert context
        self._cleanup.callback(llama_cpp.llama_free, context)
        batch = llama_cpp.llama_batch_init(len(ids), 0, 1)
        self._cleanup.callback(llama_cpp.llama_batch_free, batch)
        batch.n_tokens = len(ids)
        for at, token in enumerate(ids):
            batch.token[at], batch.pos[at], batch.logits[at] = token, at, True
            batch.n_seq_id[at], batch.seq_id[at][0] = 1, 0
        assert llama_cpp.llama_decode(context, batch) == 0
        return model, context

    def error(self, original, ids):
        """The RMS difference from the original's logits, as a share of their spread."""
        with torch.no_grad():
            expected = original(torch.tensor([ids])).logits[0].numpy()
        return float(np.sqrt(np.mean((self.logits(ids) - expected) ** 2)) / expected.std())

    def _load(self, vocab_only):
        llama_cpp.llama_backend_init()
        params = llama_cpp.llama_model_default_params()
        params.vocab_only, params.n_gpu_layers = vocab_only, 0
        model = llama_cpp.llama_model_load_from_file(bytes(self.path), params)
        assert model
        self._cleanup.callback(llama_cpp.llama_model_free, model)
        return model


@pytest.fixture
def convert(tmp_path):
    numbers = itertools.count()
    with ExitStack() as cleanup:

        def convert(folder, quant="F16", progress=lambda progress: None):
            source = getattr(folder, "path", folder)
            target = tmp_path / f"{next(numbers)}.gguf"
            converted = Converted(target, cleanup)
            conversion = Conversion(
                source=source,
                target=target,
                quant=quant,
                progress=progress,
                projector=converted.projector,
            )
            SafetensorsImporter().convert(conversion)
            cleanup.callback(target.unlink)  # pytest keeps its folders, and some files are large
            return converted

        yield convert


@pytest.fixture
def open_gguf():
    """Opens a file that was converted elsewhere."""
    with ExitStack() as cleanup:
        yield lambda path: Converted(path, cleanup)


def _byte_tokenizer():
    """256 bytes, one merge, then <s>, </s> and five more special tokens."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    vocab = {text: token for token, text in enumerate([*alphabet, "hi"])}
    tokenizer = Tokenizer(models.BPE(vocab, [("h", "i")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "</s>", "<a>", "<b>", "<c>", "<|im_end|>", "<|eot_id|>"])
    return tokenizer


@cache
def _seeded_model(model_type, settings, head="ForCausalLM"):
    config = transformers.AutoConfig.for_model(model_type, **json.loads(settings))
    kind = getattr(transformers, f"AutoModel{head}")
    model = kind.from_config(config, attn_implementation="eager")
    generator = torch.Generator().manual_seed(0)
    # The usual initial values (small matrices, neutral norms, no bias) would hide mistakes.
    for name, parameter in model.named_parameters():
        values = torch.randn(parameter.shape, generator=generator) * 0.15
        if "norm" in name.lower() and not model_type.startswith("gemma"):
            values += 1
        parameter.data.copy_(values.bfloat16())
    return model.eval()


@pytest.fixture
def make_model(tmp_path):
    """Saves a tiny seeded model, and returns its folder with the model as `original`."""
    numbers = itertools.count()

    def make_model(model_type="llama", *, max_shard_size="1GB", **settings):
        folder = Repository(tmp_path / f"tiny-{next(numbers)}")
        settings = settings if "text_config" in settings else TINY | settings
        if "text_config" in settings:
            settings["text_config"] = TINY | settings["text_config"]
        folder.original = _seeded_model(model_type, json.dumps(settings))
        folder.original.save_pretrained(folder.path, max_shard_size=max_shard_size)
        _byte_tokenizer().save(str(folder / "tokenizer.json"))
        return folder

    return make_model


@pytest.fixture
def shrink(tmp_path):
    """A real repository's small files, with the config and weights of a tiny seeded model."""

    def shrink(repository, model_type, head="", **settings):
        folder = Repository(tmp_path / "shrunk")
        weights = shutil.ignore_patterns("*.safetensors")
        shutil.copytree(
            original_folder(repository),
            folder.path,
            ignore=weights,
            dirs_exist_ok=True,
            copy_function=shutil.copyfile,
        )
        folder.original = _seeded_model(model_type, json.dumps(settings), head)
        folder.original.save_pretrained(folder.path)
        return folder

    return shrink


@pytest.fixture
def tiny(make_model):
    return make_model()


@pytest.fixture
def with_tokenizer(make_model):
    """A model with room for `size` tokens, and the tokenizer files found in `source`."""

    def with_tokenizer(source, size):
        narrow = {"hidden_size": 4, "head_dim": 2, "bos_token_id": None, "eos_token_id": 2}
        folder = make_model(vocab_size=size, tie_word_embeddings=True, **narrow)
        (folder / "tokenizer.json").unlink()
        shutil.copytree(source, folder.path, dirs_exist_ok=True)
        return folder

    return with_tokenizer


@pytest.fixture(scope="session")
def awkward_texts():
    return [
        "Hello world",
        " leading space, and two  inside,   three and trailing  ",
        "I'm sure they'LL say it's 12345678 or 3.14159, isn't it ?!",
        "def f(x):\n\tif x >= 10:\n        return {'a': [1, 2]}  # done\r\n\n\n",
        "\nA line first\n\n  1. indented  22\n",
        "👩‍👩‍👧 🦙🇯🇵 ❤️ ok",
        "Привет, мир! Γειά σου. مرحبا بالعالم. שלום",
        "你好，世界。こんにちは 안녕하세요 नमस्ते สวัสดี ½²",
        "camelCaseHTTPServer path/to/file.txt café naïve Việt",
    ]
