"""pyarrow imports pandas for its first array, if it can. Most commands would waste half a second on that."""

import sys
from importlib.abc import MetaPathFinder


class _Refusal(MetaPathFinder):
    def find_spec(self, fullname: str, path: object = None, target: object = None) -> None:
        if fullname == "pandas":
            raise ModuleNotFoundError("this command does without pandas", name=fullname)


def do_without_pandas() -> None:
    sys.meta_path.insert(0, _Refusal())
