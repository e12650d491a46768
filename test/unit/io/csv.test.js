import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { tensor } from "lanewise";
import { encodeCsv, loadCsv } from "lanewise/io";
import { rejectsCleanly, utf8 } from "./support.js";

const CLEAN = "length,width,species\n5.5,3.25,setosa\n7,-0.5,virginica\n1234.5,1e-3,setosa\n";
const SEMICOLONS = CLEAN.replaceAll(",", ";").replaceAll(".", ",");
const FEATURES = Float32Array.of(5.5, 3.25, 7, -0.5, 1234.5, 1e-3);

const load = (text, options) => loadCsv(utf8(text), options);
const numbersOf = async (text, options) => [
  ...(await load(text, { dtype: "float64", ...options })).features.dataSync(),
];
const eachLine = (text, change) => text.replace(/^.+$/gm, change);

const SAME_TABLE = {
  clean: CLEAN,
  "semicolons and decimal commas": SEMICOLONS,
  tabs: CLEAN.replaceAll(",", "\t"),
  "tabs and decimal commas": SEMICOLONS.replaceAll(";", "\t"),
  "spaces alone": CLEAN.replaceAll(",", " "),
  "padded columns": CLEAN.replace(/([^,\n]+),?/g, (_, cell) => cell.padStart(12)),
  "a BOM and CRLF": `\ufeff${CLEAN.replaceAll("\n", "\r\n")}`,
  "mixed line ends, and none at the end": CLEAN.replace("\n", "\r\n").replace("a\n", "a\r").trim(),
  quotes: CLEAN.replace(/[^,\n]+/g, '"$&"'),
  "quoted decimal commas": SEMICOLONS.replace(/[^;\n]+/g, '"$&"').replaceAll(";", ","),
  spaces: CLEAN.replace(/[^,\n]+/g, " $&\u00a0"),
  "spaces before quotes": CLEAN.replace(/[^,\n]+/g, ' "$&"'),
  "blank rows": `\n${eachLine(CLEAN, "$&\n\n,,\n  ")}`,
  "a title": `Irises, measured in 1936\n\n${CLEAN}`,
  "a padded title": `Irises;;\nRows:;3;\n;;\n${SEMICOLONS}`,
  "Excel's sep line": `sep=;\n${SEMICOLONS}`,
  "empty columns on both sides": eachLine(CLEAN, ",$&,,"),
  "another case in the label's name": CLEAN.replace("species", "SPECIES"),
  thousands: CLEAN.replace("1234.5", '"1,234.5"'),
  "thousands with decimal commas": SEMICOLONS.replace("1234,5", "1.234,5"),
  "typographic spaces and minus": SEMICOLONS.replace("1234", "1\u202f234").replace("-0", "−0"),
};

for (const [name, text] of Object.entries(SAME_TABLE)) {
  test(`a CSV reads the same with ${name}`, async () => {
    for (const label of ["species", -1]) {
      const { columns, features, labels, classes } = await load(text, { label });
      assert.deepEqual(
        [columns, classes],
        [
          ["length", "width"],
          ["setosa", "virginica"],
        ],
      );
      assert.deepEqual([features.shape, features.dataSync()], [[3, 2], FEATURES]);
      assert.deepEqual(labels.dataSync(), BigInt64Array.of(0n, 1n, 0n));
    }
  });
}

test("a CSV with no header loses no row", async () => {
  for (const text of [CLEAN, SEMICOLONS]) {
    const { columns, features } = await load(text.slice(text.indexOf("\n")), { label: 2 });
    assert.deepEqual([columns, features.dataSync()], [["column0", "column1"], FEATURES]);
  }
  assert.deepEqual(await numbersOf("0,1\n2,3", { header: true }), [2, 3]);
  assert.deepEqual(await numbersOf("y,2023,2024\na,1,2", { label: "y" }), [1, 2]);
  assert.deepEqual(await numbersOf("Title\n1,2\n3,4", { skipRows: 1 }), [1, 2, 3, 4]);
});

test("a table that had no header gains no row when it is saved", async () => {
  const { features } = await loadCsv(encodeCsv(await load("1,2,3\n4,5,6", { ignore: [0] })));
  assert.deepEqual([...features.dataSync()], [2, 3, 5, 6]);
});

test("UTF-16 is known by its BOM", async () => {
  const littleEndian = Buffer.from("\ufeffgröße\tb\r\n1\t2", "utf16le");
  for (const bytes of [littleEndian, Buffer.from(littleEndian).swap16()]) {
    assert.deepEqual((await loadCsv(bytes)).columns, ["größe", "b"]);
  }
});

test("labels are integers, other numbers or classes", async () => {
  const labelsOf = async (cells, options) =>
    (await load(`x,y\n1,${cells.join("\n1,")}`, { label: "y", ...options })).labels.dataSync();
  assert.deepEqual(await labelsOf([3, 16777217]), BigInt64Array.of(3n, 16777217n));
  assert.deepEqual(await labelsOf([3, 0.5]), Float32Array.of(3, 0.5));
  assert.deepEqual(await labelsOf(["b", "NA", 1], { classes: ["NA", "1", "z", "b"] }), BigInt64Array.of(3n, 0n, 1n));
});

