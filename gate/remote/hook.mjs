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
const MAKES_ANY_TOOL = /\/(@langchain\/core|langchain\/(dist|src)\/tools)\//;
const PATCH = Symbol.for("nace-review");
const RETRY_SECONDS = 10; // seconds for which a call that is not held waits out a server's restart
const MAX_OUTPUTS = 20; // for the judge to read; the server traces against them all
const MAX_CHARACTERS = 4_000_000; // of all the outputs together
const KEPT_THREADS = 1000;
const CANNOT_GATE =
  /\/node_modules\/(@openai\/agents(-core)?|@mastra\/core|@google\/adk|@anthropic-ai\/claude-agent-sdk|@strands-agents\/sdk|@voltagent\/core)\//;
const KEPT_NODES = 1000;
// By the package that made a tool, and the name of its class or else its own. A name is not enough.
const KINDS = {
  deepagents: {
    ...{ ls: "file_read", read_file: "file_read", glob: "file_read", grep: "file_read" },
    ...{ write_file: "file_write", edit_file: "file_edit", execute: "shell", task: "planning" },
  },
  langchain: { write_todos: "planning" },
  "@langchain/classic": { QuerySqlTool: "sql", InfoSqlTool: "lookup", ListTablesSqlTool: "lookup", QueryCheckerTool: "planning" },
};
const env = { ...process.env };
const timeout = Number(env.NACE_REVIEW_TIMEOUT);
const enclosing = new AsyncLocalStorage(); // the conversation and the key of the call that is running
const approved = new AsyncLocalStorage(); // the call that a tool's own methods are passing on
const attempts = new AsyncLocalStorage(); // for each runnable around this code, the writes made in it
const abandoned = new Set(); // writes of work that has failed, of which the server is yet to hear
const currentNode = new AsyncLocalStorage(); // the graph's task, and how often it has made each call
const unfinished = new Map(); // by task: the results of its calls, until the task itself succeeds
const recognised = new WeakMap(); // by tool: its kind, and the function that it was made with
const ownRun = { outputs: [], busy: 0 }; // outputs of direct calls, which no conversation shows
const processId = randomUUID();
const threads = new Map(); // the latest run of each
const awake = new Set(); // the runs whose leases are being kept

// Node calls this on its loader thread, where the module is loaded a second time.
export async function load(url, context, next) {
  const loaded = await next(url, context);
  if (loaded.format === "module" && CANNOT_GATE.test(url)) {
    const refusal = `globalThis[Symbol.for("nace-review-refuse")](${JSON.stringify(url)});`;
    return { ...loaded, source: `${Buffer.from(loaded.source)}\n${refusal}` }; // its exports must still link
  }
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
const isObject = (value) => value != null && [Object.prototype, null].includes(Object.getPrototypeOf(value));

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

function refuseIfUngated(file) {
  const [, name] = CANNOT_GATE.exec(file) ?? [];
  if (!name) return;
  say(`nace-review: this program loads ${name}, whose tool calls can't be gated, so it was stopped.`);
  reportStatus("ungated");
  process.exit(78);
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

// The program may go on to change what it passed. An instance of a class can't be safely copied.
function copy(value) {
  if (Array.isArray(value)) return value.map(copy);
  if (isObject(value)) return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, copy(each)]));
  return value;
}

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

// One process may serve many people, so each of its threads has a run, and a new one with each request.
function runOf(thread, request) {
  if (!thread) return ownRun;
  let run = threads.get(thread);
  if (!run || (request && request !== run.request)) run = { thread, request, outputs: run?.outputs ?? [], busy: 0 };
  threads.delete(thread);
  threads.set(thread, run);
  if (threads.size > KEPT_THREADS) threads.delete(threads.keys().next().value);
  return run;
}

