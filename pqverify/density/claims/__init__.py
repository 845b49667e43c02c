"""The claims of this subject, and the caveats that they share."""

PAPER = "arXiv:2302.06285"

RECONSTRUCTED = (
    "The constants are reconstructed from the paper's arguments, from a copy without its "
    "formulas. They are not the authors'."
)
ON_MATRICES = (
    f"{RECONSTRUCTED} It is checked in exact arithmetic on small finite classes; that it holds for "
    "all classes rests on the paper's argument."
)
AUDITED = (
    f"{RECONSTRUCTED} A pass means that an audit on small finite classes did not refute it. The "
    "sample sizes are slack, so `reduction-budgets` checks their constants."
)
BAYES_BOUND = (
    f"{RECONSTRUCTED} A Bayes-optimal value binds every algorithm, but only at the size and sample "
    "count for which it is computed."
)
AS_STATED = f"{RECONSTRUCTED} It compares the code with the formulas of the claims that it names."
ON_INDICES = (
    f"{RECONSTRUCTED} The class is infinite, and only the indices and blocks that the search "
    "draws are checked."
)
SEPARATION = (
    f"{RECONSTRUCTED} Every finite class is learnable and has every kind of estimator, so no "
    "finite run proves a separation. The parts establish bounds on every algorithm at given "
    "sizes, and that these vanish in the limit. That each finite piece embeds in the infinite "
    "construction is an argument that a person must read."
)
