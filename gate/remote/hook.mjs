// Sends each LangChain.js tool call to a Nace Review server, which makes every decision.
// Loaded with --import. It patches whichever copies of @langchain/core the program loads.
import Module from "node:module";

// An `import` of a built-in module would also load all the parts that it leaves until they are used.
const require = Module.createRequire(import.meta.url);
const { AsyncLocalStorage } = require("node:async_hooks");
const { appendFileSync, existsSync, writeSync } = require("node:fs");
const { basename } = require("node:path");
const { isDeepStrictEqual: same } = require("node:util");
const randomUUID = () => require("node:crypto").randomUUID();

const TOOLS = /@langchain\/core\/dist\/tools\/index\.c?js$/;
const PATCH = Symbol.for("nace-review");
const RETRY_SECONDS = 10; // seconds for which a call that is not held waits out a server's restart
const MAX_OUTPUTS = 20; // for the judge to read; the server traces against them all
const MAX_CHARACTERS = 4_000_000; // of all the outputs together
const env = { ...process.env };
const timeout = Number(env.NACE_REVIEW_TIMEOUT);
const enclosing = new AsyncLocalStorage(); // the conversation of the tool that is running
const outputs = []; // of direct calls, which no conversation shows
let runKey, runPath;

// Node calls this on its loader thread, where the module is loaded a second time.
export async function load(url, context, next) {
  const loaded = await next(url, context);
  if (loaded.format !== "module" || !TOOLS.test(new URL(url).pathname)) return loaded;
  const source = `${Buffer.from(loaded.source)}
    import * as naceTools from ${JSON.stringify(url)};
    import * as naceMessages from "../messages/tool.js";
    import * as naceRunnables from "../runnables/base.js";
    globalThis[Symbol.for("nace-review")](naceTools, naceMessages, naceRunnables);`;
  return { ...loaded, source };
}

const say = (text) => writeSync(2, `${text}\n`);
const sleep = (seconds) => new Promise((wake) => setTimeout(wake, seconds * 1000));
const isObject = (value) => value?.constructor === Object;

function reportStatus(status) {
  try {
    if (existsSync(env.NACE_REVIEW_STATUS_FILE)) appendFileSync(env.NACE_REVIEW_STATUS_FILE, `${process.pid} ${status}\n`);
  } catch {} // another user's process
}

function orExit(install) {
  try {
    install();
  } catch (error) {
    say(`nace-review: the gate could not be installed: ${error}`);
    process.exit(78);
  }
}

class ToolDenied extends Error {
  name = "ToolDenied";
  constructor({ code, message, verdict = null }) {
    super(`${code}: ${message}`);
    Object.assign(this, { code, verdict });
  }
}

// JSON.stringify would show a Map or a Set as {} and NaN as null, and throws on a BigInt.
function visible(_, value) {
  if (value instanceof Map || value instanceof Set) return [...value];
  const unwritable = typeof value === "bigint" || (typeof value === "number" && !isFinite(value));
  return unwritable || value instanceof RegExp ? String(value) : value;
}
const plain = (value) => JSON.parse(JSON.stringify(value, visible) ?? "null");

async function ask(path, body, retryFor = Math.min(timeout, RETRY_SECONDS), signal) {
  const giveUp = Date.now() + retryFor * 1000;
  const url = `${env.NACE_REVIEW_URL.replace(/\/$/, "")}/api/v1/${path}`;
  const request = {
    method: body ? "POST" : "GET",
    headers: { authorization: `Bearer ${env.NACE_REVIEW_TOKEN}`, "content-type": "application/json" },
    body: body && JSON.stringify(body, visible),
    redirect: "error",
    signal,
  };
  for (;;) {
    let code = "deny.server_unreachable";
    let fault;
    try {
      const response = await send(url, request);
      const answer = await response.json();
      if (response.ok) return answer;
      if (response.status < 500 && response.status !== 429) code = "deny.blocked";
      fault = JSON.stringify(answer.detail);
    } catch (error) {
      signal?.throwIfAborted();
      fault = `${env.NACE_REVIEW_URL} could not be reached: ${error.cause?.code ?? error.name}`;
    }
    if (code === "deny.blocked" || Date.now() >= giveUp) {
      throw new ToolDenied({ code, message: `The call could not be checked, so it did not run. ${fault}` });
    }
    await sleep(0.3);
  }
}
const send = globalThis.fetch; // as it is before the program can replace it

