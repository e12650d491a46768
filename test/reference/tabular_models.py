"""Pipelines of scikit-learn, LightGBM and XGBoost as their converters write them, and what onnxruntime makes of them.

The folder "pipelines" has NAME.onnx and NAME.json for each, and the rows of the mixed table as people.csv.
"""

import json
import warnings
from collections.abc import Iterator
from pathlib import Path

import lightgbm
import numpy as np
import onnx
import onnxmltools
import onnxruntime
import pandas as pd
import skl2onnx
import xgboost
from onnxmltools.convert.common import data_types as booster_types
from skl2onnx.common import data_types
from sklearn import compose, datasets, ensemble, impute, linear_model, naive_bayes, neural_network, svm, tree
from sklearn import preprocessing as prepare
from sklearn.decomposition import PCA
from sklearn.feature_extraction import DictVectorizer, text
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from model_cache import main, save_cases

Case = tuple[str, onnx.ModelProto, dict]
ROWS = 70
WORDS = np.array(["low", "médium", "high", "top"])


def table(classes: int, rows: int = 400, features: int = 8) -> tuple[np.ndarray, np.ndarray]:
    x, y = datasets.make_classification(rows, features, n_informative=5, n_classes=classes, random_state=classes)
    return x.astype(np.float32), y


def with_gaps(x: np.ndarray) -> np.ndarray:
    return np.where(np.random.default_rng(0).random(x.shape) < 0.15, np.float32("nan"), x)


def people() -> tuple[pd.DataFrame, np.ndarray]:
    random = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "age": with_gaps(random.normal(40, 12, 400).round(1).astype(np.float32)),
            "city": random.choice(["Oslo", "São Paulo", "Washington, D.C.", "007"], 400).astype(object),
            "visits": random.integers(0, 5, 400),
            "income": random.lognormal(10, 1, 400).round().astype(np.float32),
        }
    )
    score = frame.age.fillna(60) / 20 + (frame.city == "Oslo") + frame.visits / 3 + random.normal(0, 0.3, 400)
    return frame, WORDS[np.digitize(score, [2.6, 3.6])]


def on_arrays() -> Iterator[Case]:
    (x2, y2), (x3, y3), (x4, y4) = table(2), table(3), table(4)
    amounts = x3[:, 0] * x3[:, 1] + x3[:, 2]
    scaled = prepare.StandardScaler
    pipelines = {
        "logistic-binary": (make_pipeline(prepare.Normalizer(), linear_model.LogisticRegression()), x2, y2),
        "logistic-string-labels": (linear_model.LogisticRegression(), x4, WORDS[y4]),
        "ridge-two-targets": (linear_model.Ridge(), x3, np.stack([amounts, y3], 1)),
        "imputed-linear": (make_pipeline(impute.SimpleImputer(), linear_model.Lasso(0.01)), with_gaps(x3), amounts),
        "linear-svc": (svm.LinearSVC(), x3, y3),
        "svc-binary": (svm.SVC(), x2, y2),
        "svc-probabilities": (make_pipeline(scaled(), svm.SVC(probability=True)), x4, WORDS[y4]),
        "svc-polynomial": (svm.SVC(kernel="poly", coef0=1), x3, y3),
        "svr-unscaled": (svm.SVR(gamma=0.5), x3[:, :2] * 100 + 5000, amounts),
        "one-class-svm": (svm.OneClassSVM(kernel="sigmoid"), x2, None),
        "decision-tree": (tree.DecisionTreeClassifier(), x3, y3 * 10 - 5),
        "forest-binary": (ensemble.RandomForestClassifier(21), x2, y2),
        "forest-multiclass": (ensemble.RandomForestClassifier(30), x4, WORDS[y4]),
        "forest-missing": (ensemble.RandomForestRegressor(10), with_gaps(x3), amounts),
        "boosting-binary": (ensemble.GradientBoostingClassifier(n_estimators=30), x2, y2),
        "boosting-multiclass": (ensemble.GradientBoostingClassifier(n_estimators=15), x3, y3),
        "histogram-boosting": (ensemble.HistGradientBoostingClassifier(max_iter=10), with_gaps(x3), y3),
        "adaboost": (ensemble.AdaBoostClassifier(n_estimators=5), x3, y3),
        "isolation-forest": (ensemble.IsolationForest(n_estimators=4), x2, None),
        "naive-bayes": (make_pipeline(prepare.Binarizer(), naive_bayes.BernoulliNB()), x3, WORDS[y3]),
        "pca-mlp": (make_pipeline(prepare.MinMaxScaler(), PCA(4), neural_network.MLPClassifier(8)), x3, y3),
        "nearest-neighbours": (KNeighborsClassifier(), x3[:150], y3[:150]),
        "binned": (make_pipeline(prepare.KBinsDiscretizer(encode="onehot-dense"), linear_model.Ridge()), x3, amounts),
    }
    for name, (pipeline, x, y) in pipelines.items():
        pipeline.fit(x[ROWS:], None if y is None else y[ROWS:])
        # The converter asks for a version where the default does not suit it.
        opsets = {"target_opset": {"": 21, "ai.onnx.ml": 3}} if name == "isolation-forest" else {}
        yield name, skl2onnx.to_onnx(pipeline, x[:1], **opsets), {"X": x[:ROWS]}


