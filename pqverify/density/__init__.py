"""Density estimation against PAC learning (arXiv:2302.06285).

A class is a 0/1 matrix with a row a hypothesis and a column a point, and a sample is a list of
column indices. Every constant here is reconstructed from the paper's arguments, and is not its own.
"""

from pqverify.density.algorithms import Supervised, Unsupervised, hoeffding_size
from pqverify.density.classes import all_subsets, intervals, thresholds
from pqverify.density.covers import covering_number, is_cover, metric_entropy, net, smallest_cover
from pqverify.density.distinguisher import hidden_half_tv, least_weak_samples, vc_distinguisher
from pqverify.density.estimators import (
    empirical_density,
    empirical_uniform,
    risk_minimiser,
    weak_from_entropy,
)
from pqverify.density.families import Family, make_family
from pqverify.density.fitting import Fit, fit
from pqverify.density.from_estimators import (
    intermediate_from_density,
    learner_from_intermediate,
    uniform_from_density,
)
from pqverify.density.from_learners import (
    cover_from_learner,
    density_from_uniform,
    learner_from_uniform,
    weak_from_learner,
)
from pqverify.density.metric import (
    class_tv,
    distances,
    empirical_distance,
    empirical_errors,
    true_errors,
)
from pqverify.density.separations.confident import (
    UNSURE,
    confident_from_intermediate,
    is_confident,
    noisy_majority,
)
from pqverify.density.separations.cube_limits import (
    best_confident_success,
    exact_confident_success,
    least_intermediate_samples,
    sampled_confident_success,
)
from pqverify.density.separations.cube_union import (
    CubeRule,
    learn_union,
    union_block,
    union_sample_size,
)
from pqverify.density.separations.finite_sets import FiniteSets, one_label_estimate
from pqverify.density.separations.noisy_cube import (
    NoisyCube,
    majority_failure,
    majority_label,
    majority_sample_size,
    noisy_cube_family,
)
from pqverify.density.separations.ternary import (
    TernaryEstimate,
    TernaryWorld,
    ternary_cover,
    ternary_family,
    ternary_rate,
    ternary_sample_size,
)
from pqverify.density.separations.ternary_limits import (
    best_proper_success,
    exact_proper_success,
    hard_prefix,
    learner_success_bound,
    sampled_proper_success,
)
from pqverify.density.shattering import growth, vc_dim

__all__ = [
    "UNSURE",
    "CubeRule",
    "Family",
    "FiniteSets",
    "Fit",
    "NoisyCube",
    "Supervised",
    "TernaryEstimate",
    "TernaryWorld",
    "Unsupervised",
    "all_subsets",
    "best_confident_success",
    "best_proper_success",
    "class_tv",
    "confident_from_intermediate",
    "cover_from_learner",
    "covering_number",
    "density_from_uniform",
    "distances",
    "empirical_density",
    "empirical_distance",
    "empirical_errors",
    "empirical_uniform",
    "exact_confident_success",
    "exact_proper_success",
    "fit",
    "growth",
    "hard_prefix",
    "hidden_half_tv",
    "hoeffding_size",
    "intermediate_from_density",
    "intervals",
    "is_confident",
    "is_cover",
    "learn_union",
    "learner_from_intermediate",
    "learner_from_uniform",
    "learner_success_bound",
    "least_intermediate_samples",
    "least_weak_samples",
    "majority_failure",
    "majority_label",
    "majority_sample_size",
    "make_family",
    "metric_entropy",
    "net",
    "noisy_cube_family",
    "noisy_majority",
    "one_label_estimate",
    "risk_minimiser",
    "sampled_confident_success",
    "sampled_proper_success",
    "smallest_cover",
    "ternary_cover",
    "ternary_family",
    "ternary_rate",
    "ternary_sample_size",
    "thresholds",
    "true_errors",
    "uniform_from_density",
    "union_block",
    "union_sample_size",
    "vc_dim",
    "vc_distinguisher",
    "weak_from_entropy",
    "weak_from_learner",
]
