import pytest


@pytest.fixture(scope="session", autouse=True)
def own_progress(tmp_path_factory):
    """Keeps the tests, and the kernels that they start, out of the user's real progress file."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERNELBOOK_PROGRESS", str(tmp_path_factory.mktemp("progress") / "file"))
        yield