def booster_onnx(booster, features: int, **options) -> onnx.ModelProto:
    is_lightgbm = isinstance(booster, lightgbm.LGBMModel)
    convert = onnxmltools.convert_lightgbm if is_lightgbm else onnxmltools.convert_xgboost
    return convert(booster, initial_types=[("X", booster_types.FloatTensorType([None, features]))], **options)


def boosters() -> Iterator[Case]:
    (x2, y2), (x3, y3) = table(2), table(3)
    x2, x3 = with_gaps(x2), with_gaps(x3)
    coded = np.column_stack([x3, (y3 * 3 + np.arange(len(y3)) % 5) % 9]).astype(np.float32)
    small = {"n_estimators": 15, "n_jobs": 1}
    light = small | {"verbose": -1, "min_data_per_group": 5}
    models = {
        "lightgbm-binary": (lightgbm.LGBMClassifier(**light), x2, y2, {}),
        "lightgbm-multiclass": (lightgbm.LGBMClassifier(**light), x3, WORDS[y3], {}),
        "lightgbm-categories": (lightgbm.LGBMRegressor(**light), coded, y3, {"categorical_feature": [8]}),
        "xgboost-binary": (xgboost.XGBClassifier(**small), x2, y2, {}),
        "xgboost-multiclass": (xgboost.XGBClassifier(**small), x3, y3, {}),
        "xgboost-regressor": (xgboost.XGBRegressor(**small), x3, y3 * 2.5, {}),
    }
    for name, (booster, x, y, options) in models.items():
        yield name, booster_onnx(booster.fit(x[ROWS:], y[ROWS:], **options), x.shape[1]), {"X": x[:ROWS]}


def on_columns(folder: Path) -> Iterator[Case]:
    frame, labels = people()
    rows = frame[:ROWS].copy()
    rows.loc[3, "city"] = "Atlantis"
    rows.to_csv(folder / "people.csv", index=False)
    feeds = {name: np.asarray(rows[name]).reshape(-1, 1) for name in rows}
    kinds = {"city": data_types.StringTensorType, "visits": data_types.Int64TensorType}
    types = [(name, kinds.get(name, data_types.FloatTensorType)([None, 1])) for name in frame]
    one_hot = prepare.OneHotEncoder(handle_unknown="ignore")
    ordinal = prepare.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    pipelines = {
        "people-one-hot": (one_hot, linear_model.LogisticRegression()),
        "people-ordinal": (ordinal, ensemble.RandomForestClassifier(15)),
    }
    for name, (encoder, model) in pipelines.items():
        numbers = make_pipeline(impute.SimpleImputer(strategy="median"), prepare.StandardScaler())
        parts = [("numbers", numbers, ["age", "income"]), ("city", encoder, ["city"]), ("visits", encoder, ["visits"])]
        pipeline = make_pipeline(compose.ColumnTransformer(parts), model).fit(frame[ROWS:], labels[ROWS:])
        yield name, skl2onnx.convert_sklearn(pipeline, initial_types=types), feeds


def on_text_and_maps() -> Iterator[Case]:
    texts = ["The cat sat on the mat.", "Dogs chase the cat!", "Stocks fell, and bonds rose", "Bonds and stocks: up"]
    pipeline = make_pipeline(text.TfidfVectorizer(ngram_range=(1, 2)), linear_model.LogisticRegression())
    pipeline.fit(texts, ["pets", "pets", "money", "money"])
    # The converter's default locale is one that a machine may lack, and onnxruntime then refuses the model.
    options = {text.TfidfVectorizer: {"locale": "C.UTF-8"}}
    types = [("X", data_types.StringTensorType([None, 1]))]
    feeds = {"X": np.array([["THE CAT chased the bonds"], ["stocks fell"], ["?"], ["café and the mat"]], object)}
    yield "tf-idf", skl2onnx.convert_sklearn(pipeline, initial_types=types, options=options), feeds

    records = [{"a": 1.0, "b": 2.0}, {"b": 1.0, "c": 4.0}, {"a": 3.0}, {"c": 1.0}]
    pipeline = make_pipeline(DictVectorizer(sparse=False), linear_model.Ridge()).fit(records, [1, 2, 3, 4])
    types = [("X", data_types.DictionaryType(data_types.StringTensorType([1]), data_types.FloatTensorType([1])))]
    yield "dictionary", skl2onnx.convert_sklearn(pipeline, initial_types=types), {"X": {"c": 2.5, "a": -1.0, "z": 9.0}}


