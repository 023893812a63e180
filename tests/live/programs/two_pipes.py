"""A parent that deadlocks with its child, which fills a pipe that the parent does not read.

With "read", the parent reads the child's other pipe. With "wait", it waits for the child to end.
"""

import subprocess
import sys


def convert(mode):
    child = subprocess.Popen(["sh", "-c", "while echo warning >&2; do :; done"],
                             stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    print(child.pid, flush=True)
    return child.stdout.read() if mode == "read" else child.wait()


convert(sys.argv[1])
