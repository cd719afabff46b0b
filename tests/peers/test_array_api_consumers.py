"""Libraries that consume the Array API take Tensors, give Tensors back, and agree with NumPy.

SciPy reads SCIPY_ARRAY_API when it is imported, so this file runs itself in a process of its own.
"""

import json
import os
import subprocess
import sys
import traceback

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tdispatch as td

IMPORTS = """
import array_api_extra as xpx
import sklearn
from einops.array_api import pack, rearrange, reduce, repeat
from scipy import cluster, differentiate, fft, integrate, ndimage, signal, special, stats
from scipy.optimize import elementwise
from scipy.spatial.transform import Rotation
from sklearn import metrics, preprocessing
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB

sklearn.set_config(array_api_dispatch=True)
"""
# `x` is a matrix of samples, `y` their targets, `labels` their classes and `p` probabilities.
CALLS = [
    "special.logsumexp(x, axis=1)",
    "special.softmax(x, axis=0)",
    "special.expit(x)",
    "special.erf(x)",
    "special.xlogy(p, p)",
    "fft.irfft(fft.rfft(x, axis=0), axis=0)",
    "fft.dct(y)",
    "stats.zscore(x)",
    "stats.gmean(p)",
    "stats.skew(x)",
    "stats.entropy(p)",
    "stats.ttest_ind(x[:, 0], y)",
    "stats.pearsonr(x[:, 0], y)",
    "stats.describe(x)[2:]",
    "stats.quantile(y, 0.3)",
    "stats.rankdata(y)",
    "stats.trim_mean(y, 0.1)",
    "integrate.trapezoid(x, axis=0)",
    "integrate.cumulative_trapezoid(y)",
    "integrate.tanhsinh(lambda t: t**2, 0 * p, p).integral",
    "differentiate.derivative(lambda t: t**3, p).df",
    "elementwise.find_root(lambda t, c: t**2 - c, (0 * p, 1 + p), args=(p,)).x",
    "cluster.vq.whiten(x)",
    "signal.fftconvolve(y, p)",
    "signal.hilbert(y)",
    "ndimage.gaussian_filter(x, 1)",
    "Rotation.from_quat(x).as_matrix()",
    "preprocessing.StandardScaler().fit_transform(x)",
    "preprocessing.MinMaxScaler().fit_transform(x)",
    "preprocessing.normalize(x)",
    "preprocessing.PolynomialFeatures().fit_transform(x)",
    "preprocessing.LabelEncoder().fit_transform(labels)",
    "PCA(2, svd_solver='full').fit_transform(x)",
    "PCA(2, svd_solver='covariance_eigh').fit_transform(x)",
    "Ridge(solver='svd').fit(x, y).predict(x)",
    "LinearDiscriminantAnalysis().fit(x, labels).predict_proba(x)",
    "LogisticRegression(tol=1e-10).fit(x, labels).predict_proba(x)",
    "GaussianNB().fit(x, labels).predict(x)",
    "GaussianMixture(2, init_params='random', random_state=0).fit(x).means_",
    "train_test_split(x, labels, random_state=0)",
    "metrics.pairwise.rbf_kernel(x)",
    "metrics.pairwise.euclidean_distances(x, x + 1)",
    "metrics.f1_score(labels, labels % 2, average=None)",
    "metrics.r2_score(x, x + 0.1, multioutput='raw_values')",
    "rearrange(x, '(a b) c -> c a b', b=5)",
    "reduce(x, '(a b) c -> a c', 'max', b=5)",
    "repeat(y, 'a -> a b', b=2)",
    "pack([x, y], 'a *')[0]",
    "xpx.at(x + 0, x > 0).set(0.0)",
    "xpx.at(y + 0, slice(1, 5)).add(1.0)",
    "xpx.apply_where(y > 0, y, lambda t: t**0.5, fill_value=0.0)",
    "xpx.cov(x.T)",
    "xpx.kron(x[:2], x[:3])",
    "xpx.sinc(x)",
    "xpx.one_hot(labels, 3)",
    "xpx.pad(y, 2)",
    "xpx.isclose(y, p)",
    "xpx.create_diagonal(p)",
    "xpx.setdiff1d(labels, labels % 2)",
    "xpx.nunique(labels)",
    "xpx.nan_to_num(x)",
]


def check(call, names):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 4))
    data = {"x": x, "y": x @ rng.normal(size=4), "labels": np.arange(30) % 3, "p": rng.random(30)}
    tensors = {name: td.array(array) for name, array in data.items()}
    results, expected = eval(call, names | tensors), eval(call, names | data)
    if not isinstance(expected, tuple | list):
        results, expected = [results], [expected]
    for result, wanted in zip(results, expected, strict=True):
        assert type(result) is td.Tensor, type(result)
        assert_allclose(result.numpy(), np.asarray(wanted), rtol=1e-6, atol=1e-7, strict=True)


def failures():
    names, found = {}, {}
    exec(IMPORTS, names)
    for call in CALLS:
        try:
            check(call, names)
            found[call] = None
        except Exception:
            found[call] = traceback.format_exc(-4)
    return found


@pytest.fixture(scope="module")
def outcomes():
    environment = os.environ | {"SCIPY_ARRAY_API": "1"}
    done = subprocess.run(
        [sys.executable, __file__], env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("call", CALLS)
def test_a_consumer_takes_tensors_and_gives_tensors_back(call, outcomes):
    assert outcomes[call] is None, outcomes[call]


if __name__ == "__main__":
    print(json.dumps(failures()))
