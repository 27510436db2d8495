#!/usr/bin/env python3
"""Fetches pretrained models from Hugging Face, and writes each as FOLDER/NAME.onnx.

A model that is already there is left alone. Needs `pip install -r bench/peers/requirements.txt`.
"""

import argparse
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path


def export_classifier(source: str, path: Path) -> None:
    """Also writes the names of the classes, one a line, to `imagenet.txt` beside the model."""
    import timm
    import torch

    classes = timm.data.ImageNetInfo().label_descriptions()
    path.with_name("imagenet.txt").write_text("".join(f"{name}\n" for name in classes), "utf-8")
    torch.onnx.export(
        timm.create_model(source, pretrained=True).eval(),
        (torch.zeros(1, 3, 224, 224),),
        path,
        input_names=["x"],
        output_names=["scores"],
        dynamic_axes={"x": {0: "batch"}, "scores": {0: "batch"}},
        # Without constant folding, the older exporter keeps each batch norm as a node.
        dynamo=False,
        do_constant_folding=False,
    )


def download(source: str, path: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(source, "onnx/model.onnx"), path)


WRITERS: dict[str, Callable[[Path], None]] = {
    "resnet18": partial(export_classifier, "resnet18.a1_in1k"),
    "resnet50": partial(export_classifier, "resnet50.a1_in1k"),
    "minilm": partial(download, "Xenova/all-MiniLM-L6-v2"),
}


def fetch(name: str, folder: Path) -> Path:
    path = folder / f"{name}.onnx"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".part")
        WRITERS[name](unfinished)
        unfinished.rename(path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(WRITERS)} (default: all)")
    options = parser.parse_args()
    if unknown := set(options.names) - set(WRITERS):
        parser.error(f"there is no model {', '.join(sorted(unknown))}")
    for name in options.names or WRITERS:
        print(fetch(name, options.folder))


if __name__ == "__main__":
    main()
