import pytest

from kshot import InputError
from kshot.configs.loading import load_settings
from kshot.data_pipeline.prompts.candidates import read_mappings, read_templates
from kshot.data_pipeline.prompts.templates import Slot, Special, parse_template, readable
from kshot.data_pipeline.storage import Location


def prompt_of(task):
    return load_settings(f"lmbff/{task}", {"output": "-", "train": "-"}).prompt


@pytest.mark.parametrize(
    ("task", "starred"),
    [
        ("sst-2", "*cls**sent_0*_It_was*mask*.*sep+*"),
        ("subj", "*cls**sent_0*_This_is*mask*.*sep+*"),
        ("trec", "*cls**mask*:*+sent_0**sep+*"),
        ("rte", "*cls**sent-_0*?*mask*,*+sentl_1**sep+*"),
        ("mrpc", "*cls**sent_0**mask*,*+sentl_1**sep+*"),
    ],
)
def test_the_recipes_hold_the_papers_templates(task, starred):
    assert readable(starred) == prompt_of(task).template


def test_a_space_goes_with_what_follows_it():
    assert parse_template("{{a}} {text:chop,upper}{sep} so {mask}!") == [
        "{a}",
        Slot(0, ("chop", "upper"), after_space=True),
        Special.sep,
        " so",
        Special.mask,
        "!",
    ]


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{text} It was.", "exactly one"),
        ("{mask} {mask} {text}", "exactly one"),
        ("{txt} {mask}", "the fields are"),
        ("{text.__class__} {mask}", "the fields are"),
        ("{text:shout} {mask}", "the fields are"),
        ("{text {mask}", "write a brace"),
        ("*cls**sent_0**mask**sep+**sent_1**label_0*", "demonstrations.mode"),
    ],
)
def test_a_bad_template_says_why(template, message):
    with pytest.raises(InputError, match=message):
        parse_template(template)


def test_the_papers_candidate_files_are_read(tmp_path):
    file, base = Location.of(tmp_path / "candidates.txt"), prompt_of("sst-2")
    file.write(b"*cls**sent_0*_A*mask*_one.*sep+*\n*cls**mask*.*+sent_0**sep+*\t{1:'a',0:'b'}\n")
    first, second = read_templates(file, base, print)
    assert (first.template, first.words) == ("{text} A {mask} one.", base.words)
    assert (second.template, list(second.words.values())) == ("{mask}. {text}", ["b", "a"])
    file.write(b"{'0':'No','1':'Sure'}\n")
    assert read_mappings(file, prompt_of("sts-b"), print)[0].words == {"low": "No", "high": "Sure"}
    file.write(b"{0:'a',1:'b'}\n{0:'a',2:'b'}\n{0:'a',1:'a'}\n")
    skipped = []
    assert len(read_mappings(file, base, skipped.append)) == 1
    assert "candidates.txt:2: skipped: the labels are" in skipped[0]
    assert "candidates.txt:3: skipped: two labels" in skipped[1]
