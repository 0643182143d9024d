"""Models' files from Hugging Face, each at a fixed revision. Needs no TensorFlow."""

import os

import huggingface_hub
from huggingface_hub import constants, errors

from tfrecords_tools.io.errors import UserError
from tfrecords_tools.io.terminal import log

# Each model is pinned to a commit, so that stored features keep their meaning if its owner uploads another.
REVISIONS = {
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "google/siglip2-base-patch16-224": "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
}


class DownloadFailed(UserError):
    """The hub could not be reached, or refused a model."""


class NoSuchFile(DownloadFailed):
    """The model is there, but has no file of that name."""


def fetch(repository: str, name: str = "model.safetensors", revision: str | None = None) -> str:
    """The local path of a model's file. The hub is asked only if its cache knows nothing of the file.

    Args:
        repository: OWNER/NAME.
        name: The file.
        revision: A commit, a branch or a tag. By default, the commit in `REVISIONS`.
    """
    revision = revision or REVISIONS[repository]
    cached = huggingface_hub.try_to_load_from_cache(repository, name, revision=revision)
    if isinstance(cached, str):
        return cached
    absent = NoSuchFile(f"{repository} has no {name} on Hugging Face.")
    if cached is not None:  # The cache remembers that there is no such file.
        raise absent
    log.info(f"Downloading {name} of {repository} from Hugging Face. This happens once.")
    try:
        return huggingface_hub.hf_hub_download(repository, name, revision=revision)
    except Exception as error:  # The hub's client and its HTTP library share no base class.
        unreachable = isinstance(error, errors.LocalEntryNotFoundError)
        if isinstance(error, errors.EntryNotFoundError) and not unreachable:
            raise absent from None
        raise failure(repository, revision, error) from None


def failure(repository: str, revision: str, error: Exception) -> DownloadFailed:
    """The error for a download that failed, with its remedy."""
    if isinstance(error, errors.RepositoryNotFoundError):  # The hub answers so for a private model too.
        return DownloadFailed(
            f"{repository} is gated or private on Hugging Face, or does not exist. Check its name, accept "
            "its terms on its page, and log in with `hf auth login` or by setting HF_TOKEN."
        )
    cause = str(error).strip().partition("\n")[0]
    return DownloadFailed(
        f"Could not download {repository} from Hugging Face: {cause}\nCheck the connection and the name, "
        f"or run `hf download {repository} --revision {revision}` on another machine and copy its "
        f"~/.cache/huggingface/hub folder to {constants.HF_HUB_CACHE}."
    )


def commit(repository: str, revision: str) -> str:
    """The commit that a branch or a tag stood for when this machine first fetched the model."""
    return os.path.basename(os.path.dirname(fetch(repository, "config.json", revision)))
