"""Finding what a URL or a Hugging Face Hub path points at."""

import re
from urllib.parse import quote, unquote, urlsplit

from huggingface_hub import HfApi, constants, get_token

from kernelbook.core.errors import FileError, InputError
from kernelbook.core.names import printable
from kernelbook.files.remote import RemoteFile, RemoteFolder, without_secrets
from kernelbook.files.sources import Folder, MissingFileError, Source

_REPOSITORY = r"(?P<repository>\w[\w.-]*/\w[\w.-]*)"
_HUB_PATH = re.compile(rf"{_REPOSITORY}(@(?P<revision>refs/\w+/[^/]+|[^/]+))?(/(?P<path>.*))?")
# What a browser shows, or a download link gives, after the Hub's address.
_HUB_PAGE = re.compile(rf"{_REPOSITORY}(/(blob|resolve|tree)/(?P<revision>[^/]+))?(/(?P<path>.*))?")


def find(address: str) -> Source | Folder:
    try:
        url = urlsplit(address)
    except ValueError as error:
        raise InputError(f"That is not a valid URL: {printable(error, 80)}.") from None
    if url.scheme == "hf":
        if not (match := _HUB_PATH.fullmatch(address[len("hf://") :])):
            raise InputError(
                f"{printable(address, 120)} should be hf://owner/repository[@revision][/file]."
            )
        return _find_on_hub(match)
    if url.scheme not in ("http", "https"):
        raise InputError(f"Cannot open {without_secrets(address)}: use http://, https:// or hf://.")
    on_hub = address.startswith(constants.ENDPOINT + "/")
    if on_hub and not url.path.startswith(("/datasets/", "/spaces/")):
        page = re.split("[?#]", address)[0].removeprefix(constants.ENDPOINT + "/")
        if match := _HUB_PAGE.fullmatch(page):
            return _find_on_hub(match)
    return RemoteFile(address, RemoteFolder(address))


def _find_on_hub(match: re.Match[str]) -> Source | Folder:
    if constants.HF_HUB_OFFLINE:
        raise FileError("HF_HUB_OFFLINE is set, so the Hugging Face Hub cannot be read.")
    repository, revision = match["repository"], unquote(match["revision"] or "main")
    path = unquote(match["path"] or "").strip("/")
    whole = _HubFolder(repository, revision, path)
    if not path:
        return whole
    parent, _, name = path.rpartition("/")
    try:
        return _HubFolder(repository, revision, parent).open(name)
    except MissingFileError:
        if whole.names():
            return whole
        raise


class _HubFolder(RemoteFolder):
    if_refused = (
        " Check the name. If the model is gated or private, accept its terms on the Hub, "
        "and run `hf auth login` or set HF_TOKEN."
    )

    def __init__(self, repository: str, revision: str, path: str) -> None:
        self._repository, self._revision = repository, revision
        self._prefix = f"{path}/" if path else ""
        place = f"{repository}/resolve/{quote(revision, safe='')}/{quote(self._prefix)}"
        url = f"{constants.ENDPOINT}/{place}"
        token = None if constants.HF_HUB_DISABLE_IMPLICIT_TOKEN else get_token()
        super().__init__(url, {"Authorization": f"Bearer {token}"} if token else {})
        self.name = printable(f"hf://{repository}/{path}".rstrip("/"))

    def names(self) -> list[str]:
        try:
            api = HfApi(endpoint=constants.ENDPOINT)
            paths = api.list_repo_files(self._repository, revision=self._revision)
        except Exception as error:  # Its errors come from a different HTTP library in each release.
            reason = printable(str(error).strip().partition("\n")[0], 200)
            raise FileError(f"Cannot list {self.name}: {reason}{self.if_refused}") from error
        inside = (p.removeprefix(self._prefix) for p in paths if p.startswith(self._prefix))
        return sorted({name.partition("/")[0] for name in inside})
