"""Where compiled kernels are kept."""

import atexit
import logging
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

logger = logging.getLogger(__name__)


@cache
def usable_folder(wanted: Path) -> Path:
    """A temporary folder stands in for one that cannot be written, as PoCL cannot do without."""
    try:
        wanted.mkdir(parents=True, exist_ok=True)
        if os.access(wanted, os.W_OK):
            return wanted
    except OSError:
        pass
    logger.warning("kernels are compiled at each start, as %s cannot be written", wanted)
    folder = tempfile.mkdtemp(prefix="booster-kernels-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
