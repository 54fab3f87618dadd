"""The public names. Each is imported on first use."""

from .api.authoring import Validation as Validation, init as init, schema as schema, validate as validate
from .api.building import BuiltImage as BuiltImage, build as build
from .api.caching import (
    list_builds as list_builds,
    list_cache as list_cache,
    prune_builds as prune_builds,
    prune_cache as prune_cache,
    verify_cache as verify_cache,
)
from .api.deploying import Deployments as Deployments
from .api.fetching import fetch as fetch
from .api.goldens import CaseReport as CaseReport, GoldenReport as GoldenReport, run_goldens as run_goldens
from .api.impact import Impact as Impact, impact as impact
from .api.impact_tests import run_moved_goldens as run_moved_goldens
from .api.loading import load as load
from .api.locking import lock as lock
from .api.model import Model as Model, Prediction as Prediction
from .api.registry import add as add, list_manifests as list_manifests, remove as remove, show as show
from .api.registry_server import serve_registry as serve_registry
from .api.rendering import render as render
from .api.resolving import find_model as find_model, resolve as resolve
from .api.serving import serve as serve
from .api.trust import trust as trust, trusted_paths as trusted_paths
from .containers.deployment.options import (
    GatewayOptions as GatewayOptions,
    ReplicaOptions as ReplicaOptions,
    Target as Target,
)
from .containers.deployment.status import ClusterStatus as ClusterStatus
from .errors import (
    FetchError as FetchError,
    InputError as InputError,
    ManifestError as ManifestError,
    ModelError as ModelError,
    ModelscopeError as ModelscopeError,
    RegistryError as RegistryError,
    ResolutionError as ResolutionError,
    SetupError as SetupError,
    TrustError as TrustError,
)
from .manifests.entries import Entry as Entry
from .manifests.findings import Finding as Finding
from .predictor.decoders.classification import Classification as Classification
from .predictor.decoders.detection import Detection as Detection
from .predictor.decoders.embedding import Embedding as Embedding
from .predictor.decoders.rasters import Raster as Raster, raster_to_array as raster_to_array
from .predictor.decoders.segmentation import Segmentation as Segmentation
from .predictor.serving.config import ServerConfig as ServerConfig
from .progress import Reporter as Reporter
from .resolver.resolution import Resolution as Resolution
from .resources.model_folder import ModelFile as ModelFile, ModelFolder as ModelFolder
from .settings import Settings as Settings
