"""A library that no longer has a private name which the gate relies on is found at start-up."""

import subprocess
import sys
from pathlib import Path

NAMES = """__pregel_resume_map __pregel_send __pregel_read __pregel_scratchpad __pregel_checkpointer
_put_checkpoint_fut __resume__ __interrupt__ _interrupt_id _reset_interrupt_counter run_with_retry
arun_with_retry subgraph_counter call_counter interrupt_counter get_null_resume checkpoint_map
_arun_one _inject_tool_args _to_args_and_kwargs _filter_injected_args _is_tool_call
_get_runnable_config_param""".split()  # noqa: SIM905


def test_renaming_any_of_them_fails_the_self_test():
    command = [sys.executable, "-m", "tests.gate.renamed", "_no_such_name", *NAMES]
    root = Path(__file__).parents[3]
    lines = subprocess.run(command, cwd=root, capture_output=True, text=True, check=True).stdout
    outcomes = dict(line.split(" ", 1) for line in lines.splitlines())
    assert outcomes.pop("_no_such_name") == "passes"
    assert [name for name in NAMES if not outcomes[name].startswith("fails")] == []
