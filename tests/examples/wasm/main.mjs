// Draws a disc, and asks the sample model what it is.
import { readFile } from "node:fs/promises";

const file = new URL("target/wasm32-unknown-unknown/release/classify.wasm", import.meta.url);
const { exports } = (await WebAssembly.instantiate(await readFile(file))).instance;
const floats = (address, count) => new Float32Array(exports.memory.buffer, address.value, count);
if (!exports.self_test()) throw new Error("the self-test failed");

const pixels = floats(exports.PIXELS, 32 * 32 * 3);
for (let y = -16, at = 0; y < 16; y++) {
  for (let x = -16; x < 16; x++, at += 3) pixels.fill(x * x + y * y < 80 ? 0.7 : 0.2, at, at + 3);
}
if (!exports.classify()) throw new Error("the model failed");

const probabilities = floats(exports.PROBABILITIES, 4);
const best = Math.max(...probabilities);
const label = ["circle", "square", "triangle", "cross"][probabilities.indexOf(best)];
console.log(`${label}, with probability ${best.toFixed(2)}`);
