"""Writes `siglip_base`'s vision tower as an ONNX model, and PyTorch's own features of some pixels.

  python -m experiments.siglip_onnx FOLDER

It needs torch, transformers and onnxscript. `experiments.encoder_rate` runs it, and puts `pixels.npy` in the
folder first.
"""

import pathlib
import sys

import numpy as np
import torch
import transformers

REPOSITORY, REVISION = "google/siglip-base-patch16-224", "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"


class Regions(torch.nn.Module):
    """RGB [B, 224, 224, 3] from 0 to 255 to the regions of a 7 × 7 grid."""

    def __init__(self) -> None:
        super().__init__()
        self.tower = transformers.SiglipVisionModel.from_pretrained(REPOSITORY, revision=REVISION)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        tokens = self.tower(pixels.permute(0, 3, 1, 2) / 127.5 - 1).last_hidden_state
        return tokens.reshape(-1, 7, 2, 7, 2, 768).mean((2, 4)).flatten(1, 2)


def main() -> None:
    folder = pathlib.Path(sys.argv[1])
    model, pixels = Regions().eval(), torch.from_numpy(np.load(folder / "pixels.npy"))
    with torch.no_grad():
        np.save(folder / "regions.npy", model(pixels).numpy())
    torch.onnx.export(model, (pixels[:2],), folder / "siglip.onnx", dynamic_shapes=({0: "batch"},))


if __name__ == "__main__":
    main()