// Keeps the run's lease. A thread's run rests once it has no call under way.
async function wake(run) {
  if (run.beat) return;
  const about = { key: (run.key ??= randomUUID()), program: basename(process.argv[1] ?? ""), thread: run.thread };
  const { id, heartbeat_seconds: pause } = await ask("outside/runs", { ...about, process: processId });
  if (run.beat) return;
  run.path = `outside/runs/${id}`;
  reportStatus(`run ${id}`);
  awake.add(run);
  run.beat = setInterval(() => {
    if (!run.thread || run.busy) return tell(run, "heartbeat", {});
    run.beat = clearInterval(run.beat);
    awake.delete(run);
    reportStatus(`rest ${id}`);
  }, pause * 1000).unref();
}

const tell = (run, path, body) => ask(`${run.path}/${path}`, body, 0).catch(() => {});

function conversation(config) {
  const { checkpoint_ns: task, thread_id: thread, __pregel_scratchpad: pad } = config?.configurable ?? {};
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
  const request = JSON.stringify(own.findLast((message) => message.role === "user")?.content);
  const run = outer?.run ?? runOf(String(thread ?? "").slice(0, 1000), request);
  return { task, run, messages: [...(outer?.messages ?? []), ...own] };
}

const isImage = (block) => /image/.test(block?.type);

