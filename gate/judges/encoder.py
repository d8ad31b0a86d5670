"""Turns texts into vectors with a small pretrained model, on one core of the CPU."""

from __future__ import annotations

import atexit
import logging
import os
import threading
import time
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from gate.errors import GateError

if TYPE_CHECKING:
    from numpy import float32
    from numpy.typing import NDArray

log = logging.getLogger(__name__)

SETTING = "NACE_REVIEW_ENCODER"
DEFAULT = "Xenova/all-MiniLM-L6-v2"
_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"  # that the shipped weights were fitted with
_MODEL_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
MAX_TOKENS = 128
MAX_CHARACTERS = 1000
LOADING_SECONDS = 3  # enough to load one that is on the disk
CACHED = 4096  # texts; about 10 MB at most

# A process that exits while a thread is starting ONNX Runtime crashes, so it waits for that.
_opening = threading.Lock()
atexit.register(_opening.acquire, timeout=30)


class NoEncoder(GateError):
    """The text says why the encoder can't be used."""


class Encoder:
    """A sentence encoder in ONNX form. Threads may share one."""

    def __init__(self, model: Path, tokenizer: Path, cached: int = CACHED) -> None:
        # ONNX Runtime reports to its maker unless this is set before it is imported.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        words = Tokenizer.from_file(tokenizer)
        words.padding, words.truncation = None, Truncation(max_length=MAX_TOKENS)
        self._tokenizer = words.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_cpu_mem_arena = False
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._vector = lru_cache(cached)(self._run)
        self.dimensions = len(self._vector(""))

    @classmethod
    def load(cls, source: str = DEFAULT) -> Encoder:
        """From a folder, or else by its name on the Hugging Face hub. Raises NoEncoder."""
        folder = Path(source).expanduser()
        try:
            if not (folder.is_dir() or source.startswith(("/", ".", "~"))):
                folder = _from_hub(source)
            if files := _files_in(folder):
                with _opening:
                    return cls(*files)
        except Exception as error:  # Each of the three libraries has errors of its own.
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise NoEncoder(f"The encoder {source} can't be loaded: {cause}") from error
        raise NoEncoder(
            f"The encoder {source} needs tokenizer.json and one of {', '.join(_MODEL_FILES)}."
        )

    def encode(self, texts: Sequence[str]) -> NDArray[float32]:
        """A row of length 1 for each text, so a dot product is a cosine. Long texts are cut."""
        import numpy

        rows = [self._vector(text[:MAX_CHARACTERS]) for text in texts]
        return numpy.array(rows, numpy.float32).reshape(len(texts), self.dimensions)

    def knows(self, word: str) -> bool:
        """Whether the vocabulary has the word whole, or a long one in few pieces."""
        pieces = len(self._tokenizer.encode(word).ids) - 2  # less the marks at each end
        return pieces <= 1 + len(word) // 8

    def _run(self, text: str) -> NDArray[float32]:
        # Never in a batch: a quantised model's answer would depend on the other texts.
        import numpy

        ids = numpy.array([self._tokenizer.encode(text.encode(errors="replace").decode()).ids])
        given = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        tokens = self._session.run(None, {name: given[name] for name in self._inputs})[0][0]
        mean = tokens.mean(axis=0)
        return mean / numpy.linalg.norm(mean)


def _files_in(folder: Path) -> tuple[Path, Path] | None:
    model = next((folder / name for name in _MODEL_FILES if (folder / name).is_file()), None)
    tokenizer = folder / "tokenizer.json"
    return (model, tokenizer) if model and tokenizer.is_file() else None


def _from_hub(name: str) -> Path:
    """The hub is asked only if its client's cache lacks the files. It draws the progress bar."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError

    revision = _REVISION if name == DEFAULT else None
    cached = try_to_load_from_cache(name, "tokenizer.json", revision=revision)
    if isinstance(cached, str) and _files_in(Path(cached).parent):
        return Path(cached).parent
    folder = Path(hf_hub_download(name, "tokenizer.json", revision=revision)).parent
    for file in _MODEL_FILES:
        try:
            hf_hub_download(name, file, revision=revision)
        except RemoteEntryNotFoundError:
            continue
        break
    return folder


class SharedEncoder:
    """The one that the setting names. It loads on a thread, so that no call waits for a hub."""

    def __init__(self, source: str) -> None:
        self.encoder: Encoder | None = None
        self.why_not = f"The encoder {source} is still loading."
        self._expected = time.monotonic() + LOADING_SECONDS
        self._thread = threading.Thread(target=self._load, args=[source], daemon=True)
        self._thread.start()

    @property
    def is_loading(self) -> bool:
        return self._thread.is_alive()

    def wait(self, seconds: float | None = None) -> Encoder | None:
        self._thread.join(seconds)
        return self.encoder

    def soon(self) -> Encoder | None:
        """Waits only in the first moments, and so not for a download."""
        return self.wait(max(0, self._expected - time.monotonic()))

    def _load(self, source: str) -> None:
        if source.lower() == "off":
            self.why_not = f"{SETTING} is off."
            return
        try:
            self.encoder, self.why_not = Encoder.load(source), ""
        except NoEncoder as error:
            self.why_not = str(error)
            log.warning(
                "%s Until %s names a model or a folder that loads, warnings come from word lists "
                "alone, and more of them are false.",
                error,
                SETTING,
            )


_shared = cache(SharedEncoder)
_starting = threading.Lock()


def shared_encoder() -> SharedEncoder:
    """The first call starts the loading."""
    with _starting:
        return _shared(os.environ.get(SETTING, "").strip() or DEFAULT)
