// Run an exported pipeline with no Python: `node serve.mjs serve.onnx photo.ppm out.bin`.
// It uses the plain WebAssembly build of onnxruntime-web, which browsers run too.
import { readFileSync, writeFileSync } from "node:fs";
import * as ort from "onnxruntime-web/wasm";

const [modelPath, imagePath, outputPath] = process.argv.slice(2);

// A binary PPM file is a short header, and then decoded RGB bytes, row by row.
const file = readFileSync(imagePath);
const header = /^P6\s+(\d+)\s+(\d+)\s+255\s/.exec(file.toString("latin1", 0, 40));
if (!header) throw new Error(`${imagePath} is not a binary PPM file of 8 bits`);
const [width, height] = [Number(header[1]), Number(header[2])];
const image = new ort.Tensor("uint8", file.subarray(header[0].length), [height, width, 3]);

ort.env.wasm.numThreads = 1;
const session = await ort.InferenceSession.create(readFileSync(modelPath));
const result = (await session.run({ image }))[session.outputNames[0]];
writeFileSync(outputPath, result.data);
console.log(`${result.type} (${result.dims.join(", ")})`);
