import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def command():
    """Runs `lisep`, which `cargo test` has built, or which LISEP names."""
    program = os.environ.get("LISEP", ROOT / "target/debug/lisep")
    return lambda *args, **more: subprocess.run([program, *map(str, args)], capture_output=True, check=False, **more)


@pytest.fixture
def script():
    """Runs Python code in a process of its own, which must end."""

    def run(code, *args):
        call = [sys.executable, "-c", f"import lisep\n{textwrap.dedent(code)}", *map(str, args)]
        return subprocess.run(call, capture_output=True, text=True, timeout=120, check=False)

    return run
