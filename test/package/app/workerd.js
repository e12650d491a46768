import { exercise, report } from "./exercise.js";
import * as library from "./library.js";
import model from "./public/model.onnx";
import images from "./public/t10k-images-idx3-ubyte.gz";
import labels from "./public/t10k-labels-idx1-ubyte.gz";

const FILES = { "model.onnx": model, "t10k-images-idx3-ubyte.gz": images, "t10k-labels-idx1-ubyte.gz": labels };

export default { test: () => report(exercise(library, (name) => FILES[name])) };
