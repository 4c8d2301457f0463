"""Flows as prompts: a heading that names the features, then their values, with the noised ones last.

    Classify this network flow.
    Features: flow duration, total backward packets, destination port, total forward packets
    Values: 62e5 4 80 3
    Class:

So all flows share the heading, and the noisy copies of one flow differ only in a short ending.
"""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import transformers

from certifier.arrays import Floats
from certifier.errors import CertifierError
from certifier.threat import Axis, ThreatModel

Tokens = list[int]
_MESSAGE = "<<flow>>"

# A whole word is one token, and its abbreviation two or three.
_WORDS = {
    "avg": "mean",
    "bwd": "backward",
    "byts": "bytes",
    "byts/s": "byte rate",
    "cnt": "count",
    "dst": "destination",
    "fwd": "forward",
    "iat": "gap",
    "len": "length",
    "pkt": "packet",
    "pkts": "packets",
    "pkts/s": "packet rate",
    "seg": "segment",
    "tot": "total",
    "totlen": "length of",
    "win": "window",
}


class Prompts:
    """Writes prompts for one backbone and one threat model, as raw completions or as chats."""

    def __init__(self, files: Path, threat: ThreatModel, classes: Sequence[str], chat: bool) -> None:
        self.tokenizer = _load_tokenizer(files)
        self._is_fixed = threat.noise == 0
        self._fixed = [axis for axis in threat.axes if not axis.noise]
        self._noised = [axis for axis in threat.axes if axis.noise]
        self._opening, self._closing = self._chat_frame() if chat else (self._start(), "\nClass:")
        names = ", ".join(map(_spoken, self._fixed + self._noised))
        (self.heading,) = self._tokens(
            [f"{self._opening}Classify this network flow.\nFeatures: {names}\nValues:"]
        )
        answers = self._tokens([name if chat else f" {name}" for name in classes])
        self.class_tokens = [self._first_visible(tokens) for tokens in answers]
        if len(set(self.class_tokens)) < len(classes):
            raise CertifierError("this base model's tokenizer begins two class names with the same token")

    @property
    def digest(self) -> str:
        """A hash of the tokenizer and the template, which affect verdicts as much as weights do."""
        vocabulary = sorted(self.tokenizer.get_vocab().items())
        return hashlib.sha256(repr((vocabulary, self._opening, self._closing)).encode()).hexdigest()

    def fixed(self, points: Floats) -> list[Tokens]:
        """What follows the heading for each of (n, d) points: the values that noise leaves alone."""
        return self._tokens(_written(self._fixed, points[:, self._is_fixed]))

    def endings(self, noisy: Floats) -> list[Tokens]:
        """The rest of the prompt, for each of (m, s) copies."""
        return self._tokens([values + self._closing for values in _written(self._noised, noisy)])

    def bodies(self, points: Floats, noisy: Floats) -> list[Tokens]:
        """All that follows the heading in the n·k prompts of (n, d) points and (n, k, s) copies."""
        flows, copies, features = noisy.shape
        fixed, endings = self.fixed(points), self.endings(noisy.reshape(flows * copies, features))
        return [fixed[index // copies] + ending for index, ending in enumerate(endings)]

    def whole(self, points: Floats, noisy: Floats) -> list[Tokens]:
        """The same prompts with their heading."""
        return [self.heading + body for body in self.bodies(points, noisy)]

    def _tokens(self, texts: list[str]) -> list[Tokens]:
        return list(self.tokenizer(texts, add_special_tokens=False, return_attention_mask=False)["input_ids"])

    def _first_visible(self, tokens: Tokens) -> int:
        return next(
            token
            for token in tokens
            if re.search("[A-Za-z]", str(self.tokenizer.convert_ids_to_tokens(token)))
        )

    def _start(self) -> str:
        """The token with which this backbone expects a text to begin, if it has one."""
        starts = self.tokenizer("a")["input_ids"][0] == self.tokenizer.bos_token_id
        return str(self.tokenizer.bos_token) if starts else ""

    def _chat_frame(self) -> tuple[str, str]:
        if not self.tokenizer.chat_template:
            raise CertifierError("this base model has no chat template: train it on raw completions")
        chat = self.tokenizer.apply_chat_template(
            [{"role": "user", "content": _MESSAGE}],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,  # Qwen3 would reason before it answers
            date_string="",  # Llama 3 would write today's date
        )
        opening, _, closing = str(chat).partition(_MESSAGE)
        return opening, closing


def number(value: float) -> str:
    """A number in few tokens: 0.65, 488, 62e5."""
    if abs(value) < 10:
        return f"{round(value, 3) + 0.0:.2g}"
    if abs(value) < 999.5:
        return f"{value:.0f}"
    digits, exponent = f"{value:.1e}".split("e")
    return f"{digits.replace('.', '')}e{int(exponent) - 1}"


def _written(axes: Sequence[Axis], encoded: Floats) -> list[str]:
    """Each row's values in real units, with a space before each."""
    words = np.empty(encoded.shape, object)
    for index, axis in enumerate(axes):
        real = axis.decode(encoded[:, index])
        if axis.categories:
            places = np.rint(real).clip(0, len(axis.categories)).astype(int)
            words[:, index] = np.array([*axis.categories, "other"], object)[places]
        else:
            words[:, index] = [number(value) for value in real.tolist()]
    return [" ".join(["", *row]) for row in words.tolist()]


def _spoken(axis: Axis) -> str:
    return " ".join(_WORDS.get(word, word) for word in re.split(r"[_. ]", axis.name.lower()))


def _load_tokenizer(files: Path) -> transformers.PreTrainedTokenizerBase:
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(files, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise CertifierError(f"cannot load the tokenizer in {files}: {str(error).splitlines()[0]}") from error
    if not tokenizer("a", add_special_tokens=False)["input_ids"]:
        raise CertifierError(f"the base model in {files} has no tokenizer, and `text` needs one")
    return tokenizer
