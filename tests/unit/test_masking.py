import gzip
import html
import json
import re
from base64 import b64encode, urlsafe_b64encode
from pathlib import Path
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import write

from harness.store import scrubbing
from harness.store.masking import Masker

ENCODERS = {
    "plain": lambda text: text,
    "Python JSON": lambda text: json.dumps(text)[1:-1],
    "JSON in JSON": lambda text: json.dumps(json.dumps(text))[3:-3],
    "Go JSON": lambda text: re.sub("[&<>]", lambda found: f"\\u{ord(found[0]):04x}", json.dumps(text, ensure_ascii=False)[1:-1]),
    ".NET JSON": lambda text: re.sub("[&<>+'=]", lambda found: f"\\u{ord(found[0]):04X}", json.dumps(text)[1:-1]),
    "PHP JSON": lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
    "JavaScript URL": lambda text: quote(text, safe="!'()*"),
    "lower-case URL": lambda text: re.sub("%..", lambda found: found[0].lower(), quote(text, safe="")),
    "form": quote_plus,
    "URL in URL": lambda text: quote(quote(text, safe=""), safe=""),
    "nginx": lambda text: "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\x{b:02X}" for b in text.encode()),
    "HTML": html.escape,
}  # fmt: skip
SECRETS = st.text("Zk9+/&<>='\"\\! é😀%\n", min_size=2, max_size=12).map(lambda text: f"Q{text}Xy7w{text}q")


@pytest.mark.parametrize("encoder", ENCODERS)
@settings(max_examples=20)
@given(secret=SECRETS, declared=st.booleans())
def test_each_spelling_gets_the_same_mask(encoder, secret, declared):
    masker = Masker("k", [secret]) if declared else Masker("k").including([secret])
    assert masker.text(f"<{ENCODERS[encoder](secret)}>") == f"<{masker.mask(secret)}>"


@pytest.mark.parametrize("encode", [b64encode, urlsafe_b64encode], ids=["standard", "for URLs"])
@pytest.mark.parametrize("before", ["", "a", "ab", "user:"])
def test_base64_wherever_the_secret_begins(encode, before):
    masked = Masker("k", ["hunter2?>>~~secret"]).text(quote(encode(f"{before}hunter2?>>~~secret;".encode())))
    assert re.fullmatch(r"\w{0,8}\*\*\*\w{8}\*\*\*[\w%]{0,10}", masked)


def test_any_number_of_secrets_across_the_chunks_of_a_file(monkeypatch):
    monkeypatch.setattr(scrubbing, "_CHUNK_BYTES", 1000)
    tokens = [f"eyJhbGciOi.token{number:06}x" for number in range(5000)]
    directory = write("r", {"a.log": " ".join(tokens), "a.log.1.gz": gzip.compress(tokens[7].encode())})
    masker = Masker("k").including(tokens)
    assert scrubbing.scrub(masker, directory.iterdir(), directory) == []
    assert (directory / "a.log").read_text() == " ".join(map(masker.mask, tokens))
    assert gzip.decompress((directory / "a.log.1.gz").read_bytes()).decode() == masker.mask(tokens[7])


def test_a_file_that_cannot_be_masked_is_hidden_and_stops_no_other():
    directory = write("r", {"a.gz": gzip.compress(b"a secret value" * 99)[:-9], "b.log": "a secret value"})
    (failure,) = scrubbing.scrub(Masker("k", ["secret value"]), sorted(directory.iterdir()), directory)
    assert "a.gz could not be masked" in failure
    assert sorted(path.name for path in Path("r").iterdir()) == [".unmasked-a.gz", "b.log"]
    assert "secret" not in (directory / "b.log").read_text()
