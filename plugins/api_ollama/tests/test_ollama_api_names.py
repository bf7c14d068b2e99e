"""Other spellings of a name, and options that are reported or lift a model's own."""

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
