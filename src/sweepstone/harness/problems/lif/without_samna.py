"""Import this before Rockpool, which imports `samna` wherever it is installed.

That package, a dependency of Sinabs, is a stub that runs `pip install` from a remote index when imported.
"""

import sys

sys.modules.setdefault("samna", None)  # type: ignore[arg-type]
