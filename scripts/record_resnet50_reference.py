# /// script
# dependencies = ["pillow", "torch", "torchvision", "transformers"]
# ///
"""Records what transformers says about the test photos: `uv run scripts/record_resnet50_reference.py`."""

import json
from pathlib import Path

import transformers

ROOT = Path(__file__).parents[1]

classify = transformers.pipeline("image-classification", "microsoft/resnet-50")
photos = [ROOT / "examples/cat.jpg", *sorted(ROOT.glob("tests/photos/*.jpg"))]
reference = {
    str(photo.relative_to(ROOT)): {
        guess["label"]: round(guess["score"], 5) for guess in classify(str(photo), top_k=8)
    }
    for photo in photos
}
(ROOT / "tests/running/resnet50_reference.json").write_text(json.dumps(reference, indent=1) + "\n")
