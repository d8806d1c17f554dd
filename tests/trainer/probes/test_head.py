import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

from kshot.trainer.probes.head import SENTENCE, fit_head
from kshot.trainer.probes.ridge import ridge_probes


def blobs(sizes, signal, seed, width=64):
    """Each class's examples around a centre that does not depend on the seed."""
    centres = torch.randn(len(sizes), width, generator=torch.Generator().manual_seed(99))
    classes = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    noise = torch.randn(len(classes), width, generator=torch.Generator().manual_seed(seed))
    return signal * centres[classes] + noise, classes, centres


def test_left_out_scores_equal_refitting_without_each_example():
    features, classes, _ = blobs([9, 4, 2], 0.5, seed=0)
    features = (features - features.mean(0)).double()
    (probe,) = ridge_probes("view", features, classes, [0.3])

    weights = (5 / classes.bincount()[classes]).double().numpy()
    centred = features.numpy() - np.average(features, axis=0, weights=weights)
    spread = np.sqrt((centred**2).mean(0))
    scaled = centred / (spread + spread.mean())
    scaled /= np.sqrt((scaled**2).sum(1).mean())
    targets = np.eye(3)[classes] - 1 / 3
    whole = Ridge(0.3).fit(scaled, targets, weights).predict(scaled)
    np.testing.assert_allclose(features @ probe.weight + probe.bias, whole, atol=1e-6)
    for row in range(15):
        rest = np.arange(15) != row
        refitted = Ridge(0.3).fit(scaled[rest], targets[rest], weights[rest])
        np.testing.assert_allclose(
            probe.left_out[row], refitted.predict(scaled[[row]])[0], atol=1e-6
        )


@pytest.mark.parametrize("sizes", [[16, 16], [40, 12, 5], [4] * 100])
@pytest.mark.parametrize("signal", [0.0, 0.35])
def test_confidence_matches_accuracy_on_new_examples(sizes, signal):
    gaps = []
    for seed in range(4):
        features, classes, _ = blobs(sizes, signal, seed)
        head = fit_head({"view": features}, classes, None).head
        new, truth, _ = blobs([20 * size for size in sizes], signal, seed + 50)
        confidence, predicted = head.probabilities({"view": new}).max(1)
        gaps.append(confidence.mean() - (predicted == truth).float().mean())
    assert abs(np.mean(gaps)) < 0.1


def test_the_view_that_predicts_gets_the_weight():
    features, classes, _ = blobs([30, 30, 30], 0.5, seed=0)
    noise = torch.randn(90, 64, generator=torch.Generator().manual_seed(1))
    shares = fit_head({"noise": noise, "signal": features}, classes, None).shares
    assert shares["signal"] > 2 * shares["noise"]


@pytest.mark.parametrize("sizes", [[1, 1], [1, 1, 1, 1], [30, 1, 2]])
def test_a_class_with_one_example_is_still_predicted(sizes):
    features, classes, centres = blobs(sizes, 2.0, seed=0)
    head = fit_head({"view": features}, classes, None).head
    assert head.probabilities({"view": centres * 2}).argmax(1).tolist() == list(range(len(sizes)))


def test_telling_label_names_help_and_misleading_ones_do_no_harm():
    features, classes, centres = blobs([2] * 10, 0.3, seed=0)
    new, truth, _ = blobs([100] * 10, 0.3, seed=1)

    def accuracy(names):
        head = fit_head({SENTENCE: features}, classes, names).head
        return (head.probabilities({SENTENCE: new}).argmax(1) == truth).float().mean()

    assert accuracy(centres) > accuracy(None) + 0.15
    assert accuracy(centres.roll(1, 0)) > accuracy(None) - 0.03
