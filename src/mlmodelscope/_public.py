"""The names that `import mlmodelscope` offers."""

from mlmodelscope.api.loading import load
from mlmodelscope.api.model import Model, Prediction
from mlmodelscope.api.resolving import resolve
from mlmodelscope.api.trust import trust, trusted_paths
from mlmodelscope.errors import (
    FetchError,
    InputError,
    ManifestError,
    ModelError,
    ModelscopeError,
    RegistryError,
    ResolutionError,
    SetupError,
    TrustError,
)
from mlmodelscope.predictor.decoders.classification import Classification
from mlmodelscope.progress import Reporter
from mlmodelscope.resolver.resolution import Resolution
from mlmodelscope.settings import Settings

__all__ = [
    "Classification",
    "FetchError",
    "InputError",
    "ManifestError",
    "Model",
    "ModelError",
    "ModelscopeError",
    "Prediction",
    "RegistryError",
    "Reporter",
    "Resolution",
    "ResolutionError",
    "Settings",
    "SetupError",
    "TrustError",
    "load",
    "resolve",
    "trust",
    "trusted_paths",
]
