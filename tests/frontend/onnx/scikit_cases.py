"""Cases of the operators in `ai.onnx.ml`. See `operator_cases`."""

import numpy as np
from onnx import numpy_helper

from tests.frontend.onnx.operator_cases import LARGE, SPECIAL, Case, fixed, ints, of
from tests.onnx_models import floats

ROWS = np.concatenate([floats(4, 3), of("f4", [0, 0, 0], [-3, -1, -2])])
LINEAR = {"coefficients": floats(12).tolist(), "intercepts": floats(4).tolist()}


def case(name, *operands, version=1, **attributes):
    made = Case(f"ai.onnx.ml.{name}", *operands, **attributes)
    made.model.opset_import[1].version = version
    return made


def tensor(dtype, *values):
    return numpy_helper.from_array(of(dtype, *values))


CASES = [
    case("ArrayFeatureExtractor", floats(2, 3, 5), [4, 0]),
    case("ArrayFeatureExtractor", fixed(of("i4", 7, 8, 9)), ints(5, 1, low=0, high=3)),
    case("Scaler", ROWS, offset=[1.0, 2.0, 3.0], scale=[0.5, 2.0, -1.0]),
    case("Scaler", ints(4, 3), offset=[1.5], scale=[2.0]),
    case("Imputer", ROWS, imputed_value_floats=[5.0]),
    case("Imputer", of("f4", [np.nan, 0]), imputed_value_floats=[1.0, 2.0], replaced_value_float=np.nan),
    *(case("Normalizer", ROWS, norm=norm) for norm in ("MAX", "L1", "L2")),
    case("Binarizer", ROWS, threshold=-1.0),
    case("OneHotEncoder", LARGE, cats_int64s=[7, 2**62, 3, -(2**53) - 1]),
    case("OneHotEncoder", SPECIAL.reshape(2, 3), cats_int64s=[2, -1, 0]),
    case("LabelEncoder", LARGE, version=2, keys_int64s=[2**40 + 3, 3, -7], values_floats=[0.5, 1.5, 2.5]),
    case(
        "LabelEncoder",
        SPECIAL,
        version=4,
        keys_tensor=tensor("f4", np.nan, 2, -0.0, np.inf),
        values_tensor=tensor("i8", 5, 6, 2**40, 8),
        default_tensor=tensor("i8", 9),
    ),
    case("LinearRegressor", ROWS, targets=4, **LINEAR),
    case("LinearRegressor", floats(3), coefficients=[1.0, 2.0, 3.0]),
    *(
        case(
            "LinearClassifier", ROWS, classlabels_ints=[3, 5, 8, 1], post_transform=kind, outputs=2, **LINEAR
        )
        for kind in ("NONE", "SOFTMAX", "LOGISTIC")
    ),
]
