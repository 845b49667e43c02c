"""The paper's headline results, which join the others."""

from pqverify.density.claims.caveats import PAPER, SEPARATION
from pqverify.engine.claims import combined
from pqverify.engine.results import Remark

distribution_free_equivalence = combined(
    "distribution-free-equivalence",
    source=f"{PAPER}, Corollary 5.3, Theorem 1.1 and Theorem 1.6, part 1",
    statement="When every distribution is allowed, a class is PAC-learnable exactly if it has "
    "bounded metric entropy and a density estimator, and even a weak estimator needs finite VC "
    "dimension. For a restricted family the equivalence fails.",
    parts=[
        "empirical-is-de",
        "de-implies-pac",
        "learnable-is-coverable",
        "vc-distinguisher",
        "wde-needs-finite-vc",
        "cube-union-has-no-ide",
    ],
    caveat=f"{SEPARATION} That learnability is equivalent to finite VC dimension is classical, and "
    "is not checked.",
)

pac_density_sandwich = combined(
    "pac-density-sandwich",
    source=f"{PAPER}, Theorem 1.6, part 2",
    statement="Under bounded metric entropy, an intermediate density estimator gives a PAC "
    "learner, and a PAC learner gives a weak density estimator. Neither converse holds.",
    parts=["ide-implies-pac", "pac-implies-wde", "pac-without-ide", "wde-without-pac"],
    caveat=SEPARATION,
)

UNLABELLED_SAMPLES = Remark(
    id="cover-samples-called-labelled",
    of="ue-implies-de",
    kind="typo",
    source=f"{PAPER}, proof of Theorem 5.1",
    printed="The cover of Lemma 5.2 is built from labelled samples.",
    repair="They are unlabelled: the lemma tries every labeling itself.",
    consequence="None. A density estimator has no labels, and this one needs none.",
)

LEARNER_CITATION = Remark(
    id="learner-cites-lower-bound",
    of="pac-without-ide",
    kind="typo",
    source=f"{PAPER}, proof of Theorem 3.2",
    printed="The quiet blocks are learnable by the argument of Proposition 3.4.",
    repair="That is the lower bound. The learner is in Lemma 3.3.",
    consequence="None.",
)

COVER_CITATION = Remark(
    id="cover-cites-separation",
    of="de-implies-ue",
    kind="typo",
    source=f"{PAPER}, Section 5.1",
    printed="The proof follows that of Theorem 4.3, with a true cover for the non-uniform one.",
    repair="The non-uniform cover is in Proposition 4.2, which appears to be meant.",
    consequence="None.",
)
