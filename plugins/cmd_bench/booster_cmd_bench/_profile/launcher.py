"""Starts the server that its arguments name, and later execs the command that arrives on stdin.

That command is py-spy. It thereby becomes the worker's ancestor, as Yama's ptrace_scope=1 demands,
although it starts only after the model has loaded.
"""

import json
import os
import subprocess
import sys
import threading


def main() -> None:
    server = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
    threading.Thread(target=lambda: os._exit(server.wait() % 256), daemon=True).start()
    if line := sys.stdin.readline():
        command = json.loads(line)
        os.execv(command[0], command)
    server.terminate()


if __name__ == "__main__":
    main()
