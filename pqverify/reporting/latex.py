"""A report as LaTeX for a paper: a plain article, whose tables and figures can each be included."""

import itertools
import re
import unicodedata

from pqverify.reporting import document as doc
from pqverify.reporting.formats import FIGURE_FOLDER, pieces

MARK = "% Written by pqverify.\n"
_PREAMBLE = r"""\documentclass{article}
\usepackage[margin=2.5cm]{geometry}
\usepackage{amsmath,amssymb,graphicx,longtable}
\setlength{\parindent}{0pt}
\setlength{\parskip}{0.5em}
\sloppy
\begin{document}
"""
_WITHIN_THE_PAGE = r"width=\linewidth,height=0.8\textheight,keepaspectratio"
_HEADINGS = ("section*", "subsection*", "subsubsection*", "paragraph")
_ESCAPES = {each: f"\\{each}" for each in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\^{}",
    "~": r"\~{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "[": "{[}",
    "]": "{]}",
    "-": "{-}",
    "*": "{*}",
    '"': "''",
}
_ESCAPES |= {"\u2013": "--", "\u2014": "---", "\u2018": "`", "\u2019": "'", "“": "``", "”": "''"}
_ESCAPES |= {"\u2212": "$-$", "²": "$^2$", "³": "$^3$", "°": r"$^\circ$"}
_SIGNS = "le ge ne approx pm times cdot in notin subseteq to Rightarrow infty surd sum dots"
_ESCAPES |= {
    sign: f"$\\{name}$" for sign, name in zip("≤≥≠≈±\u00d7·∈∉⊆→⇒∞√∑…", _SIGNS.split(), strict=True)
}
# TeX can read files and redefine itself, so a formula may use only commands that typeset.
_MATHS_COMMANDS = frozenset(
    """alpha beta gamma delta epsilon varepsilon eta theta kappa lambda mu nu pi
    rho sigma tau phi psi omega Gamma Delta Theta Lambda Pi Sigma Phi Omega le
    leq ge geq ne neq approx sim in notin subset subseteq cup cap setminus to
    mapsto times cdot pm mp frac tfrac binom sqrt sum prod int log ln exp min
    max sup inf lim Pr dim det cosh sinh tanh cos sin infty ldots dots cdots
    left right lceil rceil lfloor rfloor langle rangle mid hat bar tilde top
    perp ell mathbb mathcal mathrm mathbf text operatorname quad forall exists
    circ oplus wedge vee neg emptyset""".split()  # noqa: SIM905
)


def _letter(character: str) -> str:
    if character.isascii() or character in _ESCAPES:
        return _ESCAPES.get(character, character)
    name = unicodedata.name(character, "")
    greek = re.sub("^GREEK (SMALL|CAPITAL) LETTER ", "", name).lower().replace("lamda", "lambda")
    if (greek := greek.title() if character.isupper() else greek) in _MATHS_COMMANDS:
        return f"$\\{greek}$"
    # Every LaTeX engine knows the accented letters of Western Europe.
    known = "\u00c0" <= character <= "\u00ff" and " WITH " in name
    return character if known else f"{{[}}U+{ord(character):04X}{{]}}"


def _text(text: str) -> str:
    return "".join(map(_letter, re.sub(r"\s+", " ", text)))


def _formula(formula: str) -> str:
    bare = re.sub(r"\\[{}|,; ]", "", formula)
    depths = list(itertools.accumulate(((each == "{") - (each == "}") for each in bare), initial=0))
    commands = re.findall(r"\\([A-Za-z]*)", bare)
    is_safe = set(commands) <= _MATHS_COMMANDS and not re.search(r"[#%&]|\^\^|[^ -~]", bare)
    is_balanced = min(depths) == depths[-1] == commands.count("left") - commands.count("right") == 0
    return f"${formula}$" if is_safe and is_balanced else _text(f"${formula}$")


def _span(span: doc.Span) -> str:
    match span:
        case doc.Maths(text):
            return "".join(
                (_formula if is_formula else _text)(each) for each, is_formula in pieces(text)
            )
        case doc.Mono(text):
            return f"\\texttt{{{_text(text)}}}"
        case doc.Link(text):
            return _text(text)
        case doc.Badge(status):
            return f"\\textbf{{{_text(status)}}}"
    return _text(span)


def _line(line: doc.Line) -> str:
    return "".join(map(_span, doc.spans_of(line))).strip()


def _table(table: doc.Table, environment: str) -> str:
    rows = [list(map(_text, table.header)), *(list(map(_line, row)) for row in table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    columns = "".join(r"p{0.3\linewidth}" if width > 45 else "l" for width in widths)
    head, *body = (" & ".join(row) + " \\\\\n" for row in rows)
    # A star keeps the last rule on the page of the last row.
    lines = f"\\hline\n{head}\\hline\n{''.join(body)}".removesuffix("\n")
    lines += "*" * bool(body) + "\n\\hline\n"
    return f"{{\\small\n\\begin{{{environment}}}{{{columns}}}\n{lines}\\end{{{environment}}}}}\n"


def _block(block: doc.Block, level: int) -> str:
    match block:
        case doc.Section(title, blocks):
            heading = f"\\{_HEADINGS[min(level, len(_HEADINGS) - 1)]}{{{_line(title)}}}\n"
            return "\n".join([heading, *(_block(each, level + 1) for each in blocks)])
        case doc.Paragraph(line):
            return f"{_line(line)}\n"
        case doc.Items(lines):
            items = "".join(f"\\item {_line(line)}\n" for line in lines)
            return f"\\begin{{itemize}}\n{items}\\end{{itemize}}\n" * bool(items)
        case doc.Facts(rows):
            return "".join(
                f"\\textbf{{{_text(name)}:}} {_line(line)}\n\n" for name, line in rows if line
            )
        case doc.Table():
            return _table(block, "longtable")
        case doc.Listing(text):
            lines = [
                "~" * (len(each) - len(each.lstrip()) + 1) + _text(each.strip())
                for each in text.splitlines()
            ]
            return "{\\ttfamily\\small\\raggedright\n" + "\\\\\n".join(lines) + "\\par}\n"
        case doc.Figure(name, _, caption):
            size = _WITHIN_THE_PAGE if block.wide else "scale=1"
            picture = f"\\includegraphics[{size}]{{{FIGURE_FOLDER}/{name}.pdf}}"
            return f"\\begin{{center}}\n{picture}\n\n{_text(caption)}\n\\end{{center}}\n"


def as_latex(report: doc.Section) -> dict[str, str]:
    """`report.tex`, and each named table again as a file of its own for `\\input`."""
    files = {"report.tex": f"{MARK}{_PREAMBLE}{_block(report, 0)}\\end{{document}}\n"}
    for block in doc.blocks_in(report):
        if isinstance(block, doc.Table) and block.name:
            files[f"tables/{block.name}.tex"] = MARK + _table(block, "tabular")
    return files
