"""Photos through a PyTorch network of ResNet-18's size on a GPU, beside the usual DataLoader job, at f32.

python benchmarks/gpu.py [--photos 4000]
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

from adapters import LAYERS, NativeModel
from resolve import median_seconds
from workloads import CLASSES, IMAGENET_PHOTO, PHOTOS, ROOT, jpeg

import mlmodelscope
from mlmodelscope.containers.environments import local_interpreter
from mlmodelscope.containers.needs import Needs
from mlmodelscope.progress import SILENT


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--photos", type=int, default=4000)
    count = parser.parse_args().photos
    with tempfile.TemporaryDirectory() as scratch:
        made = NativeModel(Path(scratch), "PyTorch", format="exported", layers=LAYERS, classes=1000, side=224)
        (folder := Path(scratch, "photos")).mkdir()
        contents = [jpeg((500, 375), photo) for photo in PHOTOS]
        for number in range(count):
            (folder / f"{number}.jpg").write_bytes(contents[number % len(contents)])
        manifest = made.manifest(inputs=[IMAGENET_PHOTO], outputs=[CLASSES])
        with mlmodelscope.load(manifest, device="gpu", trust_code=True) as model:
            [many] = median_seconds([lambda: [each.result[0] for each in model.predict_many([folder])]], 3)
            [one] = median_seconds([lambda: model.predict(folder / "0.jpg")], 200)
        needs = Needs("PyTorch", model.resolution.framework.manifest.recipe, "gpu", ("pillow",))
        python = local_interpreter(needs, mlmodelscope.Settings.from_environment(), SILENT).command[0]
        peer = [python, ROOT / "benchmarks/peers/with_dataloader.py", made.graph, folder]
        their_rate, their_ms = map(float, subprocess.check_output(peer).split())
    print(f"{'':12}{'photos/s':>10}{'one, ms':>10}")
    print(f"{'ours':12}{count / many:10.0f}{1000 * one:10.2f}")
    print(f"{'DataLoader':12}{their_rate:10.0f}{their_ms:10.2f}")


if __name__ == "__main__":
    main()
