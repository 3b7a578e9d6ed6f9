"""Where Sweepstone keeps things."""

import os
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).parent
IMAGES = PACKAGE / "images"
CONFIGS = PACKAGE / "configs"


def cache_dir() -> Path:
    """Environments, references and whatever else can be made again."""
    chosen = os.environ.get("SWEEPSTONE_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("sweepstone")


def home_dir() -> Path:
    """The Prefect database and the address of a running `sweepstone up`."""
    chosen = os.environ.get("SWEEPSTONE_HOME")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_state_path("sweepstone")


def store_dir(chosen: str | os.PathLike[str] | None = None) -> Path:
    return Path(chosen or os.environ.get("SWEEPSTONE_STORE") or "results").expanduser().absolute()
