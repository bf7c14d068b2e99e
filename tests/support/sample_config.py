"""A config as users of the Go program write it."""

SAMPLE = r"""id: laptop
host: localhost
port: 8080
log: booster.log
deadline: 180

pods:
  gpu:
    model: small
    prompt: chat
    sampling: janus
    threads: 2
    gpus: [ 100 ]
    batch: 512

models:
  small:
    name: SmolLM2 135M
    path: MODEL_PATH
    context: 8K
    predict: 1K

prompts:
  chat:
    locale: en_US
    prompt: "It is {DATE}. Answer briefly."
    system: "<|im_start|>system\n{PROMPT}<|im_end|>"
    user: "\n<|im_start|>user\n{USER}<|im_end|>"
    assistant: "\n<|im_start|>assistant\n{ASSISTANT}<|im_end|>"

samplings:
  janus:
    janus: 1
    depth: 200
    scale: 0.97
    hi: 0.99
    lo: 0.96
"""


def sample_config(model):
    return SAMPLE.replace("MODEL_PATH", model.as_posix())
