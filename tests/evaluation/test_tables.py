from vrcda_tf.evaluation import tables

ROWS = [["", "模型"], ["CIDEr", "-1.5 [-2.0, +1.0]"]]


def test_text_lines_up_wide_characters():
    assert tables.table(ROWS, "text").splitlines() == [" " * 21 + "模型", "CIDEr   -1.5 [-2.0, +1.0]"]


def test_markdown():
    assert tables.table(ROWS, "markdown").splitlines()[1:] == [
        "| ----- | ----------------: |",
        "| CIDEr | -1.5 [-2.0, +1.0] |",
    ]


def test_latex():
    lines = tables.table(ROWS, "latex").splitlines()
    assert (lines[0], lines[-1]) == (r"\begin{tabular}{lr}", r"\end{tabular}")
    assert r"CIDEr & $-$1.5 {[}$-$2.0, +1.0] \\" in lines


def test_names_stay_text():
    assert tables.escape("a_b|<i>*[x](y)\n`", "markdown") == r"a\_b\|\<i\>\*[x]\(y) \`"
    assert tables.escape(r"\input{a_b} & 5% $x^2$ run-1", "latex") == (
        r"\textbackslash{}input\{a\_b\} \& 5\% \$x\textasciicircum{}2\$ run-1"
    )
    assert tables.remarks(["a\n\\b\x1b"], "latex") == "% a \\b "