async function openRun() {
  if (runPath) return;
  const run = await ask("outside/runs", { key: (runKey ??= randomUUID()), program: basename(process.argv[1] ?? "") });
  if (runPath) return;
  runPath = `outside/runs/${run.id}`;
  reportStatus(`run ${run.id}`);
  const tell = (path, body) => ask(`${runPath}/${path}`, body, 0).catch(() => {});
  setInterval(() => tell("heartbeat", {}), run.heartbeat_seconds * 1000).unref();
  // `run` ends the run of its own child, since only it learns the exit code.
  if (process.ppid !== Number(env.NACE_REVIEW_SUPERVISOR)) {
    process.once("beforeExit", (code) => tell("end", { exit_code: code }));
  }
}

function conversation(config) {
  const { checkpoint_ns: task, __pregel_scratchpad: pad } = config?.configurable ?? {};
  const outer = enclosing.getStore();
  if (outer && outer.task === task) return outer;
  // In an inner graph, a "human" message may have been written by a model.
  const human = outer || task?.includes("|") ? "delegate" : "user";
  const state = config?.state ?? pad?.currentTaskInput;
  const found = Array.isArray(state) ? state : [state?.messages].flat();
  const own = found
    .filter((message) => message?.content !== undefined)
    .map((message) => {
      const { content, name, tool_calls, tool_call_id, status } = message;
      if (message.additional_kwargs?.lc_source === "summarization") return { role: "delegate", name: "summarization", content };
      const role = (message.role ?? message.type).replace(/^(human|user)$/, human);
      return { role, content, name, tool_calls, tool_call_id, status };
    });
  return { task, messages: [...(outer?.messages ?? []), ...own] };
}

const isImage = (block) => /image/.test(block?.type);

// A process may live for months, so the oldest make room.
function remember(name, content) {
  const shown = Array.isArray(content) ? content.filter((block) => !isImage(block)) : content;
  const text = typeof shown === "string" ? shown : (JSON.stringify(shown) ?? "");
  const half = MAX_CHARACTERS / 4;
  if (text.length > 2 * half) content = `${text.slice(0, half)} […] ${text.slice(-half)}`;
  outputs.push({ message: { role: "tool", name, content }, size: Math.min(text.length, 2 * half) });
  const size = () => outputs.reduce((sum, each) => sum + each.size, 0);
  while (outputs.length > MAX_OUTPUTS || size() > MAX_CHARACTERS) outputs.shift();
}

// Old screenshots would be uploaded again with every call, and nobody looks at them.
function withoutOldImages(messages) {
  const shows = (message) => Array.isArray(message.content) && message.content.some(isImage);
  const old = new Set(messages.filter(shows).slice(0, -2));
  return messages.map((m) => (old.has(m) ? { ...m, content: m.content.filter((b) => !isImage(b)) } : m));
}

function schemaOf({ schema }) {
  try {
    return schema["~standard"] ? schema["~standard"].jsonSchema.input({ target: "draft-2020-12" }) : schema;
  } catch {
    return { type: "object" }; // Zod 3, or a type that JSON lacks: the tool's own parse checks an edit
  }
}

const asArgs = (value) => plain(isObject(value) ? value : { input: value });

// What the tool gets for a reviewer's edit, or the faults that its schema finds in it, by path.
async function parseEdit(tool, given, parsed, { args, edited_args: edited }) {
  const kept = (key) => isObject(given) && key in given && same(args[key], edited[key]);
  const input = Object.fromEntries(Object.keys(edited).map((key) => [key, kept(key) ? given[key] : edited[key]]));
  if (typeof parsed === "string") {
    return typeof edited.input === "string" ? { value: edited.input } : { faults: { "args.input": "This must be text." } };
  }
  try {
    const value = tool.schema.parseAsync ? await tool.schema.parseAsync(input) : input;
    const changed = Object.keys(edited).find((key) => !same(asArgs(value)[key], edited[key]));
    return changed ? { faults: { [`args.${changed}`]: "The tool would get another value." } } : { value };
  } catch (error) {
    const issues = error.issues ?? [{ path: [], message: String(error) }];
    return { faults: Object.fromEntries(issues.map(({ path, message }) => [["args", ...path].join("."), message])) };
  }
}

