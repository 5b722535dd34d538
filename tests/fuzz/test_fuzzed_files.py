import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE, TRIALS = Path(__file__).parent, 300


@pytest.mark.slow
def test_damaged_files_never_lead_a_kernel_out_of_bounds():
    checked = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(HERE / "__pycache__" / "checked")}
    command = [sys.executable, HERE / "fuzz_files.py", str(TRIALS)]
    result = subprocess.run(command, env=os.environ | checked, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert all(5 < loaded < TRIALS - 5 for loaded in json.loads(result.stdout).values()), result.stdout
