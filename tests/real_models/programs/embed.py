import json

from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from huggingface_hub import snapshot_download

NAME, FILE = "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"
TEXTS = ["How do I make bread?", "Kittens sleep all day, and play through most of the night.", "Dough"]

TextEmbedding.add_custom_model(NAME, PoolingType.MEAN, True, ModelSource(hf=NAME), 384, FILE)
model = TextEmbedding(NAME, specific_model_path=snapshot_download(NAME, allow_patterns=["*.json", FILE]))
vectors = list(model.embed(TEXTS))
nearest = max(TEXTS[1:], key=lambda text: vectors[0] @ vectors[TEXTS.index(text)])
print(json.dumps([nearest, [vector.tolist() for vector in vectors]]))
