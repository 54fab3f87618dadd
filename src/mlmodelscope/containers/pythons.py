"""Which Pythons a recipe runs on."""

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from mlmodelscope.errors import ManifestError
from mlmodelscope.manifests.framework import Recipe

# The default base image's Python comes first, so that its image needs no second one.
_BY_PREFERENCE = tuple(f"3.{minor}" for minor in (*range(11, 20), *range(10, 5, -1)))


def allowed_pythons(recipe: Recipe) -> list[str]:
    """Minor versions such as `3.11`, the preferred one first."""
    text = f"=={recipe.python}.*" if recipe.python[:1].isdigit() else recipe.python
    try:
        allowed = list(SpecifierSet(text).filter(_BY_PREFERENCE))
    except InvalidSpecifier:
        allowed = []
    if not allowed:
        raise ManifestError(
            f"the recipe's python, {recipe.python!r}, allows no version from 3.6 on",
            hint="Write a minor version, such as 3.8, or a range of them, such as '>=3.11,<3.15'.",
        )
    return allowed
