from booster_api_grpc import inference_pb2 as pb
from booster_api_grpc.client import Client
from booster_core.testing import FrontendSuite


class TestGrpc(FrontendSuite):
    name = "grpc"
    options = {"port": 0}

    def ask(self, address, key, prompt):
        request = pb.ChatRequest(messages=[pb.Message(role=pb.ROLE_USER, content=prompt)])
        with Client(address, api_key=key) as client:
            return "".join(event.text.text for event in client.stream_chat(request, timeout_s=60))
