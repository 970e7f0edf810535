import json

from sentence_transformers import SentenceTransformer

TEXTS = ["How do I make bread?", "Kittens sleep all day, and play through most of the night.", "Dough"]

model = SentenceTransformer(
    "Xenova/all-MiniLM-L6-v2", backend="onnx", model_kwargs={"file_name": "onnx/model.onnx"}
)
vectors = model.encode(TEXTS, normalize_embeddings=True)
nearest = TEXTS[1 + model.similarity(vectors[0], vectors[1:]).argmax()]
print(json.dumps([nearest, vectors.tolist()]))
