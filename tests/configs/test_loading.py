import pytest

from kshot import InputError
from kshot.configs.loading import builtin_recipes, load_settings, parse_overrides


def load(recipe="lpd", *arguments):
    return load_settings(str(recipe), parse_overrides(["output=out", *arguments]))


@pytest.mark.parametrize("name", sorted(builtin_recipes().keys() - {"lmbff"}))
def test_every_builtin_recipe_is_valid(name):
    assert load(name, "train=file").output == "out"


@pytest.mark.parametrize(
    "words", ["{0: No, 1: Yes}", "{0:'No',1:'Yes'}", '{"0": "No", "1": "Yes"}']
)
def test_label_words_replace_the_recipes_and_stay_words(words):
    prompt = load(
        "lmbff/trec", "train=x", f"prompt.words={words}", "prompt.template={text} {mask}"
    ).prompt
    assert (prompt.words, prompt.template) == ({"0": "No", "1": "Yes"}, "{text} {mask}")


def test_fewrel2_changes_only_what_the_paper_changes():
    first, second = load("lpd"), load("lpd/fewrel2")
    assert (first.finetune.prompt_dropout, first.finetune.steps) == (0.4, 10_000)
    assert (second.finetune.prompt_dropout, second.finetune.steps) == (0.8, 1000)
    assert first.finetune.warmup * 10_000 == second.finetune.warmup * 1000 == 300
    assert first.pretrain == second.pretrain


def test_the_schema_types_overrides():
    settings = load("lpd", "output=007", "finetune.lr=1e-4", "zero=0", "evaluate.way=[3,4]")
    assert (settings.output, settings.finetune.lr, settings.zero) == ("007", 1e-4, 0)
    assert settings.evaluate.way == [3, 4]
    assert load("lpd", "pretrain.clip=null").pretrain.clip is None
    assert load("lpd", "evaluate.shot=3").evaluate.shot == [3]


def test_a_file_extends_a_file_beside_it(tmp_path):
    (tmp_path / "base.yaml").write_text("extends: lpd\nfinetune:\n  lr: 5e-5\n  steps: 7\n")
    (tmp_path / "mine.yaml").write_bytes(b"\xef\xbb\xbfextends: base.yaml\r\nfinetune.steps: 9\r\n")
    finetune = load(tmp_path / "mine.yaml").finetune
    assert (finetune.lr, finetune.steps, finetune.way) == (5e-5, 9, 10)


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("finetune.step=5", "nearest is 'finetune.steps'"),
        ("Workers=2", "nearest is 'workers'"),
        ("documents=x", "nearest is 'corpus.documents'"),
        ("zero=4", "zero: Input should be less than or equal to 3"),
        ("finetune.lr=nan", "finetune.lr: Input should be a finite number"),
        ("corpus.documents=x", "also set corpus.triples"),
        ("workers", "expected key=value"),
    ],
)
def test_a_bad_override_names_its_key(argument, message):
    with pytest.raises(InputError, match=message):
        load("lpd", argument)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("extends: r.yaml", "extends itself"),
        ("- a list", "mapping"),
        ("a: [", "line 1"),
        ("model: x", "extends: lpd"),
        ("seed: !!python/object/apply:os.getpid []", "not valid YAML"),
    ],
)
def test_a_bad_recipe_file_says_why(tmp_path, content, message):
    (tmp_path / "r.yaml").write_text(content)
    with pytest.raises(InputError, match=message):
        load(tmp_path / "r.yaml")
