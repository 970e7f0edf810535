from tinyinfer.integrations.ort.api import InferenceSession, IOBinding, OrtDevice, OrtValue, SparseTensor
from tinyinfer.integrations.ort.session import InferenceSession as Session
