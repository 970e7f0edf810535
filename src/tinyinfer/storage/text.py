"""Turns text that people typed into a string, whatever encoding their editor saved it in."""

import math

from charset_normalizer import from_bytes

from tinyinfer.errors import InputError

# The encodings that are tried, each with what is taken off the library's score of how garbled it reads.
# A few words read cleanly in several, and without these "Löwe" in Windows-1252 is taken for "Lцwe".
_PRIORS = {
    "utf_8": math.inf,  # other text is hardly ever valid UTF-8
    "cp1252": 0.3,
    "cp932": 0.2,  # Shift-JIS
    **dict.fromkeys(("cp1251", "cp1253"), 0.0),
    **dict.fromkeys(("gb18030", "cp949", "cp950"), -0.1),
    # Nearly any bytes are valid in these. Real text has a byte-order mark, or zeros that rule out the rest.
    **dict.fromkeys(("utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"), -10.0),
}


def decode_text(data: bytes, what: str) -> str:
    """Without byte-order marks."""
    matches = from_bytes(data, cp_isolation=list(_PRIORS), threshold=math.inf, preemptive_behaviour=False)
    readings = (one for match in matches for one in (match, *match.submatch) if "\0" not in str(one))
    best = min(readings, key=lambda reading: reading.chaos - _PRIORS[reading.encoding], default=None)
    if best is None:
        raise InputError(f"{what} is not text")
    return str(best).replace("\ufeff", "")
