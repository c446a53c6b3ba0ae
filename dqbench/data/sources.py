"""Where the public files live, and how a missing one is downloaded, verified and cached."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from dqbench.console import notice, warn
from dqbench.data.records import read_bytes
from dqbench.errors import UserError
from dqbench.files import PathLike, cache_dir

HOST = "https://raw.githubusercontent.com"
_CONNECT_AND_READ_SECONDS = (2, 20)


@dataclass(frozen=True)
class Source:
    """One file at a pinned commit of its owner's repository. The checksum is of the unzipped bytes."""

    folder: str
    repository: str
    path: str
    sha256: str
    licence: str = "Apache-2.0"

    @property
    def name(self) -> str:
        return self.path.rsplit("/", 1)[-1]

    @property
    def url(self) -> str:
        return f"{HOST}/{self.repository}/{quote(self.path)}"


def _friendsqa(part: str, sha256: str) -> Source:
    repository = "emorynlp/FriendsQA/9ce6c98a6acf13c87d96b6811e4409b5de43bdfe"
    return Source("friendsqa", repository, f"dat/friendsqa_{part}.json", sha256)


def _molweni(part: str, sha256: str) -> Source:
    repository = "HIT-SCIR/Molweni/2eb681d7e610ee3fda4ab3b4cc364554bd17ee67"
    return Source("molweni", repository, f"MRC(withDiscourse)/{part}.json", sha256)


SOURCES = {
    "friendsqa": {
        "train": _friendsqa("trn", "d63685693b30cee5d33b7cf2e6408cd284c05e49be1b3b06954c4d01cfe1c91b"),
        "dev": _friendsqa("dev", "3a85d3fcb175589ffd050fb4bf431da77a6e12589c8ec03f1d54060ce33ec703"),
        "test": _friendsqa("tst", "a98f24d4b04ac9f8d9468088febf304bd90eada134537277c1a425e31c0372bc"),
    },
    "molweni": {
        "train": _molweni("train", "dc9c374d85e1174188e13ea5dafc15ab7551ad7f234203996a5eb4683edbb8ac"),
        "dev": _molweni("dev", "3868d8c468c0300a8b16ab972927fc56ae3516f9f1a74d6308b836398767dfe7"),
        "test": _molweni("test", "ffed7ab48c2d3edd9f8ac4274bd609e66d39ab101c9e450cfb43064dc915d9b3"),
    },
}


def data_folder(data_dir: PathLike | None) -> Path | None:
    chosen = data_dir or os.environ.get("DQBENCH_DATA")
    if not chosen:
        return None
    folder = Path(chosen).expanduser()
    if not folder.is_dir():
        raise UserError(f"The data folder {folder} does not exist. Correct --data-dir or DQBENCH_DATA.")
    return folder


def fetch(source: Source, data_dir: PathLike | None = None) -> Path:
    """The file from the data folder if it is there, else from the cache, else from its owner."""
    if folder := data_folder(data_dir):
        for name in (source.name, f"{source.name}.gz"):
            if (path := folder / source.folder / name).is_file():
                return path
    cached = cache_dir() / "data" / source.folder / source.name
    if not (cached.is_file() and _sha256(cached) == source.sha256):
        _download(source, cached)
    return cached


def is_edited(path: Path, source: Source) -> bool:
    """Warn if `path` is not the released file. Edited copies of these test sets circulate."""
    found = _sha256(path)
    if found != source.sha256:
        warn(
            f"{path} is not the released {source.folder} file {source.name} (checksum {found[:12]}, "
            f"expected {source.sha256[:12]}). Its scores may not compare with published ones."
        )
    return found != source.sha256


def _sha256(path: Path) -> str:
    return hashlib.sha256(read_bytes(path)).hexdigest()


def _download(source: Source, target: Path) -> None:
    instead = f"Put it in DIR/{source.folder}/ and pass --data-dir DIR, or try the built-in sample: --dataset demo."
    problem = f"Cannot download {source.name} from {source.url}"
    try:
        import pooch
    except ImportError:
        raise UserError(f"{problem}: pooch is not installed. {instead}") from None
    notice(f"Downloading {source.url} (licence: {source.licence})")
    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(progressbar=True, timeout=_CONNECT_AND_READ_SECONDS, chunk_size=2**16)
    try:
        pooch.retrieve(source.url, source.sha256, target.name, target.parent, downloader=downloader)
    except OSError as error:  # The errors of requests are OSErrors too.
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP {status}" if status else error.strerror or f"the connection failed ({type(error).__name__})"
        raise UserError(f"{problem}: {cause}. {instead}") from None
    except ValueError:
        raise UserError(f"{problem}: it arrived cut or changed (wrong checksum). Retry. {instead}") from None
