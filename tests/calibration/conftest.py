from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def public_data():
    """Public tables that are not ours to ship. They are looked for beside the checkout."""
    folder = Path(__file__).resolve().parents[3] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder
