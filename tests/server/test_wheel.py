import re
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.support.programs import wait_for
from tests.support.stack import Stack

ROOT = Path(__file__).parents[2]


def test_the_wheel_serves_the_demo_with_nothing_from_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    site = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    script = (
        f"import sys; sys.path[:] = [{str(site)!r}, *(p for p in sys.path if p != {str(ROOT)!r})];"
        f"from nace_review import cli; assert cli.__file__.startswith({str(site)!r}); cli.main()"
    )
    command, env = [sys.executable, "-c", script], {"PYTHONPATH": site}
    with Stack(tmp_path / "run", demo=True, command=command, env=env) as stack:
        visitor = stack.client()
        visitor.get(wait_for(lambda: re.search(r"Sign in: +(\S+)", stack.web.log))[1])
        wait_for(lambda: "delete_customer" in visitor.get("/").text)
        assets = re.findall(r'"(/static/[^"]+)"', visitor.get("/").text)
        assert {visitor.get(asset).status_code for asset in assets} == {200}
