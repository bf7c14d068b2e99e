"""Booster's choice of files against llama.cpp's, on the listings of real repositories.

Every difference is stated in this file with its reason, and a statement that no longer holds fails
like a difference that is not stated. The listings have no sizes, so only names decide here.
"""

import re
from dataclasses import dataclass

import pytest
from huggingface_hub import constants

from booster_cmd_models.hub import HubSource
from booster_cmd_models.source import Reference
from booster_cmd_models.variants import Variants
from booster_core._models.names import match_name
from support.hub import Hub
from support.repository_listings import Pick, repository_listings

# llama.cpp takes a draft file whose name lacks its lower-case marks. Booster takes the model, or
# finds nothing if the model does not come in that type.
NOT_THE_DRAFT = {
    "BnhHo/Qwen3.8-27B-Uncensored-GGUF:Q4_0": None,
    "JonathanColetti/Qwen3.8-27B-Uncensored-GGUF:Q4_0": None,
    "chimingw/Qwen3.8-27B-Uncensored-OrcaRouter-GGUF:Q8_0": (
        "Qwen3.8-27B-Uncensored-OrcaRouter-Q8_0.gguf"
    ),
    "perplexity-ai/pplx-computer-qwen-3-8-27b-dflash2-gguf-20260826": "qwen38-27b-Q4_K_M.gguf",
    "perplexity-ai/pplx-computer-qwen-3-8-27b-dflash2-gguf-20260826:Q4_K_M": (
        "qwen38-27b-Q4_K_M.gguf"
    ),
    "yuxinlu1/gemma-4-12B-agentic-fable5-composer2.5-v2-3.5x-tau2-GGUF:Q8_0": "gemma4-v2-Q8_0.gguf",
    "yuxinlu1/gemma-4-12B-agentic-fable5-composer2.5-v2-3.5x-tau2-GGUF:BF16": None,
}

# With no tag and neither Q4_K_M nor Q8_0, llama.cpp takes the file that sorts first, which may have
# one bit or sixteen. Booster takes the type that comes first in its documented order.
DEFAULT_TYPES = {
    "0xSojalSec/Qwen3.8-Flash-Next-Uncensored-GSQ-RCO-12-GB-GPU": "IQ3_XXS",
    "ajgazin/Swift-1.5-Qwen3.8-27B-Uncensored-Dynamic-MTP-GGUF": "Q3_K_XL",
    "ajgazin/Swift-Qwen3.8-27B-Uncensored-Dynamic-MTP-GGUF": "Q4_K_XL",
    "AliceThirty/GLM-5.3-Flash-UNCENSORED-GGUF": "Q5_K_XL",
    "CaptainArni/audio.cpp-gguf": "BF16",
    "HauhauCS/Gemma-4-E2B-Uncensored-HauhauCS-Aggressive": "Q4_K_P",
    "huihui-ai/Huihui-GLM-5.3-Flash-abliterated-GGUF": "Q6_K_XL",
    "ISTA-DASLab/Qwen3.8-Flash-Next-GSQ-RCO-GGUF": "IQ3_XXS",
    "peculiar-ragdoll/Cyber-Tiel-Coder-35B-A3B-GGUF-MTP": "Q4_K_S",
    "peculiar-ragdoll/Dirk-Qwen3.8-27B-GGUF": "Q4_K_S",
    "peculiar-ragdoll/Tiel-Coder-35B-A3B-GGUF-MTP": "Q4_K_S",
    "SC117/Spark-X2.5-4B-abliterated-FIT-GGUF": "Q4_K",
    "SC117/Swift-1.5-Qwen3.8-Flash-Next-GSQ-RCO-abliterated-GGUF": "IQ3_S",
    "unsloth/DeepSeek-V4-Flash-0731-GGUF": "IQ4_NL",
    "unsloth/DeepSeek-V4-Flash-GGUF": "IQ4_NL",
    "unsloth/Kimi-K2.6-GGUF": "Q4_K_XL",
    "unsloth/Kimi-K2.7-Code-GGUF": "Q8_K_XL",
    "unsloth/Kimi-K3-GGUF": "Q2_K_XL",
}


@dataclass(frozen=True)
class Outcome:
    repository: str
    theirs: Pick
    paths: list[str]
    projector: str | None
    stored_name: str | None
    mtp_head: str | None = None

    @property
    def reference(self):
        return f"{self.repository}:{self.theirs.tag}" if self.theirs.tag else self.repository

    @property
    def model(self):
        return self.paths[0] if self.paths else None


