import random

import pytest
from tokenizers import Tokenizer, normalizers

from booster_backend_llamacpp._encoder_input import use_original_wordpiece
from support.assets import MINILM, original_folder
from support.vocabularies import vocabulary_of

WORDS = [
    *("The", "unaffable", "Crème", "İstanbul", "ΟΔΟΣ"),
    *("안녕하세요", "नमस्ते", "தமிழ்", "สวัสดี", "東京", "がぎ", "Йод", "مَرْحَبًا"),
    *("[SEP]", "[sep]", "##ing", "3.5×", "$", "—", "🙂", "e\u0301", "≠", "a" * 101, "ﬁ"),
    *(" ", " ", " ", "\n", "\u00a0", "\u200b", "\x00", "\x1c", "\ufffd", "\u2028", "\x85"),
]


@pytest.mark.parametrize("lowers", [True, False])
@pytest.mark.parametrize("strips", [True, False])
def test_ids_are_the_originals_in_every_script(minilm, lowers, strips):
    original = Tokenizer.from_file(str(original_folder(MINILM) / "tokenizer.json"))
    original.no_padding()
    original.no_truncation()
    original.normalizer = normalizers.BertNormalizer(lowercase=lowers, strip_accents=strips)
    keys = {"lowercase": lowers, "strip_accents": strips}
    metadata = {f"tokenizer.ggml.normalizer.{key}": value for key, value in keys.items()}
    ours, rng = use_original_wordpiece(vocabulary_of(minilm.path), metadata), random.Random(0)
    for _ in range(300):
        text = "".join(rng.choices(WORDS, k=8))
        assert ours.encode(text) == original.encode(text, add_special_tokens=False).ids, text
