"""How far tinyinfer's and llama.cpp's next-token distributions lie from those of a GGUF unpacked to float32.

With no files, it makes Q4_K_M, Q4_0 and Q8_0 ones of SmolLM2-135M. Both run with their default settings.
Each has other kernels for a prompt than for decoding, and so gets a figure for both. Prints Markdown.
Needs the `llm` extra, and `sh scripts/setup.sh llama`.
"""

import argparse
import tempfile
from pathlib import Path

import gguf
import numpy as np

from tests.language import llama_cpp, reference
from tests.language.tiny_models import interleaved, save
from tinyinfer.language.decoder import Decoder
from tinyinfer.language.decoding import Row, Sampling, pages_for
from tinyinfer.language.files import open_model
from tinyinfer.language.text import load_tokenizer

MODEL = "hf://HuggingFaceTB/SmolLM2-135M-Instruct"
MIXES = ("Q4_K_M", "Q4_0", "Q8_0")
CONTEXT_LENGTH = 512
TEXT = """\
The river rises in the hills north of the town, where a dozen small streams come together under an old \
stone bridge. For most of the year it is shallow enough to wade across, but in spring, when the snow \
melts, it can climb two metres in a single night. The people who settled there in the twelfth century knew \
this, and they built their houses on the slope and left the meadows to their cattle.

That changed with the railway. Flat land near the station was suddenly worth ten times as much, and by \
1890 there were three mills, a brewery and several hundred cottages on ground that had flooded every few \
years for as long as anyone could remember. The council raised a bank of earth along the east side. It \
held until March 1947, when a week of rain fell on frozen fields and the water reached the first floor of \
the post office.

"We lost the piano," one woman told the local paper, "but my husband had never liked it anyway."

Engineers today take a different view of the problem. A higher wall only sends the water faster to the \
next town, so they try to slow it down instead: they plant trees, block drains on the moor, and pay \
farmers to let certain fields go under. The work is cheap, though its effect is hard to measure, because \
no two storms are alike. After fifteen years of records, the best estimate is that the peak now arrives \
about four hours later and is a fifth lower. That is enough time to move the cars, carry the furniture \
upstairs, and warn the school.
"""


def write_unquantized(path: Path) -> list[int]:
    """Writes `MODEL` with no vocabulary, and returns the tokens of `TEXT`."""
    files = open_model(MODEL)
    config, writer = files.checkpoint.config, gguf.GGUFWriter(path, "llama")
    writer.add_vocab_size(config.vocabulary)
    writer.add_context_length(config.context_length)
    writer.add_embedding_length(config.width)
    writer.add_feed_forward_length(config.hidden)
    writer.add_block_count(config.layers)
    writer.add_head_count(config.heads)
    writer.add_head_count_kv(config.kv_heads)
    writer.add_layer_norm_rms_eps(config.norm_epsilon)
    writer.add_rope_freq_base(round(config.rotaries[0].frequencies[1] ** (-config.head_size / 2)))
    writer.add_tokenizer_model("no_vocab")
    for name, matrix in files.checkpoint.matrices.items():
        rows = matrix.rows
        if name.endswith(("attn_q.weight", "attn_k.weight")):
            rows = interleaved(rows, config.head_size)
        writer.add_tensor(name, rows, raw_dtype=gguf.GGMLQuantizationType[matrix.format])
    for name, vector in files.checkpoint.vectors.items():
        writer.add_tensor(name, vector)
    save(writer)
    return load_tokenizer({}, files.folder).encode(TEXT)


def compare(path: Path, tokens: list[int] | None, llama_on_gpu: bool) -> None:
    files = open_model(path, CONTEXT_LENGTH)
    tokens = tokens or load_tokenizer(files.metadata, None).encode(TEXT)
    chunks = CONTEXT_LENGTH, 1
    found = [llama_cpp.logits(path, tokens, CONTEXT_LENGTH, False, chunk, llama_on_gpu) for chunk in chunks]
    decoder, pages = Decoder(files.checkpoint), range(pages_for(CONTEXT_LENGTH))
    decoder.grow(len(pages))
    for chunk in chunks:
        rows = (
            Row(0, pages, at, tokens[at : at + chunk], Sampling(), 0) for at in range(0, len(tokens), chunk)
        )
        found.append(np.vstack([decoder.logits(row) for row in rows]))
    exact = reference.logits(files.checkpoint, tokens)
    figures = (f"{reference.kl_divergence(logits, exact):.1e}" for logits in found)
    print(f"| {path.stem} | {len(tokens)} | {' | '.join(figures)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="GGUF files that have a vocabulary")
    parser.add_argument("--llama-on-gpu", action="store_true", help="on Vulkan, and not on the CPU")
    options = parser.parse_args()
    files, tokens = options.files, None
    with tempfile.TemporaryDirectory() as folder:
        if not files:
            tokens = write_unquantized(whole := Path(folder, "whole.gguf"))
            files = [Path(folder, f"{mix}.gguf") for mix in MIXES]
            for path in files:
                llama_cpp.run_tool("llama-quantize", whole, path, path.stem)
        print("| Mean KL | Tokens | llama.cpp, a prompt | decoding | tinyinfer, a prompt | decoding |")
        print("|---" * 6 + "|")
        for path in files:
            compare(path, tokens, options.llama_on_gpu)


if __name__ == "__main__":
    main()
