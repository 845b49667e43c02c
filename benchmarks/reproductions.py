"""Each finding of the field report, without pqverify. The report shows these bodies as scripts."""


def mapie_aps():
    import numpy as np
    from mapie.classification import SplitConformalClassifier
    from sklearn.tree import DecisionTreeClassifier

    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 1))
    y = np.digitize(X[:, 0] + rng.normal(size=3000), [-0.6, 0.6])
    model = SplitConformalClassifier(DecisionTreeClassifier(), 0.9, "aps", prefit=False)
    model.fit(X[:1000], y[:1000]).conformalize(X[1000:2000], y[1000:2000])
    sets = model.predict_set(X[2000:])[1][:, :, 0]
    print(f"missed {1 - sets[np.arange(1000), y[2000:]].mean():.0%}, for 10% asked")


def mapie_rounding():
    import numpy as np
    from mapie.regression import SplitConformalRegressor
    from sklearn.dummy import DummyRegressor

    X, y = np.zeros((20, 1)), np.full(20, 0.1)
    predictor = DummyRegressor(strategy="constant", constant=1.1).fit(X, y)
    model = SplitConformalRegressor(predictor, 0.9).conformalize(X, y)
    print("every label is 0.1, and the interval is", model.predict_interval(X)[1][0, :, 0].tolist())


def crepes_mondrian():
    import numpy as np
    from crepes import ConformalRegressor

    model = ConformalRegressor().fit(residuals=np.linspace(-1, 1, 50), bins=np.zeros(50))
    print(model.predict_int(y_hat=np.array([7.0, 7.0]), bins=np.array([0, 1]), confidence=0.9))


def scipy_t_test():
    import numpy as np
    from scipy import stats

    rng = np.random.default_rng(0)
    X, X_test = (rng.random((20_000, size)) < 0.005 for size in (200, 20))
    p = stats.ttest_ind(1.0 * X, 1.0 * X_test, axis=1).pvalue
    print(f"rejected {np.mean(p <= 0.05):.1%} of unshifted pairs at level 5%")
    p = stats.ttest_ind(np.full(200, 0.1), np.full(20, 0.1)).pvalue
    print(f"two samples that hold only 0.1 get p = {p:.2g}")


def scipy_epps_singleton():
    import numpy as np
    from scipy import stats

    rng = np.random.default_rng(0)
    pairs = [(rng.normal(size=200), rng.normal(size=25)) for _ in range(500)]
    p = [stats.epps_singleton_2samp(*pair).pvalue for pair in pairs]
    print(f"rejected {np.mean(np.array(p) <= 0.05):.1%} of unshifted pairs at level 5%")


def statsmodels_z_test():
    import numpy as np
    from statsmodels.stats.weightstats import ztest

    p = ztest(*np.random.default_rng(0).normal(size=(2, 5, 20_000)))[1]
    print(f"rejected {np.mean(p <= 0.05):.1%} of unshifted pairs at level 5%")
