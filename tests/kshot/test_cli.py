import json
import subprocess
import sys

import pytest

from tests.tiny import SAMPLE

# Reports which heavy libraries the command imported, as the last line of standard error.
RUNNER = """
import atexit, sys
heavy = {"torch", "transformers", "ray", "deepspeed"}
atexit.register(lambda: print(sorted(heavy & sys.modules.keys()), file=sys.stderr))
from kshot.cli import main
main()
"""


def kshot(*arguments):
    command = [sys.executable, "-c", RUNNER, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    *messages, imported = result.stderr.splitlines()
    return result.returncode, result.stdout, "\n".join(messages), imported


def test_help_imports_nothing_heavy():
    status, output, _, imported = kshot("--help")
    assert (status, imported) == (0, "[]")
    assert "pretrain" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "lpd", "output=x", "sed=1"], "unknown key 'sed'; the nearest is 'seed'"),
        (["run", "lpd"], "output: Field required"),
        (["run", "ldp"], "'ldp' is neither a file nor a recipe"),
        (["evaluate", "model", "missing.json"], "missing.json: no such file"),
        (["evaluate", "model", SAMPLE / "test.json", "--way", 1], "way"),
        (["evaluate", "./missing", SAMPLE / "test.json"], "no such model folder"),
    ],
)
def test_bad_input_exits_with_2_and_one_line(arguments, message):
    status, output, messages, imported = kshot(*arguments)
    assert (status, output, imported) == (2, "", "[]")
    assert message in messages
    assert "\n" not in messages


def test_evaluate_prints_one_object_and_needs_no_ray(bert):
    status, output, _, imported = kshot(
        "evaluate", bert, SAMPLE / "test.json", "--shot", 2, "--json"
    )
    assert (status, imported) == (0, "['torch', 'transformers']")
    scores = json.loads(output)
    assert (scores["way"], scores["shot"], scores["episodes"]) == (5, 2, 10_000)
    assert 0 < scores["interval"] < scores["accuracy"] < 1


def test_the_leaderboard_file_has_one_index_per_episode(bert, tmp_path):
    supports = [
        sentences[:1] for sentences in json.loads((SAMPLE / "test.json").read_text()).values()
    ]
    episodes = [{"meta_train": supports, "meta_test": supports[answer][0]} for answer in (3, 0, 5)]
    (tmp_path / "input.json").write_text(json.dumps(episodes))
    command = "leaderboard", bert, tmp_path / "input.json", "--output", tmp_path / "pred.json"
    assert kshot(*command)[0] == 0
    assert json.loads((tmp_path / "pred.json").read_text()) == [3, 0, 5]
    assert kshot(*command)[0] == 2
