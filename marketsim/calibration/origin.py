"""From a saved spectrum back to the table that it was measured on."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

from marketsim.calibration.features import FeatureFit, calibrate_features
from marketsim.calibration.recipe import Recipe
from marketsim.errors import InputError
from marketsim.oracle.measured import Measured
from marketsim.scenario.spectrum_file import read_spectrum


def recalibrate(
    spectrum: bytes,
    folder: Path,
    table: Path | None = None,
    progress: Callable[[int], None] | None = None,
) -> FeatureFit:
    """Measures the table again, and refuses one that does not give this spectrum.

    Without `table`, the path that the spectrum records is followed from `folder`.
    """
    saved = read_spectrum(spectrum)
    try:
        source = json.loads(spectrum)["source"]
        recipe, recorded = Recipe.model_validate(source), source["table"]
    except (ValueError, KeyError, TypeError):
        raise InputError(
            "This spectrum does not say which table it came from. Use --gaussian to draw "
            "Gaussian rows, or make it again with `marketsim calibrate features`."
        ) from None
    if table is None:
        table = folder / str(recorded)
        if recorded is None or not table.is_file():
            place = "was not a file" if recorded is None else f"is not at {table}"
            raise InputError(
                f"The table that this technology was measured on {place}. Give it with --table, "
                "or use --gaussian to draw Gaussian rows."
            )
    fit = calibrate_features(table, **recipe.model_dump(), progress=progress)
    if not _same(fit.technology, saved):
        raise InputError(
            f"{table} is not the table that this technology was measured on, or it has changed "
            "since. Give the original with --table, or calibrate again."
        )
    return fit


def _same(one: Measured, other: Measured) -> bool:
    """By what does not depend on the choice of eigenvectors, which rounding can turn."""
    if one.dim != other.dim:
        return False
    spectra = one.eigenvalues / one.top_eigenvalue, other.eigenvalues / one.top_eigenvalue
    totals = [np.array([t.gap, t.null_loss, *t.noise]) / one.gap for t in (one, other)]
    return all(np.allclose(a, b, rtol=1e-5, atol=1e-9) for a, b in (spectra, totals))
