import os
import subprocess
import sys

from gate.testing import StandInDrex, gate_answers
from tests.support.examples import examples


def test_the_examples_run_without_django(tmp_path):
    script = "\n".join(examples("library.md", "python"))
    script += "import sys; assert not {'django', 'nace_review'} & set(sys.modules)"
    with StandInDrex(gate_answers(risk=0.5)) as drex:
        environment = {"PATH": os.environ["PATH"], "NACE_BASE_URL": drex.url}
        command = [sys.executable, "-c", script]
        done = subprocess.run(
            command, env=environment, cwd=tmp_path, capture_output=True, text=True
        )
    assert done.returncode == 0, done.stderr
    assert "Billing has: Where is my invoice?" in done.stdout
    assert "small confident" in done.stdout
    assert done.stdout.endswith("Refunded 45 on A-1.\n")
