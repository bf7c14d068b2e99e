"""Ollama's formats: names, parameters, Modelfiles, templates, its folder and its registry."""
