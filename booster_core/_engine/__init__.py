"""The Engine that runs models on this machine, one worker process each."""
