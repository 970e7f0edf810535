"""Finds the code in the README, in docs/ and in each command's help."""

import re
import textwrap
from pathlib import Path

from tinyinfer.cli import COMMANDS

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path.read_text("utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(page, language=r"\w*"):
    """Each fenced block's language and text."""
    found = re.findall(r"(?ms)^ *```(\w*)\n(.*?)^ *```$", PAGES[page])
    return [(kind, textwrap.dedent(text)) for kind, text in found if re.fullmatch(language, kind)]


def commands():
    """Each distinct command: of the shell blocks, of the help, and those in running text that are whole."""
    scripts = [text for page in PAGES for _, text in blocks(page, "sh")]
    scripts += [re.split(r"Examples?:", command.__doc__)[1] for command in COMMANDS]
    for text in PAGES.values():
        found = re.findall(r"`((?:make|pip install|python -m \w+\.\w+)(?: [^`\n]+)?)`", text)
        scripts += [re.sub(r" \[(.*?)\]", r" \1", command) for command in found]  # with what is optional
    lines = "\n".join(scripts).replace("\\\n", "").splitlines()
    parts = (part for line in lines for part in re.sub(r"(^|\s)#.*", "", line).split("&&"))
    return sorted({" ".join(part.split()) for part in parts} - {""})


def offline(code):
    """With a file in the working folder in place of each one on the network."""
    code = re.sub(r"hf://\S*MiniLM\S*\.onnx", "minilm.onnx", code)
    code = re.sub(r"(?:hf|https?)://[^\s\"']+\.onnx", "model.onnx", code)
    code = re.sub(r"hf://\S*(?:Instruct|GGUF|\.gguf)(?![\w/.-])", "model.gguf", code)
    return code.replace("s3://bucket/", "")
