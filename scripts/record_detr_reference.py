# /// script
# dependencies = ["pillow", "timm", "torch", "torchvision", "transformers"]
# ///
"""Records what transformers finds in the test photos: `uv run scripts/record_detr_reference.py`."""

import json
from pathlib import Path

import torch
from transformers import AutoImageProcessor, AutoModelForObjectDetection
from transformers.image_utils import load_image

ROOT = Path(__file__).parents[1]
REPOSITORY = "facebook/detr-resnet-50"
PHOTOS = [
    "examples/cat.jpg",
    "tests/photos/coffee.jpg",
    *(f"tests/photos/shapes/{name}.jpg" for name in ("portrait", "turned", "panorama")),
]

processor = AutoImageProcessor.from_pretrained(REPOSITORY)
model = AutoModelForObjectDetection.from_pretrained(REPOSITORY).eval()
reference = {}
for photo in PHOTOS:
    image = load_image(str(ROOT / photo))
    with torch.no_grad():
        outputs = model(**processor(image, return_tensors="pt"))
    (found,) = processor.post_process_object_detection(outputs, 0.5, [image.size[::-1]])
    reference[photo] = [
        {
            "label": model.config.id2label[index],
            "probability": round(score, 4),
            "box": [round(edge, 2) for edge in box],
        }
        for score, index, box in zip(
            *(found[key].tolist() for key in ("scores", "labels", "boxes")), strict=True
        )
    ]
(ROOT / "tests/predictor/detr_reference.json").write_text(json.dumps(reference, indent=1) + "\n")
