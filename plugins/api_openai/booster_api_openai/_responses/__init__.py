"""This package serves the Responses API, and stores responses. Start with `routes.py`."""
