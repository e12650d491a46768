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
    ["a,b\n#DIV/0!,2\n3,4", {}, /"#DIV\/0!" is not a number$/],
    ["Title\nx\n1\n2", {}, /"x" is not a number; pass skipRows if row 1 is a title/],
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

/** The numbers, and then each warning. */
async function withWarnings(t, text, options) {
  const warn = t.mock.method(console, "warn", () => {});
  const { features } = await load(text, options);
  warn.mock.restore();
  return [[...features.dataSync()], ...warn.mock.calls.map((call) => call.arguments[0])];
}

test("a row of empty cells is a sample where quotes or an option say so, and is never lost in silence", async (t) => {
  const missing = { missing: -1 };
  const settled = [
    ['a\n1\n""\n3', missing, [1, -1, 3]],
    ['a\n""\n1\n""\n', missing, [-1, 1, -1]],
    ['""\r\n1\r\n""', missing, [-1, 1, -1]],
    ['a,b\n1,2\n"",""\n\n3,4', missing, [1, 2, -1, -1, 3, 4]],
    ["a\n1\n\n3\n\n", { ...missing, emptyRows: "keep" }, [1, -1, 3, -1]],
    ["a,b\n1,2\n,\n\n3,4\n", { ...missing, emptyRows: "keep" }, [1, 2, -1, -1, 3, 4]],
    ["a,b\n1,2\n,\n3,4", { ...missing, emptyRows: "skip" }, [1, 2, 3, 4]],
    ["a,b\n1,2\n,\n3,4", { ...missing, label: "b" }, [1, 3]],
    ["a\n1\n3\n\n\n", missing, [1, 3]],
  ];
  for (const [text, options, numbers] of settled)
    assert.deepEqual(await withWarnings(t, text, options), [numbers], text);
  for (const text of ["a\n1\n\n3", "a,b\n1,2\n,\n3,4", "a,b\n1,2\n,\n"]) {
    assert.match((await withWarnings(t, text, missing))[1], /row 3 is empty, and was passed over; pass emptyRows/);
  }
  await rejectsCleanly(() => load('a\n1\n""\n3'), "FORMAT", /row 3, column "a" is empty/);
});

test("a first row that may be data is not taken for the header", async () => {
  const cases = [
    ["?,cat\n1,dog\n2,cat", {}],
    ["Pets\nNA,cat\n1,dog\n2,dog", {}],
    ["?,,cat\n1,2,dog", {}],
    ["true,cat\nfalse,dog", {}],
    ["2024-01-31,cat\n2024-02-01,dog", { dates: [0] }],
    ["red,cat\nblue,dog\nred,dog", { categories: [0] }],
    ["cat\ndog\ncat", {}],
  ];
  for (const [text, more] of cases) {
    const options = { label: -1, missing: -1, ...more };
    await rejectsCleanly(() => load(text, options), "FORMAT", /ambiguous: row \d may hold data.*; pass header/);
    const skipRows = text.startsWith("Pets") ? 1 : 0;
    const { labels } = await load(text, { ...options, header: false, skipRows });
    assert.deepEqual(labels.shape, [text.split("\n").length - skipRows]);
  }
  assert.deepEqual((await load("NA,EU\n1,2")).columns, ["NA", "EU"]);
  assert.deepEqual((await load("id,2024-01-31\nx,2", { ignore: [0] })).columns, ["2024-01-31"]);
});

test("a value that the dtype changes is warned of, with its column", async (t) => {
  const cases = [
    [
      "a,day\n1,20230105\n1,20230107",
      {},
      /in float32, "20230105" \(row 2, column "day"\) becomes 20230104; pass dtype/,
    ],
    ["a\n-2.023010500000000000e+07", {}, /becomes -20230104/],
    ["a\n16777217.0", {}, /becomes 16777216/],
    ["t,p\n1700000000.5,1e-50", {}, /column "t"\) becomes 1700000000, .*column "p"\) becomes 0/],
    ["a\n9007199254740993", { dtype: "float64" }, /in float64, .* becomes 9007199254740992/],
    ["a,y\n1,0.5\n1,20230105", { label: "y" }, /column "y"\) becomes 20230104/],
    ["t\n2024-01-31T09:30:10", { dates: ["t"] }, /column "t"\) moves by \d+ s; pass dtype/],
  ];
  for (const [text, options, message] of cases) {
    const [, ...warnings] = await withWarnings(t, text, options);
    assert.equal(warnings.length, 1, text);
    assert.match(warnings[0], message);
  }
  assert.equal((await withWarnings(t, "a\n0.1234567891\n16777216\n20230104\n3e10\n6.02214076e23\n1e-40")).length, 1);
  assert.deepEqual(await withWarnings(t, "a\n20230105", { dtype: "float64" }), [[20230105]]);
  const { labels } = await load("x,y\n1,9007199254740993", { label: "y" });
  assert.deepEqual(labels.dataSync(), BigInt64Array.of(9007199254740993n));
  await rejectsCleanly(() => load("x,y\n1,1e39", { label: "y" }), "FORMAT", /too large/);
});

