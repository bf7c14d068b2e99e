version: v2
modules:
  - path: booster_api_grpc/proto
lint:
  use: [STANDARD, COMMENTS]
  except:
    # A call and its streamed twin take one request, and chats and texts get the same answers.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_REQUEST_STANDARD_NAME
    - RPC_RESPONSE_STANDARD_NAME
