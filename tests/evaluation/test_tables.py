import shutil
import string
import subprocess

import pytest

from vrcda_tf.evaluation import tables

ROWS = [["", "模型"], ["CIDEr", "-1.5 [-2.0, +1.0]"]]


def test_text_lines_up_wide_characters():
    assert tables.table(ROWS, "text").splitlines() == [" " * 20 + "模型", "CIDEr  -1.5 [-2.0, +1.0]"]


def test_markdown():
    assert tables.table(ROWS, "markdown").splitlines()[1:] == [
        "|:------|------------------:|",
        "| CIDEr | -1.5 [-2.0, +1.0] |",
    ]


def test_latex():
    lines = tables.table(ROWS, "latex").splitlines()
    assert (lines[0], lines[-1]) == (r"\begin{tabular}{lr}", r"\end{tabular}")
    assert r" CIDEr & $-$1.5 {[}$-$2.0, +1.0] \\" in lines


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex on the PATH")
def test_latex_compiles_whatever_the_names(tmp_path):
    names = [*string.punctuation, string.punctuation, r"\input{missing}", "[1pt] -2", "é\n\nß"]
    table = tables.table([ROWS[1], *([name, name] for name in names)], "latex")
    remarks = tables.remarks(["one\n\\undefined"], "latex")
    lines = r"\documentclass{article}", r"\begin{document}", table, remarks, r"\end{document}"
    (tmp_path / "table.tex").write_text("\n".join(lines), encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "table.tex"]
    compiled = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120)
    assert compiled.returncode == 0, compiled.stdout


def test_names_stay_text():
    assert tables.escape("a_b|<i>*[x](y)\n`", "markdown") == r"a\_b\|\<i\>\*[x]\(y) \`"
    assert tables.escape(r"\input{a_b} & 5% $x^2$ run-1", "latex") == (
        r"\textbackslash{}input\{a\_b\} \& 5\% \$x\textasciicircum{}2\$ run-1"
    )
    assert tables.remarks(["a\n\\b\x1b"], "latex") == "% a \\b "
