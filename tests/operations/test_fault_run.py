import subprocess
import sys
from pathlib import Path

from tests.support.stack import clean_environment


def test_a_short_run_of_faults_violates_nothing_and_the_checker_fails_without_fencing():
    command = [sys.executable, "-m", "benchmarks.faults", "--seed=3", "--faults=15", "--clusters=1", "--then-unfenced"]
    result = subprocess.run(
        command, cwd=Path(__file__).parents[2], env=clean_environment(), capture_output=True, text=True
    )
    fenced, _, unfenced = result.stdout.partition("Without fencing:")
    assert "Violations: 0" in fenced, result.stdout + result.stderr
    assert "went back to an older generation" in unfenced, result.stdout + result.stderr
    assert result.returncode == 1, result.stderr
