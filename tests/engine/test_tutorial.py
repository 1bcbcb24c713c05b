import shutil

import pytest
from support import IMAGE, doc_blocks, write


@pytest.mark.engine
def test_the_tutorial_runs_as_written(repo):
    shutil.rmtree(repo.root / "tests")
    said = ""
    for language, name, code in doc_blocks("docs/tutorial.md"):
        if language != "sh":
            write(repo.root, {name: code.replace("python:3.12-alpine", IMAGE)})
        for line in code.splitlines() if language == "sh" else ():
            said += repo.run("-c", line, program=["bash"]).expect(int("# exits 1" in line)).said
    assert "sold-out: status: expected 409, got 201" in said
    assert "2 of 2 runs passed" in said