def single(op_type: str, feed, outputs: int = 1, version: int = 1, domain: str = "ai.onnx.ml", **attributes):
    """A model of one node, and its feeds."""
    if isinstance(feed, dict):
        element = onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [])
        kind = onnx.helper.make_map_type_proto(onnx.TensorProto.INT64, element)
    else:
        kind = onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(feed.dtype), None)
    names = ["y", "scores"][:outputs]
    node = onnx.helper.make_node(op_type, ["X"], names, domain=domain, **attributes)
    results = [onnx.ValueInfoProto(name=name) for name in names]
    graph = onnx.helper.make_graph([node], op_type, [onnx.helper.make_value_info("X", kind)], results)
    opsets = [onnx.helper.make_opsetid(*each) for each in ({"": 21} | {domain: version}).items()]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10), {"X": feed}


def rare_trees() -> Iterator[Case]:
    """One stump for each comparison and each way for a missing value, on rows that lie at and around its threshold."""
    edges = [np.nan, -np.inf, np.inf, -0.0, 0, 1, 2, 3, *np.nextafter(np.float32(1), np.float32([0, 2]))]
    x = np.array(edges, np.float32).reshape(-1, 1)
    modes = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
    stumps = [(mode, missing, at) for mode in modes for missing in (0, 1) for at in (0.0, 1.0, np.inf, -np.inf)]
    count = len(stumps)
    trees = {
        "nodes_treeids": np.repeat(range(count), 3),
        "nodes_nodeids": [0, 1, 2] * count,
        "nodes_featureids": [0] * 3 * count,
        "nodes_modes": [each for mode, _, _ in stumps for each in (f"BRANCH_{mode}", "LEAF", "LEAF")],
        "nodes_values": [each for _, _, at in stumps for each in (at, 0.0, 0.0)],
        "nodes_missing_value_tracks_true": [each for _, missing, _ in stumps for each in (missing, 0, 0)],
        "nodes_truenodeids": [1, 0, 0] * count,
        "nodes_falsenodeids": [2, 0, 0] * count,
        "target_treeids": np.repeat(range(count), 2),
        "target_nodeids": [1, 2] * count,
    }
    apart = {"n_targets": count, "target_ids": np.repeat(range(count), 2), "target_weights": [1.0, 2.0] * count}
    yield "comparisons", *single("TreeEnsembleRegressor", x, **trees, **apart)
    wide = np.append(x, np.nextafter(1.0, [0, 2])).reshape(-1, 1)
    yield "comparisons-float64", *single("TreeEnsembleRegressor", wide, **trees, **apart)
    weights = np.random.default_rng(0).uniform(-1, 1, 2 * count).tolist()
    mixed = {"n_targets": 3, "target_ids": [0, 1] * count, "target_weights": weights, "base_values": [0.5, -1.0, 0.0]}
    for aggregate, transform in [("AVERAGE", "LOGISTIC"), ("MIN", "SOFTMAX_ZERO"), ("MAX", "NONE")]:
        settings = {"aggregate_function": aggregate, "post_transform": transform}
        yield f"aggregate-{aggregate}", *single("TreeEnsembleRegressor", x, **trees, **mixed, **settings)


