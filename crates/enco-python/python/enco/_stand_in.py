"""Making the import of another engine give one of our modules.

That goes by a folder at the front of `sys.path`, which `multiprocessing` hands on to the processes that it starts.
"""

import runpy
import sys
from collections.abc import Callable
from pathlib import Path


def install(name: str) -> None:
    """Puts the modules of the folder `_aliases` in our package `name` before any others of their names."""
    folder = Path(sys.modules[name].__path__[0], "_aliases")
    for path in folder.glob("[!_]*.py"):
        if sys.modules.get(path.stem, sys.modules[name]) is not sys.modules[name]:
            raise RuntimeError(f"{path.stem} has been imported already; call {name}.install() before that")
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def run_program(name: str, prepare: Callable[[], None]) -> None:
    """Runs the script or module that the command line names, as Python itself would."""
    match sys.argv[1:]:
        case ["-m", module, *arguments]:
            sys.argv[1:] = arguments
            prepare()
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *_] if not script.startswith("-"):
            del sys.argv[0]
            if not sys.flags.safe_path:
                sys.path[0] = str(Path(script).resolve().parent)
            prepare()
            runpy.run_path(script, run_name="__main__")
        case _:
            print(f"usage: python -m {name} (SCRIPT | -m MODULE) [ARGUMENT...]", file=sys.stderr)
            sys.exit(2)
