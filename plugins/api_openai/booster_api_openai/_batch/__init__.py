"""`booster batch` runs a file of requests in OpenAI's batch format, with no server.

`lines.py` reads the file, and `backlog.py` keeps its requests on disk and sorts them. `results.py`
owns the files that are written, from which a later run learns what is left to do. `runner.py` posts
each request to the frontend's own routes, in this process. `steps.py` calls them in turn.
"""
