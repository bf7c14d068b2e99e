"""This package reads Ollama's formats: names, options, Modelfiles, templates and manifests."""
