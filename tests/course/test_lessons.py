"""The lessons, their solutions and the other examples run as a student would run them."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import jupytext
import pytest
from nbclient import NotebookClient

EXAMPLES = Path(__file__).parents[2] / "examples"
LESSONS = sorted(EXAMPLES.glob("[0-9]*.py"))
each_lesson = pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)


def run_script(path, folder, *arguments):
    command = [sys.executable, path, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "DiagnosticWarning" not in done.stderr
    return done.stdout


@each_lesson
def test_a_lesson_has_its_parts_and_uses_only_public_names(lesson):
    text, solutions = lesson.read_text("utf-8"), EXAMPLES / "solutions" / lesson.name
    assert all(part in text for part in ("**Question.**", "$$", "plt.show()", "**Answer.**"))
    exercises = re.findall(r"^# (\d)\. ", text.partition("## Exercises")[2], re.MULTILINE)
    assert len(exercises) in (2, 3)
    assert re.findall(r"## Exercise (\d)", solutions.read_text("utf-8")) == exercises
    for node in ast.walk(ast.parse(text + solutions.read_text("utf-8"))):
        assert not (isinstance(node, ast.Attribute) and node.attr.startswith("_"))
        assert not (isinstance(node, ast.ImportFrom) and node.module.startswith("bayeslin."))


@pytest.mark.slow
@each_lesson
def test_a_lesson_runs_in_a_kernel_and_its_prose_quotes_its_output(lesson, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    notebook = jupytext.read(lesson)
    NotebookClient(notebook, kernel_name="python3").execute(cwd=tmp_path)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    printed = " ".join(one.get("text") or one["data"].get("text/plain", "") for one in outputs)
    assert "DiagnosticWarning" not in printed

    numbers = {float(one) for one in re.findall(r"\d+\.\d+", printed + lesson_code(notebook))}
    prose = " ".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    prose = re.sub(r"\$\$[^$]+\$\$|\$[^$]+\$|`[^`]+`", " ", prose.partition("## Exercises")[0])
    for quoted in re.findall(r"\d+\.\d+", prose):
        decimals = len(quoted.partition(".")[2])
        assert float(quoted) in {round(number, decimals) for number in numbers}, quoted


def lesson_code(notebook):
    return " ".join(cell.source for cell in notebook.cells if cell.cell_type == "code")


@pytest.mark.slow
@each_lesson
def test_the_solutions_pass_their_own_checks(lesson, tmp_path):
    solutions = EXAMPLES / "solutions" / lesson.name
    assert all("assert" in part for part in solutions.read_text("utf-8").split("## Exercise")[1:])
    run_script(solutions, tmp_path)


@pytest.mark.slow
def test_the_main_job_agrees_for_all_three_models(tmp_path):
    assert run_script(EXAMPLES / "main_job.py", tmp_path).count("methods agree? Yes.") == 3


@pytest.mark.slow
def test_the_two_limits_meet_only_under_independence(tmp_path):
    printed = run_script(EXAMPLES / "two_limits.py", tmp_path, "--figure", "limits.png")
    errors = [list(map(float, re.findall(r"0\.\d{3}", line))) for line in printed.splitlines()]
    # Each line has the two limits in theory, and then as measured, with an error near 0.002.
    for *theory, bayes, logistic in errors:
        assert [bayes, logistic] == pytest.approx(theory, abs=0.008)
    assert errors[0][0] == errors[0][1] and errors[1][0] > errors[1][1] + 0.05
    assert (tmp_path / "limits.png").exists()


@pytest.mark.slow
def test_ng_and_jordan_runs_on_every_task(reference_data, tmp_path):
    options = reference_data / "uci", "--splits", "2", "--figure", "curves.png"
    assert "15 of 15" in run_script(EXAMPLES / "ng_jordan.py", tmp_path, *options)
    assert (tmp_path / "curves.png").exists()
