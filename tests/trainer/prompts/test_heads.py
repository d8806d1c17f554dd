import math

import pytest
import torch
from transformers import AutoModelForMaskedLM, AutoModelForSequenceClassification

from kshot.configs.texts import NO_DEMONSTRATIONS, Prompt
from kshot.data_pipeline.records import Text
from kshot.data_pipeline.storage import Location
from kshot.trainer.cards import PromptCard
from kshot.trainer.metrics import on_scale
from kshot.trainer.prompts.heads import averaged, regression_loss
from kshot.trainer.prompts.model import PromptModel

TEXTS = [Text(("Ada wrote notes", "She did")), Text(("It rained in Paris all day", "No"))]


def saved(source, folder, template):
    prompt = Prompt(template=template, words={"x": "in", "y": "of", "z": "the"}, max_length=64)
    card = PromptCard(parts=2, prompt=prompt, demonstrations=NO_DEMONSTRATIONS)
    model = PromptModel.start(Location.of(source), card, [], "fp32", seed=0)
    model.save(Location.of(folder))
    return model


def test_probabilities_equal_the_stock_models_at_the_label_words(any_model, tmp_path):
    model = saved(any_model, tmp_path, "{text} {mask} {text2}")
    stock, tokenizer = AutoModelForMaskedLM.from_pretrained(tmp_path), model.tokenizer
    words = tokenizer(" in of the", add_special_tokens=False).input_ids
    for text, found in zip(TEXTS, model.predict(TEXTS).probabilities, strict=True):
        ids = tokenizer(f"{tokenizer.mask_token} ".join(text.parts), return_tensors="pt").input_ids
        logits = stock(ids).logits[ids == tokenizer.mask_token_id][0, words]
        assert found == pytest.approx(logits.softmax(0).tolist(), abs=1e-5)


def test_the_baseline_is_the_stock_sequence_classifier(any_model, tmp_path):
    model = saved(any_model, tmp_path, None)
    stock, tokenizer = AutoModelForSequenceClassification.from_pretrained(tmp_path), model.tokenizer
    for text, found in zip(TEXTS, model.predict(TEXTS).probabilities, strict=True):
        is_bert = stock.config.model_type == "bert"
        parts = text.parts if is_bert else [tokenizer.sep_token.join(text.parts)]
        logits = stock(**tokenizer(*parts, return_tensors="pt")).logits[0]
        assert found == pytest.approx(logits.softmax(0).tolist(), abs=1e-5)


def test_regression_can_reach_every_score_from_1_to_5():
    scores = torch.tensor([1, 1.5, 3, 4.2, 5])
    logits = torch.zeros(5, 2, requires_grad=True)
    optimizer = torch.optim.Adam([logits], lr=0.3)
    for _ in range(400):
        optimizer.zero_grad()
        regression_loss(logits, (scores - 1) / 4)["loss"].backward()
        optimizer.step()
    predicted = on_scale(logits.detach().softmax(-1)[:, 1].numpy(), (1, 5))
    assert predicted == pytest.approx(scores.tolist(), abs=0.01)
    expected = 0.25 * math.log(0.25 / 0.5) + 0.75 * math.log(0.75 / 0.5)
    assert regression_loss(torch.zeros(1, 2), torch.tensor([0.75]))["loss"] == pytest.approx(
        expected
    )


def test_classes_average_logits_and_regression_averages_scores():
    logits = torch.tensor([[[0.0, 4.0], [0.0, 0.0]]])
    sigmoid = torch.tensor([2.0, 4.0]).sigmoid()
    assert averaged(logits, regression=False).exp()[0, 1] == pytest.approx(sigmoid[0])
    assert averaged(logits, regression=True).exp()[0, 1] == pytest.approx((sigmoid[1] + 0.5) / 2)
