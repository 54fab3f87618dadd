"""Pads texts of different lengths into one batch, and makes sure that padding changes no answer."""

from mlmodelscope.predictor.inference import Inference
from mlmodelscope.predictor.signature import Signature
from mlmodelscope.predictor.text_feeds import TextFeeder
from mlmodelscope.worker.contract import Contract


class PaddedInference(Inference):
    def __init__(self, signature: Signature, contract: Contract, texts: TextFeeder) -> None:
        super().__init__(signature, contract, None)
        self._texts = texts
