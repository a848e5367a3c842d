"""Classify the Ising chain's two phases from measurement shots, with NumPy alone.

States of one dataset share DMRG anchors, so the test set gets a run of its own:

  tnreupload dataset tfim --qubits 40 --field-range 0.1 1.9 --size 300 --seed 0 --out train.h5
  tnreupload dataset tfim --qubits 40 --field-range 0.1 1.9 --size 300 --seed 1 --out test.h5
  tnreupload export train.h5 --shots 20 --seed 0 --out train.npz
  tnreupload export test.h5 --shots 20 --seed 1 --out test.npz
  python examples/classify_phases.py train.npz test.npz
"""

import argparse

import numpy as np

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("train", help="an .npz of shots in the Z basis")
parser.add_argument("test", help="another, from an independent dataset")
options = parser.parse_args()


def load_features(path):
    """Return each state's mean products of spins 1 to 5 sites apart, and its field."""
    with np.load(path) as file:
        spins, fields = 1.0 - 2 * file["outcomes"], file["field"]
    products = [(spins[..., r:] * spins[..., :-r]).mean((1, 2)) for r in range(1, 6)]
    return np.column_stack([np.ones(len(spins)), *products]), fields


def fit_logistic_regression(features, targets, ridge=1e-3):
    """Return the weights, by Newton's method."""
    weights = np.zeros(features.shape[1])
    for _ in range(30):
        probabilities = (1 + np.tanh(features @ weights / 2)) / 2
        gradient = features.T @ (probabilities - targets) + ridge * weights
        variances = probabilities * (1 - probabilities)
        hessian = (features.T * variances) @ features + ridge * np.eye(len(weights))
        weights -= np.linalg.solve(hessian, gradient)
    return weights


training_features, training_fields = load_features(options.train)
features, fields = load_features(options.test)
if shared_count := np.isin(fields, training_fields).sum():
    parser.error(f"{shared_count} test states are training states. Use another --seed for each.")

# The ordered phase has |field| < 1.
weights = fit_logistic_regression(training_features, np.abs(training_fields) < 1)
is_correct = (features @ weights > 0) == (np.abs(fields) < 1)
print(f"Accuracy on {len(fields)} test states: {is_correct.mean():.1%}")
if not is_correct.all():
    misclassified = fields[~is_correct]
    print(f"Errors lie at fields from {misclassified.min():.2f} to {misclassified.max():.2f}")
