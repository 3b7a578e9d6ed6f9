"""A colour and a marker for each framework, the same in every report."""

import zlib
from collections.abc import Iterable

# From the palettes of Okabe and Ito and of Paul Tol, both made for colour-blind readers. No palette holds a
# dozen colours that everyone can tell apart, so each framework has a marker too, and bars carry their names.
_BUILT_IN = {
    "torch": ("#D55E00", "circle"),
    "jax": ("#0072B2", "square"),
    "numpy": ("#009E73", "diamond"),
    "rockpool": ("#E69F00", "triangle-up"),
    "snntorch": ("#56B4E9", "triangle-down"),
    "sinabs": ("#CC79A7", "cross"),
    "norse": ("#332288", "x"),
    "spikingjelly": ("#44AA99", "star"),
    "spyx": ("#882255", "pentagon"),
    "brian2": ("#AA4499", "hexagon"),
    "brian2cuda": ("#117733", "hourglass"),
    "numba": ("#DDAA33", "bowtie"),
    "onnxruntime": ("#6F4C9B", "triangle-ne"),
    "tensorflow": ("#999933", "triangle-sw"),
    "command": ("#555555", "octagon"),
}
#: For series that are all of one framework.
OKABE_ITO = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#222222")
_SPARE = (
    ("#004488", "triangle-left"),
    ("#997700", "triangle-right"),
    ("#994455", "diamond-tall"),
    ("#6699CC", "diamond-wide"),
    ("#EE99AA", "star-square"),
    ("#222222", "hexagram"),
)


def styles(frameworks: Iterable[str]) -> dict[str, tuple[str, str]]:
    """Another name picks a spare by its hash, and moves on only if a second name picked the same."""
    chosen: dict[str, tuple[str, str]] = {}
    for name in sorted(set(frameworks)):
        start = zlib.crc32(name.encode()) % len(_SPARE)
        spares = _SPARE[start:] + _SPARE[:start]
        free = next((spare for spare in spares if spare not in chosen.values()), spares[0])
        chosen[name] = _BUILT_IN.get(name, free)
    return chosen