// The lifecycle of gate/core/lifecycle.py, in which the server names each next step.
async function guard(tool, { id, given, parsed, config }, body) {
  await openRun();
  const scene = conversation(config);
  let call = await ask(`${runPath}/calls/wait`, {
    key: randomUUID(),
    name: tool.name,
    args: asArgs(parsed),
    tool_call_id: id,
    description: tool.description,
    schema: schemaOf(tool),
    read_only: (tool.metadata?.readOnlyHint ?? tool.metadata?.annotations?.readOnlyHint) === true,
    messages: withoutOldImages([...scene.messages, ...outputs.map((each) => each.message)]),
    from_server: tool.metadata?.annotations !== undefined,
    checked: true,
    timeout,
  });
  const path = `${runPath}/calls/${call.id}`;
  const deadline = Date.now() + timeout * 1000;
  if (call.notice) say(call.notice);
  try {
    while (call.next === "wait" || call.next === "start") {
      if (call.next === "wait") {
        call = await ask(`${path}/wait`, undefined, (deadline - Date.now()) / 1000, config?.signal);
        continue;
      }
      const { value, faults } = call.edited_args ? await parseEdit(tool, given, parsed, call) : { value: parsed };
      if (faults) call = await ask(`${path}/return`, { faults });
      else [parsed, call] = [value, await ask(`${path}/start`, {}, timeout)];
      if (call.next === "start") break; // the server would not start it
    }
  } catch (error) {
    await ask(`${path}/withdraw`, {}, 0).catch(() => {});
    throw error;
  }
  if (call.next !== "run") throw new ToolDenied(call);

  const finish = async (execution, result) => {
    try {
      result = plain(result?.content ?? result);
      if (!id) remember(tool.name, result);
      await ask(`${path}/finish`, { execution, result });
    } catch {
      say(`nace-review: the result of ${call.id} was not recorded.`);
    }
  };
  try {
    const result = await enclosing.run(scene, body, parsed, call.message);
    await finish("succeeded", tool.responseFormat === "content_and_artifact" ? result?.[0] : result);
    return result;
  } catch (error) {
    await finish(error?.is_bubble_up ? "suspended" : "failed", String(error));
    throw error;
  }
}

function patch({ StructuredTool }, { ToolMessage }, { RunnableToolLike }) {
  const { call } = StructuredTool.prototype;
  const { invoke } = RunnableToolLike.prototype;
  if (!String(call).includes("this._call(")) throw new Error("this version of @langchain/core is unknown");

  // `work` is given a function that gates the tool's body.
  async function answer(tool, input, config, work) {
    const isCall = input?.type === "tool_call";
    const id = (isCall && input.id) || config?.toolCall?.id;
    const given = isCall ? input.args : input;
    let note;
    const gated = (parsed, config, body) =>
      guard(tool, { id, given, parsed, config }, (value, message) => ((note = message), body(value)));
    try {
      const output = await work(gated, given);
      if (note && id && typeof output?.content === "string") output.content += `\n\n${note}`;
      return output;
    } catch (error) {
      if (!(error instanceof ToolDenied && id) || note !== undefined) throw error;
      const artifact = { nace_verdict: error.verdict };
      return new ToolMessage({ status: "error", content: error.message, name: tool.name, tool_call_id: id, artifact });
    }
  }

  // `call` parses the input, then hands it to `_call`. The gate goes between the two.
  StructuredTool.prototype.call = function (input, config, ...more) {
    return answer(this, input, config, (gated) => {
      const _call = (parsed, manager, config) => gated(parsed, config, (value) => this._call(value, manager, config));
      const get = (tool, key) => (key === "_call" ? _call : key === "toJSON" ? () => tool.toJSON() : tool[key]);
      return call.call(new Proxy(this, { get }), input, config, ...more);
    });
  };
  RunnableToolLike.prototype.invoke = function (input, config) {
    return answer(this, input, config, async (gated, given) => {
      const parsed = input?.type === "tool_call" ? await this.schema.parseAsync(given) : given;
      return gated(parsed, config, (value) => invoke.call(this, value, config));
    });
  };
  reportStatus("langchain");
}

if (!import.meta.url.endsWith("?loader")) {
  orExit(() => {
    if (!(timeout > 0)) throw new Error("start the program with `nace-review run`");
    globalThis[PATCH] = (...modules) => orExit(() => patch(...modules));
    Module.register(`${import.meta.url}?loader`);
    // CommonJS gets a copy of its own, which the loader never sees.
    const { _compile } = Module.prototype;
    Module.prototype._compile = function (source, file, ...more) {
      const done = _compile.call(this, source, file, ...more);
      if (TOOLS.test(file)) {
        orExit(() => patch(this.exports, this.require("../messages/tool.cjs"), this.require("../runnables/base.cjs")));
      }
      return done;
    };
    reportStatus("node");
  });
}
