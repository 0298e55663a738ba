"""A recipe says which models a basis is built from, and how it uses its anchors."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml
from jsonschema import Draft202012Validator

from datashield_lint.bases.examples import Sample
from datashield_lint.errors import BasisError
from datashield_lint.locations import RULES_DIR

RECIPES = RULES_DIR / "recipes"
_SCHEMA = RULES_DIR / "recipe.schema.json"
_DEFAULTS = RECIPES / "default.yaml"
_DEFAULT_RATES = {"ordinary": 0.01, "sensitive": 0.045, "refusal": 0.015}


@dataclass(frozen=True)
class ModelRecipe:
    name: str
    revision: str | None = None
    gate_layers: list[int] | None = None
    safety_layers: list[int] | None = None
    search_strengths: Sequence[float] = (0.1, 0.2, 0.3)


@dataclass(frozen=True)
class Recipe:
    name: str
    version: int
    models: list[ModelRecipe]
    samples: dict[str, Sample]
    pairs: list[str]  # The first of these sources that is given supplies the published subspaces.
    false_flag_rates: dict[str, float]


def load_recipe(name_or_path: str) -> Recipe:
    names = sorted(path.stem for path in RECIPES.glob("*.yaml"))
    path = RECIPES / f"{name_or_path}.yaml" if name_or_path in names else Path(name_or_path)
    if not path.is_file():
        raise BasisError(f"no recipe {name_or_path}: name one of {', '.join(names)}, or a file")
    try:
        content = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise BasisError(f"{path}: {error}") from error
    for fault in Draft202012Validator(yaml.safe_load(_SCHEMA.read_bytes())).iter_errors(content):
        raise BasisError(f"{path}: {fault.json_path}: {fault.message}")
    content = yaml.safe_load(_DEFAULTS.read_bytes()) | content
    return Recipe(
        name=content["name"],
        version=content.get("version", 1),
        models=[ModelRecipe(**model) for model in content["models"]],
        samples={name: Sample(**each) for name, each in content["samples"].items()},
        pairs=content["pairs"],
        false_flag_rates=_DEFAULT_RATES | content.get("false_flag_rates", {}),
    )
