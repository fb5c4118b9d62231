// Runs the self-test of a library with one output, which was compiled with `--emit c --name net --self-test` for
// WebAssembly and linked into net.wasm in the same folder.
import assert from "node:assert";
import { readFile } from "node:fs/promises";

const PAGE = 65536;
const folder = process.argv[2];
const header = await readFile(`${folder}/net.h`, "utf8");
const { exports } = (await WebAssembly.instantiate(await readFile(`${folder}/net.wasm`))).instance;
const allocate = (bytes) => exports.memory.grow(Math.ceil(bytes / PAGE)) * PAGE;
const macro = (name) => Number(header.match(`#define NET_${name} (\\d+)`)[1]);

const [arena, output, outputs] = [macro("ARENA_BYTES"), macro("OUTPUT_0_BYTES"), 4].map(allocate);
new Uint32Array(exports.memory.buffer, outputs).set([output]);
assert.equal(exports.net_self_test(arena, outputs), 0);
console.log("the module gives the host's answer");
