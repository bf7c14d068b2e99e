def complete(server, **fields):
    body = {"prompt": "Once upon a", "max_tokens": 8, "temperature": 0, "sampler": "janus"}
    return server.call("POST", "/v1/completions", body | fields)


def test_a_requests_penalty_breaks_a_loop(server):
    loop = {"260": 100}  # " the"
    free, penalised = (
        complete(server, logit_bias=loop, sampler_options={"scale": scale})[1]["choices"][0]["text"]
        for scale in (1, "0.1")
    )
    assert free == " the" * 8 != penalised


def test_a_setting_that_janus_lacks_is_refused(server):
    status, body = complete(server, top_k=40)
    assert (status, "has no top_k" in body["error"]["message"]) == (400, True)