def rare_settings() -> Iterator[Case]:
    x = np.array([[0.5, -2, 0], [0, 0, 0], [3, 1, -7]], np.float32)
    words = np.array([["a b  cd", "é,f"], ["", "gh, i"]], object)
    weights = [0.1, 0.02, -0.01, 0.05, 0.1, 0.0]
    linear = {"coefficients": weights, "intercepts": [0.4, 0.6]}
    yield "probit", *single("LinearRegressor", x, targets=2, post_transform="PROBIT", **linear)
    one_row = {"coefficients": weights[:3], "intercepts": [-0.1], "classlabels_strings": ["no", "yes"]}
    yield "one-row-classifier", *single("LinearClassifier", x, 2, **one_row)
    yield "svm-weights", *single("SVMRegressor", x, coefficients=weights[:3], rho=[1.0], kernel_params=[0.0] * 3)
    for norm in ("MAX", "L1", "L2"):
        yield f"normalizer-{norm}", *single("Normalizer", x, norm=norm)
    yield "scaler", *single("Scaler", x.astype(np.int64), offset=[1.0], scale=[0.5])
    yield "imputer", *single("Imputer", x.astype(np.int64), imputed_value_int64s=[7, 8, 9], replaced_value_int64=0)
    yield "features", *single("FeatureVectorizer", x, inputdimensions=[5])
    yield "one-hot-floats", *single("OneHotEncoder", x, cats_int64s=[3, 0, -2])
    categories = {"cats_strings": ["é,f", ""], "cats_int64s": [3, 2**60 + 1]}
    yield "category-codes", *single("CategoryMapper", words, **categories)
    yield "category-names", *single("CategoryMapper", np.array([2**60, 2**60 + 1, 3]), **categories)
    yield "old-labels", *single("LabelEncoder", np.array([1, 5, 0]), classes_strings=["a", "b"])
    floats = {"keys_floats": [np.nan, 0.5], "values_int64s": [1, 2]}
    yield "float-keys", *single("LabelEncoder", np.float32([0.5, np.nan, 1]), version=4, **floats)
    yield "dense-map", *single("CastMap", {4: 1.5, 1: 2.5})
    yield "sparse-map", *single("CastMap", {4: 1.5, 1: 2.5}, cast_to="TO_INT64", map_form="SPARSE", max_map=6)
    tokens = {"domain": "com.microsoft", "pad_value": "#"}
    yield "separators", *single("Tokenizer", words, separators=[" ", ","], mark=1, mincharnum=2, **tokens)
    yield "characters", *single("Tokenizer", words, separators=[""], mark=0, mincharnum=1, **tokens)
    yield "tokens", *single("Tokenizer", words, tokenexp=r"[[:alpha:]\,]+|\pL", mark=0, mincharnum=1, **tokens)
    yield "to-text", *single("Cast", np.float32([0.1, -3, np.nan, np.inf, 1e-7, 1e20]), version=21, domain="", to=8)
    yield "from-text", *single("Cast", np.array(["1e3", "-INF", "0.25", "NaN"], object), version=21, domain="", to=1)


def plain(value):
    """JSON has no NaN and no exact int64, so every element is text."""
    if isinstance(value, list):
        return [plain(each) for each in value]
    if isinstance(value, dict):
        return {"entries": list(value.items())}
    dtype = "string" if value.dtype == object else value.dtype.name
    spell = (lambda each: json.dumps(float(each))) if "float" in dtype else str
    return {"dtype": dtype, "shape": value.shape, "data": [spell(each) for each in value.flat]}


def save(folder: Path, cases: list[Case]) -> None:
    for name, model, feeds in cases:
        onnx.save(model, folder / f"{name}.onnx")
        session = onnxruntime.InferenceSession(folder / f"{name}.onnx", providers=["CPUExecutionProvider"])
        outputs = dict(zip([output.name for output in session.get_outputs()], session.run(None, feeds), strict=True))
        sides = {"inputs": feeds, "outputs": outputs}
        record = {side: {key: plain(value) for key, value in values.items()} for side, values in sides.items()}
        (folder / f"{name}.json").write_text(json.dumps(record))


def pipelines(folder: Path) -> None:
    np.random.seed(0)
    save(folder, [*on_arrays(), *boosters(), *on_columns(folder), *on_text_and_maps()])


def trees_500(folder: Path) -> None:
    """It has no ZipMap, whose result onnxruntime-web cannot return."""
    x, y = datasets.make_classification(15_000, 30, n_informative=20, flip_y=0.1, random_state=0)
    x = x.astype(np.float32)
    booster = xgboost.XGBClassifier(n_estimators=500, learning_rate=0.05, n_jobs=1).fit(x[10_000:], y[10_000:])
    onnx.save(booster_onnx(booster, 30), folder / "model.onnx")
    save_cases(folder, {"one": {"X": x[:1]}, "many": {"X": x[:10_000]}})


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    onnxruntime.set_default_logger_severity(3)
    main(
        {
            "pipelines": pipelines,
            "ml-settings": lambda folder: save(folder, [*rare_trees(), *rare_settings()]),
            "trees-500": trees_500,
        }
    )
