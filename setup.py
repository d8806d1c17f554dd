"""Installs the four top-level folders as subpackages of `kshot`.

Users have a `trainer.py` or `configs/` of their own, which top-level packages would clash with.
"""

from pathlib import Path

from setuptools import find_namespace_packages, setup

LAYERS = ("configs", "data_pipeline", "trainer", "cluster")
FOLDERS = {"kshot": "kshot"} | {f"kshot.{layer}": layer for layer in LAYERS}
SUBPACKAGES = [
    f"{package}.{child}"
    for package, folder in FOLDERS.items()
    for child in find_namespace_packages(folder, exclude=["*__pycache__"])
]

setup(
    name="kshot",
    version="0.1.0",
    description="Relation extractors and text classifiers from a handful of examples",
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.11",
    packages=[*FOLDERS, *SUBPACKAGES],
    package_dir=FOLDERS,
    package_data={"": ["py.typed", "*.yaml", "*.json", "*.jsonl", "*.tsv", "*.md", "*.html"]},
    entry_points={"console_scripts": ["kshot = kshot.cli:main"]},
    install_requires=[
        "deepspeed>=0.20.4,<0.21",  # checkpoints reach into its partitioned optimizer state
        "indexed-bzip2>=1.6",
        "jinja2>=3.1",
        "mwparserfromhell>=0.7",
        "numpy>=2.1",
        "openpyxl>=3.1",
        "optuna>=4",
        "packaging>=24",
        "pandas>=2.2",
        "psutil>=6",
        "pyarrow>=21",
        "pydantic>=2.11,<3",
        "pyyaml>=6",
        "ray[data,default,train,tune]>=2.61,<2.62",  # cluster/ reaches into Train's backend
        "rich>=14",
        "safetensors>=0.6",
        "scikit-learn>=1.6",
        "scipy>=1.13",
        "sentencex>=1.0.30,<2",
        "tensorboard>=2.19",
        "tokenizers>=0.22",
        "torch>=2.11,<3",
        "transformers>=5.17,<6",
        "typer>=0.20",
        "webdataset>=1.0.2,<2",
    ],
    extras_require={
        "onnx": ["onnxruntime>=1.22", "onnxscript>=0.5"],
        "dev": [
            "datasets",
            "hypothesis",
            "kubernetes-validate",
            "mypy",
            "pytest",
            "ruff",
            "setuptools>=75",
            "types-PyYAML",
            "types-psutil",
        ],
    },
)
