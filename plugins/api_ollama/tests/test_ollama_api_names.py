"""Other spellings of a name, and options that are reported or lift a model's own."""

import asyncio
from types import SimpleNamespace

import httpx

from booster_api_ollama._frontend import OllamaFrontend
from booster_core import LocalEngine, ModelSettings
from support.frontends import app_of
from support.server import Server
from support.tiny_models import write_tiny_model


def test_long_names_a_random_seed_and_unused_options(tmp_path):
    def generate(**options):
        options = {"num_predict": 30, **options}
        body = {"model": "library/kid", "prompt": "a", "stream": False, "options": options}
        return server.call("POST", "/api/generate", body)[1]

    with Server("--model", write_tiny_model(tmp_path / "base.gguf")) as server:
        body = {"from": "registry.ollama.ai/library/base", "parameters": {"seed": 1}}
        created = server.call("POST", "/api/create", body | {"model": "kid", "stream": False})
        assert created == (200, {"status": "success"})
        assert server.call("POST", "/api/show", {"model": "library/kid:latest"})[0] == 200
        assert generate()["context"] == generate()["context"] != generate(seed=-1)["context"]
        assert "num_gpu" in generate(num_gpu=0)["warnings"][0]
        assert "warnings" not in generate()

        body = {"model": "kid", "from": "base", "parameters": {"stop": list("abcdefghijklmnop")}}
        assert server.call("POST", "/api/create", body | {"stream": False})[0] == 200
        stopped, lifted = (generate(seed=1, num_predict=200, **o) for o in ({}, {"stop": []}))
        assert stopped["eval_count"] < lifted["eval_count"]


def test_a_missing_or_ambiguous_name_is_explained_once_and_starts_no_pull(tmp_path):
    models = [write_tiny_model(tmp_path / f"{name}.gguf") for name in "ab"]
    given = [ModelSettings(model=str(path), aliases=[f"twin:{path.stem}"]) for path in models]

    async def errors(*calls):
        async with LocalEngine(*given) as engine:
            without_library = SimpleNamespace(model=engine.model, describe=engine.describe)
            app = app_of(OllamaFrontend(SimpleNamespace(engine=without_library)))
            async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as http:
                replies = [await http.post(f"http://test/api/{p}", json=body) for p, body in calls]
        assert {reply.status_code for reply in replies} == {404}
        return [reply.json()["error"] for reply in replies]

    derived = {"model": "kid", "from": "twin"}
    calls = ("show", {"model": "absent"}), ("show", {"model": "twin"}), ("create", derived)
    missing, *ambiguous = asyncio.run(errors(*calls))
    assert missing == "model 'absent' not found; name one of these: a, b"
    assert all("fits several models; name one of these: twin:" in each for each in ambiguous)
