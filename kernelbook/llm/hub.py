"""Downloading a model into the Hugging Face cache, where it stays for offline use."""

import re
from pathlib import Path

from kernelbook.core.errors import FileError, InputError
from kernelbook.core.names import printable
from kernelbook.files.gguf_reader import part_names

_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@([^/]+))?(?:/(.+\.gguf))?/?")
_LOCAL_COPY = (
    "To use a local copy, give kb.llm.load the path of a GGUF file, or of a folder with "
    "config.json, tokenizer.json and the safetensors."
)


def is_on_hub(path: str) -> bool:
    """hf://..., or a bare owner/repository that does not look like a mistyped local path."""
    if path.startswith("hf://"):
        return True
    is_name = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", path) and not Path(path).parent.exists()
    return bool(is_name) and not path.endswith((".gguf", ".safetensors", ".json"))


def download(address: str, *, weights: bool) -> Path:
    """The folder of a repository, perhaps with only its config; or the GGUF file that is named."""
    if not (match := _NAME.fullmatch(address.removeprefix("hf://"))):
        raise InputError(
            f"{printable(address, 120)} should be hf://owner/repository[@revision][/file.gguf]."
        )
    repository, revision, gguf = match.groups()
    try:
        from huggingface_hub import snapshot_download
    except ModuleNotFoundError as error:
        raise FileError(
            f'Downloading a model needs pip install "kernelbook[llm]". {_LOCAL_COPY}'
        ) from error
    wanted = part_names(gguf) if gguf else ["config.json"]
    if weights and not gguf:
        wanted += ["generation_config.json", "tokenizer.json", "model*.safetensors*"]
    try:
        folder = snapshot_download(repository, revision=revision, allow_patterns=list(wanted))
    except Exception as error:  # Its errors come from a different HTTP library in each release.
        reason = printable(re.split(r"\n|(?<=\.) ", str(error).strip())[0], 200)
        raise FileError(f"Cannot download {repository}: {reason}\n{_LOCAL_COPY}") from error
    found = Path(folder, gguf or "config.json")
    if not found.exists():
        raise FileError(
            f"{repository} has no {printable(gguf or found.name, 120)}. "
            f"A GGUF file is named in full: hf://{repository}/FILE.gguf"
        )
    return found if gguf else found.parent