// A process may live for months, so the oldest make room.
function remember(outputs, name, content) {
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

// Call it while the tool is being made: its maker is the nearest caller of LangChain's own `tool`.
function recognise(tool, name, func) {
  if (!Object.values(KINDS).some((kinds) => Object.hasOwn(kinds, name))) return;
  const lines = String(new Error().stack).split("\n").slice(1);
  const maker = lines.find((line) => !line.includes(import.meta.url) && !MAKES_ANY_TOOL.test(line));
  const [, from] = /.*\/node_modules\/((?:@[^/]+\/)?[^/]+)\//.exec(maker) ?? [];
  if (KINDS[from]?.[name]) recognised.set(tool, { kind: KINDS[from][name], func });
}

function traitsOf(tool, args) {
  const { kind, func } = recognised.get(tool) ?? {};
  if (!kind || tool.func !== func || ["_call", "call", "invoke"].some((key) => Object.hasOwn(tool, key))) return {};
  if (kind !== "file_read") return { kind };
  // Its files may be in the graph's state or on this disk, which can't be told from here.
  return { kind, folder: existsSync(args.file_path ?? args.path ?? "/") ? process.cwd() : "/" };
}

const asArgs = (value) => plain(isObject(value) ? value : { input: value });
const isCall = (input) => input?.type === "tool_call";
const argsIn = (input) => (isCall(input) ? input.args : input);
const withArgs = (input, args) => (isCall(input) ? { ...input, args } : args);
const parseWith = (schema, input) => (schema.parseAsync ? schema.parseAsync(input) : input);

// A reviewer's edit as the tool's input and as its parse, or the faults in it, by path.
async function parseEdit({ given, parsed, parse }, { args, edited_args: edited }) {
  if (typeof parsed === "string") {
    if (typeof edited.input !== "string") return { faults: { "args.input": "This must be text." } };
    return { given: edited.input, parsed: edited.input };
  }
  const kept = (key) => isObject(given) && key in given && same(args[key], edited[key]);
  const input = Object.fromEntries(Object.keys(edited).map((key) => [key, kept(key) ? given[key] : edited[key]]));
  try {
    const value = await parse(input);
    const changed = Object.keys(edited).find((key) => !same(asArgs(value)[key], edited[key]));
    if (changed) return { faults: { [`args.${changed}`]: "The tool would get another value." } };
    return { given: input, parsed: value };
  } catch (error) {
    const issues = error.issues ?? [{ path: [], message: String(error) }];
    return { faults: Object.fromEntries(issues.map(({ path, message }) => [["args", ...path].join("."), message])) };
  }
}

async function submit(tool, id, args, scene, { fault = "", key = randomUUID() }) {
  const { run } = scene;
  await wake(run);
  for (const write of abandoned) {
    if (write.run !== run) continue;
    await ask(`${write.path}/abandon`, {});
    abandoned.delete(write);
  }
  return ask(`${run.path}/calls/wait`, {
    key,
    parent: enclosing.getStore()?.key ?? "",
    name: tool.name,
    args,
    tool_call_id: id,
    description: tool.description,
    schema: schemaOf(tool),
    read_only: (tool.metadata?.readOnlyHint ?? tool.metadata?.annotations?.readOnlyHint) === true,
    messages: withoutOldImages([...scene.messages, ...run.outputs.map((each) => each.message)]),
    from_server: tool.metadata?.annotations !== undefined,
    ...traitsOf(tool, args),
    checked: true,
    fault,
    timeout,
  });
}

async function guard(tool, id, input, config, body) {
  const scene = conversation(config);
  const slot = slotOf(tool, input);
  if (slot.write) {
    abandoned.delete(slot.write);
    noteWrite(slot.write);
    return { result: copy(slot.result), note: slot.note };
  }
  scene.run.busy++;
  return carryOut(tool, id, input, config, body, scene, slot).finally(() => scene.run.busy--);
}

// Where a call's result is kept. A node that starts over finds each of its calls in the same place.
function slotOf({ name }, { given }) {
  const node = currentNode.getStore();
  if (!node) return {};
  const likeness = JSON.stringify([name, given], visible);
  node.counts.set(likeness, (node.counts.get(likeness) ?? 0) + 1);
  const key = `${node.counts.get(likeness)} ${likeness}`;
  if (!unfinished.has(node.task)) unfinished.set(node.task, new Map());
  if (unfinished.size > KEPT_NODES) unfinished.delete(unfinished.keys().next().value);
  const slots = unfinished.get(node.task);
  return slots.get(key) ?? slots.set(key, {}).get(key);
}

function noteWrite(write) {
  for (const writes of attempts.getStore() ?? []) writes.push(write);
}

// The lifecycle of gate/core/lifecycle.py, in which the server names each next step.
// `input` has the arguments as `given` and as `parsed`, and the function to `parse` an edit.
async function carryOut(tool, id, input, config, body, scene, slot) {
  let shown = asArgs(input.parsed);
  const key = randomUUID();
  let call = await submit(tool, id, shown, scene, { key });
  const path = `${scene.run.path}/calls/${call.id}`;
  const deadline = Date.now() + timeout * 1000;
  if (call.notice) say(call.notice);
  try {
    while (call.next === "wait" || call.next === "start") {
      if (call.next === "wait") {
        call = await ask(`${path}/wait`, undefined, (deadline - Date.now()) / 1000, config?.signal);
        continue;
      }
      const edit = call.edited_args && (await parseEdit(input, call));
      if (edit?.faults) {
        call = await ask(`${path}/return`, edit);
        continue;
      }
      if (edit) [input, shown] = [{ ...input, ...edit }, asArgs(edit.parsed)];
      call = await ask(`${path}/start`, {}, timeout);
      if (call.next !== "wait") break; // a budget was spent after its approval
    }
  } catch (error) {
    await ask(`${path}/withdraw`, {}, 0).catch(() => {});
    throw error;
  }
  if (call.next === "run" && !same(asArgs(input.parsed), shown)) {
    call = await ask(`${path}/refuse`, { reason: "The program changed its arguments after they were checked." });
  }
  if (call.next !== "run") throw new ToolDenied(call);

  const write = { path, run: scene.run };
  noteWrite(write);
  const finish = async (execution, result) => {
    if (execution !== "suspended") write.finishedIn = scene.task;
    try {
      result = plain(result?.content ?? result);
      if (!id) remember(scene.run.outputs, tool.name, result);
      await ask(`${path}/finish`, { execution, result });
    } catch {
      say(`nace-review: the result of ${call.id} was not recorded.`);
    }
  };
  try {
    // The calls that the tool makes are not its node's: they are stored with its own result.
    const result = await currentNode.run(undefined, () => enclosing.run({ ...scene, key }, body, input));
    Object.assign(slot, { write, result: copy(result), note: call.message });
    const isPair = tool.responseFormat === "content_and_artifact" && Array.isArray(result);
    await finish("succeeded", isPair ? result[0] : result);
    return { result, note: call.message };
  } catch (error) {
    await finish(error?.is_bubble_up ? "suspended" : "failed", String(error));
    throw error;
  }
}

// Work that fails may be retried, and a node that interrupts starts over. A node then gets the
// stored results of the calls that it makes again. For any other repeat the server asks a person.
function watchForFailure({ prototype }) {
  const { invoke } = prototype;
  prototype.invoke = async function (input, config, ...more) {
    const writes = [];
    const task = config?.configurable?.checkpoint_ns;
    const isNode = task && task !== currentNode.getStore()?.task && task !== enclosing.getStore()?.task;
    const work = () => attempts.run([...(attempts.getStore() ?? []), writes], () => invoke.call(this, input, config, ...more));
    try {
      const result = await (isNode ? currentNode.run({ task, counts: new Map() }, work) : work());
      if (isNode) unfinished.delete(task);
      return result;
    } catch (error) {
      const startsOver = (write) => error.interrupts && task && write.finishedIn === task;
      for (const write of error?.is_bubble_up ? writes.filter(startsOver) : writes) abandoned.add(write);
      throw error;
    }
  };
}

function patch(tools, { ToolMessage }, { RunnableBinding, RunnableSequence, RunnableToolLike }) {
  const { StructuredTool, ToolInputParsingException } = tools;
  const { call } = StructuredTool.prototype;
  const { invoke } = RunnableToolLike.prototype;
  if (!String(call).includes("this._call(")) throw new Error("this version of @langchain/core is unknown");

  // `work` gets a function that gates the tool's body, and a copy of the arguments.
  async function answer(tool, input, config, work) {
    const id = (isCall(input) && input.id) || config?.toolCall?.id;
    const given = copy(argsIn(input));
    let note, began;
    const gated = async (parsed, config, body, parse = (edit) => parseWith(tool.schema, edit)) => {
      const ended = await guard(tool, id, { given, parsed, parse }, config, (decided) => ((began = true), body(decided)));
      note = ended.note;
      return ended.result;
    };
    try {
      const output = await work(gated, given);
      if (note && id && typeof output?.content === "string") output.content += `\n\n${note}`;
      return output;
    } catch (error) {
      if (began) throw error; // the tool's own
      if (error instanceof ToolInputParsingException) {
        await submit(tool, id, asArgs(given), conversation(config), { fault: error.message }).catch(() => {});
      }
      if (!(error instanceof ToolDenied && id)) throw error;
      const artifact = { nace_verdict: error.verdict };
      return new ToolMessage({ status: "error", content: error.message, name: tool.name, tool_call_id: id, artifact });
    }
  }

  // `call` parses the input, then hands it to `_call`. The gate goes between the two.
  StructuredTool.prototype.call = function (input, config, ...more) {
    const run = (input, _call) => {
      const get = (tool, key) => (key === "_call" ? _call : key === "toJSON" ? () => tool.toJSON() : tool[key]);
      return call.call(new Proxy(this, { get }), input, config, ...more);
    };
    const passed = approved.getStore();
    if (passed?.tool === this && passed.open) {
      passed.open = false; // one approval runs the body once
      const unchanged = passed.parsed !== undefined && same(argsIn(input), passed.given);
      return run(input, (parsed, ...rest) => this._call(unchanged ? passed.parsed : parsed, ...rest));
    }
    return answer(this, input, config, (gated, given) =>
      run(withArgs(input, given), (parsed, manager, config) =>
        gated(parsed, config, (decided) => this._call(decided.parsed, manager, config)),
      ),
    );
  };
  RunnableToolLike.prototype.invoke = function (input, config) {
    return answer(this, input, config, async (gated, given) => {
      const parsed = !isCall(input) ? given : await this.schema.parseAsync(given).catch((error) => {
        throw new ToolInputParsingException(`Received tool input did not match expected schema: ${error.message}`);
      });
      return gated(parsed, config, (decided) => invoke.call(this, decided.parsed, config));
    });
  };

  // A tool's own `invoke` or `call` may do its work without coming to ours, so it is gated first.
  const gateOwn = (tool, method) => async (input, config, ...more) => {
    const passed = approved.getStore();
    if (passed?.tool === tool && passed.open && !passed.methods.includes(method)) {
      passed.methods.push(method);
      return method.call(tool, input, config, ...more);
    }
    return answer(tool, input, config, async (gated, given) => {
      const entered = { tool, open: true, methods: [method] };
      const parses = new Map(); // a second parse could give other values, such as a fresh id
      // The method gets the input unparsed, so what the schema would drop or refuse is shown too.
      const parse = async (raw) => {
        const parsed = await Promise.resolve(parseWith(tool.schema, raw)).catch(() => raw);
        parses.set(raw, parsed);
        return isObject(raw) && isObject(parsed) ? { ...raw, ...parsed } : raw;
      };
      const body = ({ given }) => {
        Object.assign(entered, { given: copy(given), parsed: parses.get(given) });
        return approved.run(entered, () => method.call(tool, withArgs(input, given), config, ...more));
      };
      return gated(await parse(given), config, body, parse).finally(() => (entered.open = false));
    });
  };
  const kinds = [StructuredTool, tools.Tool, tools.DynamicTool, tools.DynamicStructuredTool];
  const standard = new Set(kinds.flatMap(({ prototype }) => [prototype.invoke, prototype.call]));
  const get = (target, key, tool) => {
    const found = Reflect.get(target, key, tool);
    const isOwn = (key === "invoke" || key === "call") && typeof found === "function" && !standard.has(found);
    return isOwn ? gateOwn(tool, found) : found;
  };
  // Each tool is made as a proxy, which also sees a method that is a field or is set later.
  class Watched extends Object.getPrototypeOf(StructuredTool) {
    constructor(...args) {
      super(...args);
      const tool = new Proxy(this, { get });
      if (kinds.includes(new.target)) recognise(tool, args[0]?.name, args[0]?.func);
      else if (kinds.includes(Object.getPrototypeOf(new.target))) recognise(tool, new.target.name);
      return tool;
    }
  }
  Object.setPrototypeOf(StructuredTool, Watched);

  watchForFailure(RunnableSequence); // each node of a graph is one
  watchForFailure(RunnableBinding); // as made by `withRetry`
  reportStatus("langchain");
}

if (!import.meta.url.endsWith("?loader")) {
  orExit(() => {
    if (!(timeout > 0)) throw new Error("start the program with `nace-review run`");
    globalThis[PATCH] = (...modules) => orExit(() => patch(...modules));
    globalThis[Symbol.for("nace-review-refuse")] = refuseIfUngated;
    // `run` ends the runs of its own child, since only it learns the exit code.
    if (process.ppid !== Number(env.NACE_REVIEW_SUPERVISOR)) {
      process.once("beforeExit", (code) => awake.forEach((run) => tell(run, "end", { exit_code: code })));
    }
    Module.register(`${import.meta.url}?loader`);
    // CommonJS gets a copy of its own, which the loader never sees.
    const { _compile } = Module.prototype;
    Module.prototype._compile = function (source, file, ...more) {
      refuseIfUngated(file);
      const done = _compile.call(this, source, file, ...more);
      if (TOOLS.test(file)) {
        orExit(() => patch(this.exports, this.require("../messages/tool.cjs"), this.require("../runnables/base.cjs")));
      }
      return done;
    };
    reportStatus("node");
  });
}