test("options choose columns, fill gaps and settle the decimal mark", async () => {
  assert.deepEqual(await numbersOf("id,a,b\nx7,1,2", { features: ["B", 1] }), [2, 1]);
  assert.deepEqual(await numbersOf(",a,b\n0,1,true\n1,-inf,FALSE", { ignore: [0] }), [1, 1, -Infinity, 0]);
  assert.deepEqual(await numbersOf("a,b\n1,\nNA,4\n5,6", { missing: -1 }), [1, -1, -1, 4, 5, 6]);
  assert.deepEqual(await numbersOf("a;b\n1,234;1.234", { decimal: "," }), [1.234, 1234]);
  assert.deepEqual(await numbersOf("a;b\n1,234;0,5"), [1.234, 0.5]);
  assert.deepEqual(await numbersOf("1 200\n2 400", { delimiter: " " }), [1, 200, 2, 400]);
  assert.deepEqual(await numbersOf("1 200\n2 400", { delimiter: ";" }), [1200, 2400]);
  assert.deepEqual(await numbersOf("0,1\n0.5,2", { header: false }), [0, 1, 0.5, 2]);
  assert.deepEqual(await numbersOf("a,b\n1.234,5"), [1.234, 5]);
  assert.deepEqual((await loadCsv(Buffer.from("größe\n1", "latin1"), { encoding: "windows-1252" })).columns, ["größe"]);
});

test("a bad or ambiguous CSV is an error that names the place and the cause", async () => {
  const cases = [
    ["a,b\n1,2\n\n3,\n", {}, /row 4, column "b" is empty/],
    ["1,\n3,4\n5,6", {}, /row 1, column 2 is empty/],
    ["1,x,3\n4,5,6\n7,8,9", {}, /row 1, column 2: "x" is not a number/],
    ["1,,\nx,y,z\n4,5,6\n7,8,9", { header: false }, /row 1, column 2 is empty/],
    ["a,b\n1,2\n3,0x10", {}, /row 3, column "b": "0x10" is not a number/],
    ["a,b\n1,NaN", {}, /row 2, column "b": "NaN" marks a missing value/],
    ["a,b\n1,1e39", {}, /"1e39" is too large/],
    ["a,b\n1,2\n3\n4,5", {}, /row 3 has 1 cell, but the table has 2/],
    ["a,b\n1,2\n3,4,5\n4,5", {}, /row 3 has 3 cells/],
    ['a,b\n1,2\n3,"4\n5,6', {}, /row 3 has a quote that is not closed/],
    ["a;b\n1,234;5", {}, /ambiguous: in "1,234" \(row 2, column "a"\)/],
    ["a;b\n1.234;0,5", {}, /ambiguous: in "1.234"/],
    ["1 200 300\n2 400 500", {}, /ambiguous: in "1 200 300" \(row 1\), spaces may part cells or thousands/],
    ["0,1,2\n0.5,2,3", {}, /ambiguous: row 1 may number the columns/],
    ["0,1,2,3,4\n9,0,255,3,0", {}, /ambiguous: row 1 may number the columns/],
    ["a;b\n1.5;0,5", {}, /both decimal points and decimal commas/],
    ["x\n1,5\n2,5", {}, /row 1 has 1 cell.*decimal commas/],
    [",a,b\n0,1,2\n1,3,4", {}, /column 1 has no name.*ignore: \[0\]/],
    ["x,y\n1,2\n1,2x\n1,3", { label: "y" }, /row 3, column "y" is "2x", which is not a number/],
    ["x,y\n1,a\n1,\n1,b", { label: "y" }, /row 3, column "y" is empty/],
    ["x,y\n1,a\n1,N/A", { label: "y" }, /row 3, column "y" is "N\/A"/],
    ["x,y\n1,cat\n1,Cat", { label: "y" }, /row 3, column "y" is "Cat", which may be another spelling of "cat"/],
    ["x,y\n1,a", { label: "y", classes: ["b"] }, /"a", which is not one of the classes/],
    ["x,y\n1,2", { label: "z" }, /no column "z"; its columns are "x", "y"/],
    ["y,y\n1,2", { label: "y" }, /2 columns named "y"/],
    ["1,2\n3,4", { label: "y" }, /no header/],
    ["a,b\n", {}, /no rows/],
    ["", {}, /it is empty/],
  ];
  for (const [text, options, message] of cases) await rejectsCleanly(() => load(text, options), "FORMAT", message);
  await rejectsCleanly(() => loadCsv(Buffer.from("größe\n1", "latin1")), "FORMAT", /not utf-8 text.*windows-1252/);
  await rejectsCleanly(() => load(CLEAN, { lable: "species" }), "ARGUMENT", /unknown option/);
  await rejectsCleanly(() => load(CLEAN, { label: -1, classes: ["setosa", "setosa"] }), "ARGUMENT", /"setosa" twice/);
  assert.throws(() => encodeCsv({ features: tensor([[1]]), labels: tensor([0]), classes: "ab" }), { code: "ARGUMENT" });
});

test("a saved CSV keeps formulas as text, and loads as it was", async () => {
  const table = {
    columns: ["=1+1", '@a,\n"b"'],
    features: tensor([[0.1, -2]]),
    label: "-y",
    labels: tensor([0], { dtype: "int64" }),
    classes: ["+cat"],
  };
  const bytes = encodeCsv(table);
  assert.equal(new TextDecoder().decode(bytes), `"'=1+1","'@a,\n""b""","'-y"\n0.1,-2,"'+cat"\n`);
  const { columns, label, classes } = await loadCsv(bytes, { label: "-y" });
  assert.deepEqual([columns, label, classes], [table.columns, "-y", ["+cat"]]);
});

test("every float32 survives a round trip", async () => {
  const floats = fc.float32Array({ minLength: 1, maxLength: 40, noNaN: true }).map((data) => data.map((x) => x + 0));
  const roundTrip = fc.asyncProperty(floats, async (data) => {
    const { features } = await loadCsv(encodeCsv({ features: tensor(data, { shape: [data.length, 1] }) }));
    assert.deepEqual(features.dataSync(), data);
  });
  await fc.assert(roundTrip, { seed: 5 });
});
