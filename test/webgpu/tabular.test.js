// Classical models read their results on the host, and their trees have no shader.
import { test } from "node:test";
import { modelFolder } from "../models/reference.js";
import { checkModel } from "../models/tabular.js";
import { sharedDevice } from "./support.js";

const { device } = await sharedDevice();

for (const name of ["xgboost-multiclass", "people-ordinal", "svc-probabilities", "naive-bayes", "tf-idf"]) {
  test(name, () => checkModel(modelFolder("tabular_models", "pipelines"), name, device));
}
