"""Starts the server in its arguments, and later becomes the command that it reads from stdin.

So py-spy is the worker's ancestor, as Yama's ptrace_scope=1 demands, yet starts only when the
model is loaded.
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
