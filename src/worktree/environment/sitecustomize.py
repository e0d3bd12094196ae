"""Makes Python in a subagent's worktree import the worktree's code, where an editable install names the checkout's."""

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))
_VARIABLE = "PI_SUBAGENT_WORKTREE"


def _below(folder, path):
    return path == folder or path.startswith(folder + os.sep)


def _find_worktree(home):
    """The one that the process works in, or else the one that its parent did."""
    folder = os.path.realpath(os.getcwd())
    if folder != home and _below(home, folder):
        os.environ[_VARIABLE] = os.path.join(home, os.path.relpath(folder, home).split(os.sep)[0])
    return os.environ.get(_VARIABLE)


def _checkouts_of(worktree, home):
    """More than one when the worktree was made from another."""
    import json

    while os.path.dirname(worktree) == home:
        with open(worktree + ".json", encoding="utf-8") as record:
            worktree = os.path.realpath(json.load(record)["worktree"]["repository"])
        yield worktree


def _redirect():
    home = os.path.realpath(os.path.join(_HERE, "..", ".."))
    worktree = _find_worktree(home)
    if not worktree:
        return
    checkouts = list(_checkouts_of(worktree, home))
    installed = [os.path.realpath(prefix) for prefix in (sys.prefix, sys.base_prefix)]

    def moved(path):
        real = os.path.realpath(path)
        for checkout in checkouts:
            is_library = any(_below(checkout, prefix) and _below(prefix, real) for prefix in installed)
            if _below(checkout, real) and not is_library and not _below(worktree, real) and not _below(_HERE, real):
                own = worktree + real[len(checkout) :]
                # What git ignores, such as vendored libraries, only the checkout has.
                return own if os.path.exists(own) or os.path.isfile(real) else path
        return path

    class Redirected:
        """Stands in for the finder that an editable install has added."""

        def __init__(self, finder):
            self._finder = finder

        def __getattr__(self, name):
            return getattr(self._finder, name)

        def find_spec(self, name, path=None, target=None):
            spec = self._finder.find_spec(name, path, target)
            if spec is None or not spec.has_location or moved(spec.origin) == spec.origin:
                return spec
            from importlib.util import spec_from_file_location

            return spec_from_file_location(name, moved(spec.origin)) if os.path.exists(moved(spec.origin)) else None

    def is_added(finder):
        module = getattr(finder, "__module__", "")
        return hasattr(finder, "find_spec") and not module.startswith(("_frozen", "_distutils", "_virtualenv"))

    sys.path[:] = [moved(entry) if entry else entry for entry in sys.path]
    sys.meta_path[:] = [Redirected(finder) if is_added(finder) else finder for finder in sys.meta_path]


def _run_the_one_that_this_hides():
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = this


try:
    _redirect()
finally:
    _run_the_one_that_this_hides()
