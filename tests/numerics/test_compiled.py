import os
import shutil
import subprocess
import sys
from pathlib import Path

import subsetopt

CALLEE = "from subsetopt.numerics.compiled import kernel\n\n@kernel\ndef answer():\n    return {}\n"
CALLER = """from subsetopt.numerics.compiled import kernel
from subsetopt.numerics.callee import answer

@kernel
def ask():
    return answer()
"""
PROGRAM = "from subsetopt.numerics.caller import ask; print(ask(), len(ask.dispatcher.stats.cache_hits))"


def test_a_changed_callee_is_compiled_again(tmp_path):
    core = tmp_path / "subsetopt" / "numerics"
    package = Path(subsetopt.__file__).parent
    shutil.copytree(package / "numerics", core, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(package / "errors.py", core.parent)
    (core.parent / "__init__.py").touch()
    (core / "caller.py").write_text(CALLER)

    def answer_and_cache_hits(answer, newline="\n"):
        (core / "callee.py").write_text(CALLEE.format(answer), newline=newline)
        environment = os.environ | {
            "SUBSETOPT_COMPILE": "always",
            "PYTHONPATH": str(tmp_path),
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        done = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, env=environment, capture_output=True)
        return done.stdout.decode().split()

    assert answer_and_cache_hits(1) == ["1", "0"]
    assert answer_and_cache_hits(1) == ["1", "1"]
    assert answer_and_cache_hits(1, newline="\r\n") == ["1", "1"]
    assert answer_and_cache_hits(2) == ["2", "0"]
