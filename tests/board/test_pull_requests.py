import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.helpers import ROOT, write_files


@pytest.mark.skipif(not (shutil.which("git") and shutil.which("bash")), reason="needs git and bash")
def test_the_check_takes_only_submissions_from_a_pull_request(tmp_path):
    def commit(files):
        write_files(".", files)
        for words in (["add", "-A"], ["-c", "user.name=a", "-c", "user.email=a@example.org", "commit", "-qm", "x"]):
            subprocess.run(["git", *words], check=True)

    subprocess.run(["git", "init", "-q"], check=True)
    commit({"harness.py": b"honest", "submissions/kept/a": b"1", "submissions/dropped/a": b"2"})
    shutil.rmtree("submissions/dropped")
    commit({"harness.py": b"rigged", "submissions/né w/a": b"3", "leaderboard/reruns/x/ucm.json": b"forged"})

    settings = os.environ | {"GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}
    assert subprocess.check_output(["bash", ROOT / ".github/overlay.sh"], env=settings, text=True) == "né w\n"
    assert Path("harness.py").read_text() == "honest"
    assert sorted(path.name for path in Path("submissions").iterdir()) == ["kept", "né w"]
    assert not Path("leaderboard").exists()
    assert "changes leaderboard/" in (tmp_path / "summary").read_text()
