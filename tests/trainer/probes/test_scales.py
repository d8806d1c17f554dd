import torch

from kshot.trainer.probes.scales import onto_scales


def accuracies(centres):
    """Of noisy logits around each class's centre on new rows, before and after rescoring."""
    torch.manual_seed(0)
    classes = torch.arange(5).repeat(2016)
    logits = (centres[classes] + torch.randn(len(classes), 5)).double()
    scaled = onto_scales(logits[:80], classes[:80])
    both = logits[80:], logits[80:] @ scaled.weight + scaled.bias
    return [(each.argmax(1) == classes[80:]).float().mean() for each in both]


def test_ratings_in_any_order_gain_from_their_scale():
    stars = torch.tensor([1.0, -2, 0, 2, -1])
    before, after = accuracies(0.4 * stars[:, None] * stars)
    assert after > before + 0.05


def test_unrelated_classes_are_left_alone():
    before, after = accuracies(2 * torch.eye(5))
    assert abs(after - before) < 0.005
