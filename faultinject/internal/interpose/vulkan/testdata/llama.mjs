// @ts-check
// node llama.mjs MODEL PROMPT TOKENS prints what llama.cpp's Vulkan backend
// generates. It uses the prebuilt library, and never builds or downloads one:
//
//   npm install node-llama-cpp @node-llama-cpp/linux-x64-vulkan
import { createRequire } from "node:module";

// NODE_PATH counts only for require.
const location = createRequire(import.meta.url).resolve("node-llama-cpp");
/** @type {typeof import("node-llama-cpp")} */
const { getLlama, LlamaCompletion } = await import(location);

const [modelPath, prompt, tokens] = process.argv.slice(2);
const llama = await getLlama({ gpu: "vulkan", build: "never", skipDownload: true, maxThreads: 1 });
const model = await llama.loadModel({ modelPath, gpuLayers: "max" });
const context = await model.createContext({ contextSize: 256 });
const completion = new LlamaCompletion({ contextSequence: context.getSequence() });
console.log(await completion.generateCompletion(prompt, { maxTokens: Number(tokens), temperature: 0 }));
