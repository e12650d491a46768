"""Keras's builds of the benchmark's networks, with random weights, for LiteRT.js. Needs requirements-tflite.txt."""

from functools import partial
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from model_cache import Arrays, main, save_manifest


def noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def convert(folder: Path, network: keras.Model, example: np.ndarray, quantized: bool = False) -> None:
    converter = tf.lite.TFLiteConverter.from_keras_model(network)
    if quantized:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: [[example]]
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    content = converter.convert()
    (folder / "model.tflite").write_bytes(content)

    def run(inputs: Arrays) -> Arrays:
        (output,) = tf.lite.Interpreter(model_content=content).get_signature_runner()(**inputs).values()
        return {"y": output}

    save_manifest(folder, {"noise": {"x": example}}, run)


def classifier(architecture, quantized: bool, folder: Path) -> None:
    keras.utils.set_random_seed(0)
    pixels = keras.Input((224, 224, 3), batch_size=1, name="x")
    network = architecture(weights=None, input_tensor=pixels, classifier_activation=None)
    # As `settle` in vision_models.py does: without it the activations vanish.
    for layer in network.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
            layer.beta.assign(keras.random.uniform(layer.beta.shape, 1.0, 2.0))
    example = noise(1, 224, 224, 3)
    network(example, training=True)
    convert(folder, network, example, quantized)


def gemm1024(folder: Path) -> None:
    rows = keras.Input((1024,), batch_size=1024, name="x")
    convert(folder, keras.Model(rows, keras.layers.Dense(1024, use_bias=False)(rows)), noise(1024, 1024))


if __name__ == "__main__":
    architectures = {"resnet50": keras.applications.ResNet50, "mobilenetv2": keras.applications.MobileNetV2}
    classifiers = {
        f"tflite-{name}{suffix}": partial(classifier, architecture, suffix == "-int8")
        for name, architecture in architectures.items()
        for suffix in ("", "-int8")
    }
    main({"tflite-gemm1024": gemm1024, **classifiers})
