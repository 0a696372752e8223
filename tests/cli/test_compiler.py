"""A machine with only Python, Node and make can still compile the engine."""

import subprocess

from decision_lab.local.engine import compiler_environment


def test_without_a_compiler_one_is_fetched_that_builds_archives_and_links(tmp_path, monkeypatch):
    (tmp_path / "part.c").write_text("int answer(void) { return 42; }\n")
    (tmp_path / "main.cpp").write_text(
        '#include <iostream>\nextern "C" int answer();\nint main() { std::cout << answer(); }\n'
    )
    monkeypatch.setenv("PATH", str(tmp_path))
    environment = compiler_environment()

    for step in (
        "cc -c part.c",
        "ar qc part.a part.o",
        "ranlib part.a",
        "c++ -fopenmp main.cpp part.a -o program",
    ):
        subprocess.run(step.split(), cwd=tmp_path, env=environment, check=True)

    assert subprocess.check_output([tmp_path / "program"]) == b"42"
