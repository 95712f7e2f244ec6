// @ts-check
// node server.mjs MODEL PORT CTX serves /v1/completions from llama.cpp's Vulkan
// backend, one request at a time. It passes on each error that the library throws.
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { json } from "node:stream/consumers";

/** @type {typeof import("node-llama-cpp")} */
const { getLlama } = await import(createRequire(import.meta.url).resolve("node-llama-cpp"));

const [modelPath, port, ctx] = process.argv.slice(2);
const llama = await getLlama({ gpu: "vulkan", build: "never", skipDownload: true, maxThreads: 1 });
const model = await llama.loadModel({ modelPath, gpuLayers: "max" });
const sequence = (await model.createContext({ contextSize: Number(ctx) })).getSequence();

/** @typedef {{prompt: string, max_tokens: number, stream?: boolean}} Request */

/** @param {Request} request @param {import("node:http").ServerResponse} response */
async function complete({ prompt, max_tokens, stream }, response) {
    /** @param {number} status @param {object} body */
    const send = (status, body) => {
        const events = stream && (status === 200 || response.headersSent);
        if (!response.headersSent) response.writeHead(status, { "Content-Type": events ? "text/event-stream" : "application/json" });
        response.write(events ? `data: ${JSON.stringify(body)}\n\n` : JSON.stringify(body));
    };
    const tokens = [...(model.tokens.bos === null || !model.tokens.shouldPrependBosToken ? [] : [model.tokens.bos]), ...model.tokenize(prompt)];
    const usage = { prompt_tokens: tokens.length, completion_tokens: 0 };
    const room = Math.min(max_tokens, sequence.contextSize - 1 - tokens.length);
    if (room < 1) return send(400, { error: { message: "the prompt fills the context", type: "invalid_request_error" } });
    try {
        let text = "";
        await sequence.clearHistory();
        for await (const token of sequence.evaluate(tokens, { temperature: 0 })) {
            const piece = model.detokenize([token], false, tokens);
            if (stream) send(200, { choices: [{ text: piece }] });
            else text += piece;
            if (++usage.completion_tokens === room || response.destroyed) break;
        }
        send(200, { choices: [{ text, finish_reason: usage.completion_tokens === room ? "length" : "stop" }], usage });
        if (stream) response.write("data: [DONE]\n\n");
    } catch (error) {
        send(500, { error: { message: String(error), type: "server_error" } });
    }
}

/** @type {Promise<unknown>} */
let queue = Promise.resolve();
createServer(async (request, response) => {
    const body = request.url === "/v1/completions" ? await json(request).catch(() => null) : null;
    if (!body) return response.writeHead(404).end();
    queue = queue.then(() => complete(/** @type {Request} */ (body), response)).then(() => response.end());
}).listen(Number(port), "127.0.0.1");
