"""The `booster grpc proto` command prints the schema that ships with this package."""

from pathlib import Path

import click

_SCHEMA = Path(__file__).parent / "proto/booster/v1/inference.proto"


@click.group()
def grpc() -> None:
    """Get the schema of the gRPC API."""


@grpc.command()
def proto() -> None:
    """Print the .proto file, from which to generate a client."""
    click.echo(_SCHEMA.read_bytes(), nl=False)
