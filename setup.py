"""Packaging. BUILD_NOTES.md gives the reason for each version range."""

import os
import pathlib
import re

from setuptools import find_packages, setup

[VERSION] = re.findall(r'__version__ = "(.+)"', pathlib.Path("vrcda_tf/__init__.py").read_text("utf-8"))
IS_LIGHT = os.environ.get("VRCDA_LIGHT", "").strip().lower() not in ("", "0", "false", "no", "off")

# All that runs a LiteRT export. `VRCDA_LIGHT=1 pip install .` installs no more.
LIGHT = [
    "absl-py",
    "ai-edge-litert>=2.4",
    "filelock>=3.0.12",
    "httpx",
    "huggingface-hub",
    "jinja2",
    "jmespath>=1.0.1",
    "lxml>=5",
    "numpy",
    "pillow>=11.3",
    "pillow-heif>=1.6",
    "prometheus-client>=0.27",
    "pydantic>=2.7",
    "python-multipart>=0.0.37",
    "regex>=2023.12.25",
    "starlette>=1.11",
    "tqdm",
    "uvicorn",
]
REST = [
    "grpcio",
    "h5py",
    "importlib-resources",
    "inflect>=7",
    "keras>=3.15,<3.16",
    "keras-cv==0.9.0",
    "keras-hub>=0.32,<0.33",
    "numpy<2.6",
    "pyarrow>=20",
    "pycocoevalcap==1.2",
    "safetensors",
    "sentencepiece>=0.2.1",
    "tabulate[widechars]>=0.9",
    "tensorboard",
    "tensorflow>=2.20,<2.23",
    "tensorflow-datasets>=4.9.10",
    "tensorflow-serving-api>=2.19",
    "tensorflow-text>=2.20,<2.23",
]

setup(
    name="vrcda",
    version=VERSION,
    description="Image captioning in TensorFlow: VRCDA, ON-LSTM and Up-Down, from photos to TF Serving.",
    python_requires=">=3.11",
    packages=find_packages(include=["vrcda_tf*", "tfrecords_tools*"]),
    package_data={
        "": ["py.typed", "*.flags", "*.json", "*.html", "*.css", "*.js"],
        "vrcda_tf.runs.shipped": ["*.np[yz]", "*.txt", "*.tsv"],
    },
    entry_points={"console_scripts": ["vrcda = vrcda_tf.cli.main:main"]},
    install_requires=LIGHT if IS_LIGHT else LIGHT + REST,
    extras_require={
        "dev": [
            "build",
            "hypothesis",
            "matplotlib",
            "mypy",
            "playwright",
            "psutil",
            "pytest",
            "pytest-xdist",
            "ruff",
            "selenium>=4.51",
            "types-tabulate",
        ]
    },
)
