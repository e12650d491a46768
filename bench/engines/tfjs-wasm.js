import "@tensorflow/tfjs-backend-wasm";
import * as tf from "@tensorflow/tfjs";

const OPERATIONS = {
  add: (a, b) => tf.add(a, b),
  exp: (x) => tf.exp(x),
  sum: (x) => tf.sum(x),
  columnSum: (x) => tf.sum(x, 0),
  transpose: (x) => tf.transpose(x),
  softmax: (x) => tf.softmax(x),
  matmul: (a, b) => tf.matMul(a, b),
};

function operation({ name }, operands) {
  const inputs = operands.map(({ data, shape }) => tf.tensor(data, shape));
  const compute = () => OPERATIONS[name](...inputs);
  return {
    run: () => compute().dispose(),
    read: () => tf.tidy(() => compute().dataSync()),
    dispose: () => tf.dispose(inputs),
  };
}

/** Only the dense network: this backend has no gradient for a convolution's filter. */
function trainer(_workload, batches) {
  const parameter = (shape, fanIn) => tf.variable(tf.randomUniform(shape, -(fanIn ** -0.5), fanIn ** -0.5));
  const dense = (from, to) => ({ weight: parameter([from, to], from), bias: parameter([to], from) });
  const apply = ({ weight, bias }, x) => tf.add(tf.matMul(x, weight), bias);
  const [hidden, output] = [dense(784, 256), dense(256, 10)];
  const optimizer = tf.train.sgd(0.1);
  const tensors = batches.map(({ images, labels }) => [tf.tensor(images, [labels.length, 784]), tf.oneHot(labels, 10)]);
  const loss = (images, labels) => tf.losses.softmaxCrossEntropy(labels, apply(output, tf.relu(apply(hidden, images))));
  return {
    step: (index) => tf.tidy(() => optimizer.minimize(() => loss(...tensors[index]), true).dataSync()[0]),
    dispose: () => tf.dispose([hidden, output, tensors]),
  };
}

export async function start() {
  tf.enableProdMode();
  await tf.setBackend("wasm");
  return { operation, trainer };
}
