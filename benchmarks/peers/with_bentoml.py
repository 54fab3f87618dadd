from pathlib import Path

import bentoml
from work import IS_TINY, Model


@bentoml.service(
    workers=2 if IS_TINY else 1, threads=2, metrics={"enabled": False}, logging={"access": {"enabled": False}}
)
class Service:
    def __init__(self):
        self.model = Model()

    if IS_TINY:

        @bentoml.api
        async def predict(self, x: list[float]) -> dict:
            return self.model.predict([x])[0]

    else:

        @bentoml.api
        def predict(self, request: Path) -> list:
            return self.model.predict([request.read_bytes()])[0]
