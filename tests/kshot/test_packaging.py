import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_demo_runs_from_a_wheel_beside_a_users_own_modules(bert, tmp_path):
    source, site, project = tmp_path / "source", tmp_path / "site", tmp_path / "project"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "runs", "*.egg-info")
    )
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--target", site, source]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"kshot", "bin"}
    for folder in "configs", "data_pipeline", "trainer", "cluster":
        expected = {path.relative_to(ROOT) for path in (ROOT / folder).rglob("*.[py]*[yl]")}
        assert all((site / "kshot" / path).exists() for path in expected)

    project.mkdir()
    for name in "trainer", "configs", "cluster", "data_pipeline":
        (project / f"{name}.py").write_text("raise SystemExit('the user\\'s module was imported')")
    keys = ["pretrain.steps=2", "finetune.steps=2", "workers=1"]
    result = subprocess.run(
        [sys.executable, "-m", "kshot", "demo", f"model={bert}", *keys],
        cwd=project,
        env=os.environ | {"PYTHONPATH": str(site)},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    assert result.stdout.startswith("Before training\n  5-way 1-shot: ")
    assert "\nTest\n" in result.stdout
    assert str(site) in (project / "runs/demo/config.yaml").read_text()