test("the comments of numpy.savetxt name the columns, or are passed over", async () => {
  const rows = "1.0e+00 2.0e+00\n3.0e+00 4.0e+00\n";
  const commas = rows.replaceAll(" ", ",");
  const texts = [
    `# a b\n${rows}`,
    `# a,b\n${commas}`,
    `# a, b\n${rows}`,
    `# a b\n${commas}`,
    `# Run 7\n# at 20 degrees, in the dark\n# a b\n${rows}# the end\n`,
    `# Run 7\na,b\n${commas}`,
  ];
  for (const text of texts) {
    for (const options of [{}, { header: true }, { features: ["# a", "b"] }]) {
      const { columns, features } = await load(text, options);
      assert.deepEqual(
        [columns, [...features.dataSync()]],
        [
          ["a", "b"],
          [1, 2, 3, 4],
        ],
        text,
      );
    }
  }
  assert.deepEqual((await load(`# three words here\n${rows}`)).columns, ["column0", "column1"]);
  assert.deepEqual((await load("# a\n1\n2")).columns, ["a"]);
  assert.deepEqual((await load("# of rooms,price\n3,100\n4,120")).columns, ["# of rooms", "price"]);
  assert.deepEqual(await numbersOf("y,x\n# 1 hit,5\nflop,6", { label: "y" }), [5, 6]);
});

test("categories become codes or one-hot columns, and a test file gets the training file's", async () => {
  const training = "colour,size,doors\nred,1.5,10\nblue,2.5,2\ngreen,3.5,2\n";
  const table = await load(training, { categories: ["Colour", 2] });
  const { categories } = table;
  // What pandas's `astype("category")` and `get_dummies` give.
  assert.deepEqual(categories, { colour: ["blue", "green", "red"], doors: ["2", "10"] });
  assert.deepEqual([...table.features.dataSync()], [2, 1.5, 1, 0, 2.5, 0, 1, 3.5, 0]);
  assert.equal(new TextDecoder().decode(encodeCsv(table)), training);

  const testing = "colour,size,doors\nred,4,2\npink,5,\n";
  const lenient = { categories, unknownCategory: "ignore", missing: -9 };
  assert.deepEqual(await numbersOf(testing, lenient), [2, 4, 0, -1, 5, -9]);
  const { columns, features } = await load(testing, { ...lenient, oneHot: true });
  assert.deepEqual(columns, ["colour_blue", "colour_green", "colour_red", "size", "doors_2", "doors_10"]);
  assert.deepEqual([...features.dataSync()], [0, 0, 1, 4, 1, 0, 0, 0, 0, 5, 0, 0]);

  const bare = await load("1,b\n2,a", { categories: [1] });
  assert.deepEqual(await numbersOf("3,b", { categories: bare.categories }), [3, 1]);
  assert.deepEqual(await numbersOf("land\nNA\nZA", { categories: { land: ["ZA", "NA"] } }), [1, 0]);

  const faults = [
    [testing, { categories }, "FORMAT", /row 3, column "colour" is "pink", which is not one of its categories/],
    [testing, { categories: [0, 2] }, "FORMAT", /row 3, column "doors" is "", which marks a missing value/],
    ["c\nred\nRed", { categories: ["c"] }, "FORMAT", /another spelling of "red"/],
    [training, {}, "FORMAT", /"red" is not a number.*list it in categories/],
    [training, { categories: [0], label: 0 }, "ARGUMENT", /not one of the features/],
    [training, { categories: { colour: "red" } }, "ARGUMENT", /array of strings/],
    [training, { oneHot: true }, "ARGUMENT", /with categories/],
    [
      `id\n${Array.from({ length: 47_000 }, (_, i) => i).join("\n")}`,
      { categories: [0], oneHot: true },
      "LIMIT",
      /oneHot/,
    ],
  ];
  for (const [text, options, code, message] of faults) await rejectsCleanly(() => load(text, options), code, message);
});

test("ISO dates are days since 1970", async () => {
  // From Python's datetime.
  const days = {
    "1970-01-01": 0,
    "2024-02-29": 19782,
    20240229: 19782,
    "2024/02/29": 19782,
    "1949-01": -7670,
    "0099-12-31": -683004,
    "2024-02-29 06:00": 19782.25,
    "2024-02-29T18:00:00.000Z": 19782.75,
    "2024-02-29T05:30:00+05:30": 19782,
    "2024-02-28T21:00-03": 19782,
    NA: -1,
  };
  const options = { dates: ["day"], missing: -1 };
  assert.deepEqual(await numbersOf(`day\n${Object.keys(days).join("\n")}`, options), Object.values(days));
  for (const cell of ["2023-02-29", "2024-13-01", "2024-01-00", "2024-01-31T25:00", "01/02/2024", "2024"]) {
    await rejectsCleanly(() => load(`day\n${cell}`, options), "FORMAT", /row 2, column "day": .* is not an ISO 8601/);
  }
  await rejectsCleanly(() => load("day,x\n2024-02-29,1"), "FORMAT", /list the column in dates/);
});
