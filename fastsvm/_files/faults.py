"""Saying what is wrong with a line, and what kind of file was given by mistake."""

import re

from fastsvm._files.text_rows import MAX_INDEX, Fault

_ROW = "a row must be a label and then index:value entries"
_SIGNATURES = {
    b"\x1f\x8b": "gzip data: unpack it, or give it a name that ends in .gz",
    b"BZh": "bzip2 data: unpack it, or give it a name that ends in .bz2",
    b"\xfd7zXZ": "xz data: unpack it, or give it a name that ends in .xz",
    b"PK\x03\x04": "a zip archive, a spreadsheet or a file for fastsvm.load",
    b"svm_type": "a LIBSVM model: check the order of the arguments",
    b"solver_type": "a LIBLINEAR model",
}


def other_format(line: bytes) -> str | None:
    """What the file is instead, if this line of it shows that."""
    for signature, name in _SIGNATURES.items():
        if line.startswith(signature):
            return f"this is {name}"
    return "this is binary data, or UTF-16 that no byte order mark opens" if b"\0" in line else None


def quoted(word: bytes) -> str:
    """Short, and with nothing that a terminal would act on."""
    return repr(word[:40].decode(errors="replace") + "..." * (len(word) > 40))


def explain(text: bytes, fault: Fault, offset: int, n_leading: int) -> str:
    """The cause of a fault that `parse_rows` found at `offset`."""
    start = max(text.rfind(b"\n", 0, offset), text.rfind(b"\r", 0, offset)) + 1
    rest = re.split(rb"[\r\n#]", text[offset : offset + 4096], maxsplit=1)[0]
    line, word = text[start:offset] + rest, b"".join(rest.split()[:1])
    if other := other_format(line):
        return other
    if not re.search(rb"(^|\s)\d+:\S+(\s|$)", line) or re.search(rb"\d:\d\d:\d", line):
        if re.search(rb"[,;]", line):
            return f"this looks like CSV, but {_ROW}"
        if len(line.split()) > n_leading and b":" not in line:
            return f"found {quoted(line)}, as in a table or a header, but {_ROW}"
    if fault == Fault.BAD_LEADING:
        if n_leading > 1:
            return f"expected {n_leading} coefficients before the features; found {quoted(word)}"
        if re.fullmatch(rb"\d+:.*", word):
            return f"the row has no label: it starts with {quoted(word)}"
        hint = ": a row has one label, and a decimal point is '.'" if b"," in word else ""
        return f"the label {quoted(word)} is not a finite number{hint}"
    return {
        Fault.BAD_ENTRY: "expected index:value with a whole index >= 0; found {}",
        Fault.BAD_VALUE: "the value in {} is not a finite number",
        Fault.LARGE_INDEX: f"the index in {{}} is above the limit of {MAX_INDEX}",
        Fault.FALLING_INDEX: "indices must rise along a row, but {} follows an equal or larger one",
    }[fault].format(quoted(word))
