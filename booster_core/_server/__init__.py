"""The HTTP server that frontends share."""
