import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from tests.backends import skip_absent_backend  # noqa: F401
from tests.browser import chromium, jupyterlab
from tests.exercises.own_progress import own_progress  # noqa: F401

# Seeded, and with no deadline because the first example may compile a kernel.
settings.register_profile(
    "kernelbook",
    derandomize=True,
    deadline=None,
    max_examples=30,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("kernelbook")
# Hypothesis also draws constants from whichever of our modules are loaded. That depends on the
# tests that a worker ran before, so one seed would give different examples on each run.
providers._get_local_constants = lambda: providers._local_constants


@pytest.fixture(scope="session")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="session")
def lab(browser):
    """Real JupyterLab, shared by every test that asks for it."""
    with jupyterlab(browser) as running:
        yield running


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    # One worker takes them all, so that one browser and one server are started.
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.browser)
            item.add_marker(pytest.mark.xdist_group("browser"))
