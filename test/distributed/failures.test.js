import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { scratchFolder } from "../unit/io/support.js";
import { assertFailed, launch, program, reportsOf } from "./support.js";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));

const MESSAGES = {
  throws: [/a bad batch/, /rank 1 of 2: failed with exit code 1/],
  killed: [/Killed \(signal 9\)/],
  leaves: [/rank 0 is averaging the largest gradients .*, but rank 1 is exiting/],
};

test("a rank that fails ends the job, and the last checkpoint resumes bit for bit", async (t) => {
  const folder = scratchFolder(t);
  const [unbroken] = reportsOf(t, 2, "resume", join(folder, "unbroken"));
  assert.equal(unbroken.from, 0);
  for (const [failure, messages] of Object.entries(MESSAGES)) {
    await t.test(failure, (t) => {
      const path = join(folder, failure);
      assertFailed(launch(2, program("resume"), [path, failure]), ...messages);
      for (const resumed of reportsOf(t, 2, "resume", path)) assert.deepEqual(resumed, { ...unbroken, from: 2 });
    });
  }
});

test("a file that rank 0 cannot read or write is an error on every rank", (t) => {
  assert.deepEqual(reportsOf(t, 2, "bad-files"), [4, 4]);
});

test("a missing MPI, another ABI and another launcher are errors that say what to do", (t) => {
  const folder = scratchFolder(t);
  const start = (library) => launch(1, program("rank"), [], { MPI_LIBRARY: join(folder, library) });
  assertFailed(start("libnone.so"), /found no MPI library .*libnone.so.*install MPICH/);

  const source = `int MPI_Get_library_version(char *text, int *length) {
    __builtin_strcpy(text, "Open MPI v4.1.4, package: Debian OpenMPI");
    return 0;
  }`;
  execFileSync("cc", ["-shared", "-fPIC", "-x", "c", "-", "-o", join(folder, "libother.so")], { input: source });
  assertFailed(start("libother.so"), /is "Open MPI v4.1.4", whose ABI is not MPICH's; install MPICH/);
  assertFailed(launch(0, program("rank"), [], { OMPI_COMM_WORLD_RANK: "0" }), /Open MPI's mpiexec.*mpiexec.mpich/);
});

test("processes that were started together, but cannot find each other, do not train alone", (t) => {
  // MPICH that is not told how to reach its launcher makes each process rank 0 of 1.
  const script = join(scratchFolder(t), "cut-off.mjs");
  writeFileSync(script, `delete process.env.PMI_FD; await import(${JSON.stringify(program("rank"))});`);
  assertFailed(launch(2, script), /the launcher started 2 processes \(PMI_SIZE\), but MPI's world has 1/);

  const step = { SLURM_JOB_ID: "7", SLURM_STEP_ID: "0", SLURM_NTASKS: "4" };
  assertFailed(launch(0, program("rank"), [], step), /Slurm started 4 tasks \(SLURM_NTASKS\).*srun --mpi=pmi2/);
  assertFailed(launch(0, program("rank"), [], { ...step, SLURM_STEP_NUM_TASKS: "3" }), /Slurm started 3 tasks/);
});

test("a Slurm job may use fewer tasks than it was granted", (t) => {
  const job = { SLURM_JOB_ID: "7", SLURM_NTASKS: "4", REPORTS: scratchFolder(t) };
  const stepOfOne = { ...job, SLURM_STEP_ID: "0", SLURM_STEP_NUM_TASKS: "1" };
  for (const [ranks, env] of [
    [0, job],
    [0, stepOfOne],
    [2, stepOfOne],
  ]) {
    const { status, output } = launch(ranks, program("rank"), [], env);
    assert.equal(status, 0, output);
  }
});

test("without koffi one process runs, and several ranks are told to install it", (t) => {
  const folder = scratchFolder(t);
  for (const name of ["package.json", "dist"]) cpSync(join(ROOT, name), join(folder, name), { recursive: true });
  mkdirSync(join(folder, "node_modules"));
  for (const name of readdirSync(join(ROOT, "node_modules")).filter((name) => name !== "koffi")) {
    symlinkSync(join(ROOT, "node_modules", name), join(folder, "node_modules", name));
  }
  const script = join(folder, "main.js");
  writeFileSync(
    script,
    `import { initProcessGroup } from "lanewise/distributed"; console.log((await initProcessGroup()).size);`,
  );
  assert.deepEqual(launch(0, script), { status: 0, output: "1\n" });
  assertFailed(launch(2, script), /need the package koffi; run "npm install koffi"/);
});

test("no other entry point imports any of it", () => {
  const scripts = readdirSync(join(ROOT, "dist"), { recursive: true }).filter((file) => file.endsWith(".js"));
  const users = scripts.filter((file) =>
    /\/distributed(\/|\.js|")|"koffi"/.test(readFileSync(join(ROOT, "dist", file), "utf8")),
  );
  assert.deepEqual(users.sort(), [join("distributed", "mpi.js"), join("node", "distributed.js")]);
});
