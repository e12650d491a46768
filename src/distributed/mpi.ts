// MPICH's C interface, through koffi. It only moves bytes: the arithmetic is the device's.

import { describe, fail } from "../core/errors.js";
import { requirePeer } from "../io/node.js";

/** What the ranks can do together. Each call returns once this rank's part is done. */
export interface Transport {
  readonly rank: number;
  readonly size: number;
  barrier(): void;
  broadcast(bytes: Uint8Array, root: number): void;
  /** `all` receives each rank's `mine`, in the order of the ranks. */
  allGather(mine: Uint8Array, all: Uint8Array): void;
  /** Both have one equal part for each rank: part `i` goes to rank `i`, and comes from it. */
  allToAll(outgoing: Uint8Array, incoming: Uint8Array): void;
  finalize(): void;
}

// From MPICH's mpi.h. Handles are integers there, and pointers in Open MPI.
const COMM_WORLD = 0x44000000;
const BYTE = 0x4c00010d;
const ERRORS_RETURN = 0x54000001;
const THREAD_FUNNELED = 1;
const MAX_STRING_BYTES = 8192;
const STATUS_BYTES = 20;
const MAX_COUNT = 2 ** 31 - 1;

/** The implementations that share those constants. */
const MPICH_ABI = /MPICH|MVAPICH|Intel\(R\) MPI/;
/** Debian's name for the library, and MPICH's own on Linux and on macOS. */
const LIBRARY_NAMES = ["libmpich.so.12", "libmpi.so.12", "libmpi.12.dylib"];
const ADVICE = `install MPICH ("apt install mpich"), or pass the path of its shared library as library`;

/** MPI spins while it waits. After this long, a rank that waits for the others naps instead. */
const SPIN_MILLISECONDS = 10;
const NAP_MILLISECONDS = 0.05;

type Library = ReturnType<typeof import("koffi").load>;

/** Starts MPI, which a process can do once. */
export function startMpi(who: string, path: string | undefined): Transport {
  const library = loadLibrary(who, path);
  const errorString = library.func("int MPI_Error_string(int, void *, _Out_ int *)");
  const declare = (name: string, parameters: string): ((...args: unknown[]) => void) => {
    const perform = library.func(`int ${name}(${parameters})`);
    return (...args) => {
      const code = perform(...args);
      if (code !== 0) fail("IO", `${name}: ${readString((...into) => errorString(code, ...into))}`);
    };
  };
  const ask = (name: string): number => {
    const answer = [0];
    declare(name, "int, _Out_ int *")(COMM_WORLD, answer);
    return answer[0];
  };

  declare("MPI_Init_thread", "void *, void *, int, _Out_ int *")(null, null, THREAD_FUNNELED, [0]);
  declare("MPI_Comm_set_errhandler", "int, int")(COMM_WORLD, ERRORS_RETURN);
  const size = ask("MPI_Comm_size");
  const beginBarrier = declare("MPI_Ibarrier", "int, _Out_ int *");
  const test = declare("MPI_Test", "_Inout_ int *, _Out_ int *, void *");
  const broadcast = declare("MPI_Bcast", "void *, int, int, int, int");
  const allGather = declare("MPI_Allgather", "void *, int, int, void *, int, int, int");
  const allToAll = declare("MPI_Alltoall", "void *, int, int, void *, int, int, int");
  const [status, pillow] = [new Uint8Array(STATUS_BYTES), new Int32Array(new SharedArrayBuffer(4))];

  return {
    rank: ask("MPI_Comm_rank"),
    size,
    barrier() {
      const [request, done, start] = [[0], [0], performance.now()];
      beginBarrier(COMM_WORLD, request);
      for (test(request, done, status); !done[0]; test(request, done, status)) {
        if (performance.now() - start > SPIN_MILLISECONDS) Atomics.wait(pillow, 0, 0, NAP_MILLISECONDS);
      }
    },
    broadcast: (bytes, root) => broadcast(bytes, ...counted(bytes.length), root, COMM_WORLD),
    allGather: (mine, all) => allGather(mine, ...counted(mine.length), all, ...counted(mine.length), COMM_WORLD),
    allToAll(outgoing, incoming) {
      const part = counted(outgoing.length / size);
      allToAll(outgoing, ...part, incoming, ...part, COMM_WORLD);
    },
    finalize: declare("MPI_Finalize", "void"),
  };
}

function counted(bytes: number): [count: number, datatype: number] {
  return bytes <= MAX_COUNT ? [bytes, BYTE] : fail("LIMIT", `a message of ${bytes} bytes is past MPI's limit of 2 GiB`);
}

function loadLibrary(who: string, path: string | undefined): Library {
  const koffi = requirePeer<typeof import("koffi")>(who, "koffi", "several ranks");
  // As it loads, MPICH's UCX patches mmap and brk under V8's running threads, which now and then crashes the process.
  process.env.UCX_MEM_EVENTS ??= "no";
  const names = path === undefined ? LIBRARY_NAMES : [path];
  const failures: string[] = [];
  for (const name of names) {
    let library: Library;
    let version: string;
    try {
      library = koffi.load(name, { global: true });
      // It takes no handle, so it is safe to call under any ABI.
      version = readString(library.func("int MPI_Get_library_version(void *, _Out_ int *)"));
    } catch (error) {
      failures.push((error as Error).message);
      continue;
    }
    if (MPICH_ABI.test(version)) return library;
    fail(
      "UNSUPPORTED",
      `${who}: ${name} is ${describe(version.split(/[,\n]/)[0])}, whose ABI is not MPICH's; ${ADVICE}`,
    );
  }
  return fail("UNSUPPORTED", `${who}: found no MPI library as ${names.join(" or ")} (${failures[0]}); ${ADVICE}`);
}

function readString(fill: (text: Uint8Array, length: number[]) => unknown): string {
  const text = new Uint8Array(MAX_STRING_BYTES);
  fill(text, [0]);
  return new TextDecoder().decode(text.subarray(0, text.indexOf(0)));
}
