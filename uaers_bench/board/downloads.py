"""The boards as CSV, JSON and LaTeX. Submitters' text stays text in each."""

import re
from collections.abc import Sequence

import pandas as pd

from uaers_bench.board.ranking import COLUMNS, FIGURES, Board

_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)
TITLES = dict(zip(FIGURES, ("Adv. OA", "Clean OA", "OA gap", "Adv. mF1", "Clean mF1", "mF1 gap"), strict=True))


def latex_text(text: str) -> str:
    """Escape text for LaTeX."""
    return text.translate(_LATEX)


def inert_csv(table: pd.DataFrame) -> str:
    """Quote what a spreadsheet would run as a formula, also where it splits the line at a semicolon."""
    formula = re.compile(r"(^|;)(\s*[=+\-@])")
    inert = table.astype(object).map(lambda cell: formula.sub(r"\1'\2", cell) if isinstance(cell, str) else cell)
    return inert.astype(table.dtypes).to_csv(index=False, lineterminator="\n")


def downloads(boards: Sequence[Board]) -> dict[str, str]:
    """Return each file's text, by name."""
    table = pd.DataFrame([row for board in boards for row in board.rows], columns=COLUMNS).round(4)
    table = table.astype({"rank": "Int64", "parameters": "Int64"})
    return {
        "leaderboard.csv": inert_csv(table),
        "leaderboard.json": table.to_json(orient="records", indent=1, force_ascii=False) + "\n",
        "leaderboard.tex": "% Needs \\usepackage{booktabs}.\n" + "".join(map(_latex, boards)),
    }


def shown_figures(board: Board) -> list[str]:
    """Name the figures that some row of a board has."""
    return [figure for figure in FIGURES if any(row[figure] is not None for row in board.rows)]


def _latex(board: Board) -> str:
    figures = shown_figures(board)
    lines = [" & ".join(["Rank", "Model", "Status", *(TITLES[figure] for figure in figures)]) + r" \\ \midrule"]
    for row in board.rows:
        numbers = ("--" if row[figure] is None else f"${row[figure]:.2f}$" for figure in figures)
        lines.append(" & ".join([str(row["rank"] or "--"), latex_text(row["name"]), row["status"], *numbers]) + r" \\")
    return "\n".join(
        [
            "\n\\begin{table}",
            f"\\caption{{{latex_text(board.dataset)}, {board.track} track, in \\%.}}",
            f"\\begin{{tabular}}{{rll{'r' * len(figures)}}} \\toprule",
            *lines,
            "\\bottomrule \\end{tabular}\n\\end{table}\n",
        ]
    )
