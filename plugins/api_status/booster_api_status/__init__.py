"""The routes that describe the server: its models, its hardware and its OpenAPI."""