@pytest.fixture(scope="module")
def variants():
    """Each repository's models, as Booster reads them from a hub that serves the listings."""
    found = {}
    with Hub() as hub, pytest.MonkeyPatch.context() as patch:
        patch.setattr(constants, "ENDPOINT", hub.url)
        patch.setattr(constants, "HF_HUB_OFFLINE", False)
        patch.setattr("booster_cmd_models.hub.get_token", lambda: None)
        for listing in repository_listings():
            # In reverse, as the choice must not depend on the order in which a hub lists files.
            hub.publish(listing.repository, dict.fromkeys(reversed(listing.paths), b""))
            source = HubSource(Reference(repository=listing.repository))
            found[listing.repository] = Variants(source)
    return found


@pytest.fixture(scope="module")
def outcomes(variants):
    return [
        _outcome(listing.repository, pick, variants[listing.repository])
        for listing in repository_listings()
        for pick in listing.picks
    ]


def _outcome(repository, pick, variants):
    variant = variants.choose(pick.tag, lambda _: None)
    if variant is None:
        return Outcome(repository, pick, [], None, None)
    paths = [file.path for file in variants.files(variant)]
    projector = variants.projector(variant)
    name = f"{repository}:{variants.tag(variant, pick.tag)}"
    head = variants.mtp_head(variant)
    return Outcome(repository, pick, paths, projector and projector.path, name, head and head.path)


def _statement(outcome):
    """The entry above that accounts for a model other than llama.cpp's, or None."""
    if NOT_THE_DRAFT.get(outcome.reference, "") == outcome.model:
        return outcome.reference
    if not (outcome.model and outcome.theirs.model):
        return None
    quant = DEFAULT_TYPES.get(outcome.reference)
    if quant and re.search(rf"(?i)-{quant}(-00001-of-\d+)?\.gguf$", outcome.model):
        return outcome.reference
    return None


def test_the_whole_table_is_read(variants, outcomes):
    assert (len(variants), len(outcomes)) == (172, 653)


def test_booster_picks_llama_cpps_model_or_a_stated_better_one(outcomes):
    different = [outcome for outcome in outcomes if outcome.model != outcome.theirs.model]
    assert [outcome for outcome in different if not _statement(outcome)] == []
    stated = {*NOT_THE_DRAFT, *DEFAULT_TYPES}
    assert set(map(_statement, different)) == stated


def test_a_split_model_comes_with_as_many_parts(outcomes):
    same = [outcome for outcome in outcomes if outcome.model == outcome.theirs.model]
    assert [outcome for outcome in same if len(outcome.paths) != outcome.theirs.parts] == []


def test_the_projector_is_llama_cpps_in_the_most_suitable_type(outcomes):
    """llama.cpp matches the projector's bits to the model's. Booster prefers F16 for all types."""

    def untyped(path):
        return path and re.sub(r"(?i)b?f16|f32|q\d_[0k]", "", path)

    different = {
        outcome.repository
        for outcome in outcomes
        if outcome.model and outcome.theirs.model
        if untyped(outcome.projector) != untyped(outcome.theirs.projector)
    }
    assert different == set()


def test_the_mtp_head_is_llama_cpps(outcomes):
    pulled = [outcome for outcome in outcomes if outcome.model]
    assert {one.repository for one in pulled if one.mtp_head != one.theirs.mtp_head} == {
        # llama.cpp does not look for heads in a folder of their own.
        "bytkim/Qwen3.8-27B-pi-GGUF",
        "unsloth/Qwen3.8-Flash-Next-GGUF",
        # llama.cpp takes a draft file for the model, and so looks in that file's folder.
        "perplexity-ai/pplx-computer-qwen-3-8-27b-dflash2-gguf-20260826",
    }


def test_each_reference_finds_the_model_that_it_pulled(outcomes):
    pulled = [outcome for outcome in outcomes if outcome.stored_name]
    assert [one for one in pulled if not match_name(one.reference, [one.stored_name])] == []


def test_each_tag_that_llama_cpp_lists_can_be_pulled_unless_it_is_a_drafts(variants):
    absent = {
        f"{listing.repository}:{tag}"
        for listing in repository_listings()
        for tag in listing.tags
        if variants[listing.repository].choose(tag, lambda _: None) is None
    }
    assert absent == {reference for reference, model in NOT_THE_DRAFT.items() if model is None}
