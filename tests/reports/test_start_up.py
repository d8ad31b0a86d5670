import subprocess
import sys

SET_UP = """
import sys, django
django.setup()
print(sorted({"langchain_core", "langgraph", "cel"} & sys.modules.keys()))
"""


def test_setting_django_up_imports_none_of_the_slow_libraries():
    done = subprocess.run([sys.executable, "-c", SET_UP], capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr
