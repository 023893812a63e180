"""Usage: packed.py PROGRAM ARGUMENT... Runs it with file names as PyInstaller leaves them.

Each is relative to the folder on sys.path that it came from, as "logging/__init__.py" is.
"""

import concurrent.futures.thread  # noqa: F401 (it is loaded here so that it is renamed too)
import gc
import os
import sys
import types

LIBRARY = os.path.dirname(os.__file__) + "/"

for function in gc.get_objects():
    if isinstance(function, types.FunctionType):
        code = function.__code__
        function.__code__ = code.replace(co_filename=code.co_filename.removeprefix(LIBRARY))
del sys.argv[0]
with open(sys.argv[0], encoding="utf-8") as source:
    exec(compile(source.read(), os.path.basename(sys.argv[0]), "exec"), {"__name__": "__main__"})
